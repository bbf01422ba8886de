"""Keeps text as text in Markdown: no markup, link, mention or reference comes of it."""

from __future__ import annotations

import re

from importdiag.model.units import shortened
from importdiag.output.ci_commands import signs_in
from importdiag.output.text import HIDDEN_IN_A_BLOCK, PASTING_TABS, printable

LONGEST_TEXT = 400
# What Markdown or GitHub would act on: markup, mentions, references and links.
ACTIVE = re.compile(r"[\\`*\[\]<>&@#$~|]|://|www\.|(?<![^\W_])_|_(?![^\W_])|^:\w+:|^[-+=]+$")
QUOTED_OR_WORD = re.compile(r"`([^`]+)`|\S+")


def _clipped(text: str, longest: int) -> str:
    return shortened(printable(text[: 4 * longest]), longest)


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(1 + len(run) for run in re.findall("`+", text))])


def code(text: str, longest: int = LONGEST_TEXT) -> str:
    text = _clipped(text, longest)
    fence = _fence(text, shortest=1)
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{text}{padding}{fence}" if text else ""


def prose(text: str, longest: int = LONGEST_TEXT) -> str:
    """Words that could be taken for markup become code, which stays readable unrendered too."""
    out, end = "", 0
    for piece in QUOTED_OR_WORD.finditer(_clipped(text, longest)):
        is_code = piece[1] or ACTIVE.search(piece[0])
        word = code(piece[1] or piece[0], longest) if is_code else piece[0]
        # Two spans that touch would run their fences together.
        out += " " * (bool(out) and (piece.start() > end or word.startswith("`"))) + word
        end = piece.end()
    return out


def whole_prose(text: str) -> str:
    return prose(text, longest=len(text))


def block(text: str, longest: int, indent: str = "") -> str:
    """Text to paste. It is given exactly or not at all, as a changed patch would not apply."""
    if len(text) > longest or HIDDEN_IN_A_BLOCK.search(text) or list(signs_in(text)):
        reason = "is too long for this" if len(text) > longest else "would be changed by Markdown"
        return f"{indent}The text to paste {reason}: take it from `--html` or `--json`.\n"
    fence = _fence(text, shortest=3)
    rows = [fence, *text.split("\n"), fence, *(["", PASTING_TABS] if "\t" in text else [])]
    return "".join(f"{indent}{row}\n" for row in rows)


def table_row(*cells: str) -> str:
    """A bar ends a cell even inside code, so it is escaped here."""
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"
