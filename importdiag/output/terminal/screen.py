"""Builds and prints lines of styled text. Nothing from a report is ever read as markup."""

from __future__ import annotations

import codecs
import re
import textwrap
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import TextIO

from rich.console import Console
from rich.text import Text

from importdiag.model.shell import CONTINUATION, Shell
from importdiag.output.ci_commands import signs_in
from importdiag.output.files import writing_to
from importdiag.output.text import printable

NARROWEST, WIDEST, WHEN_PIPED = 60, 120, 80
SIDE_STYLES = {"python": "blue", "native": "magenta", "system": "yellow"}
# The sides can be told apart without colour too.
SIDE_BLOCKS = {"python": "█", "native": "▒", "system": "░"}
ASCII = str.maketrans({"█": "#", "▒": "=", "░": ".", "→": ">", "…": "~", "─": "-", "│": "|"})

# Neither "(628 modules)" nor "3 ms" is split. printable() leaves no NUL of the text's own.
SHORT_BRACKET, NO_BREAK = re.compile(r"\(\d[\d,]* \w+\)|\d m?s\b"), "\0"
# As shlex quotes it.
SHELL_WORD = re.compile(r"""(?:'[^']*'|"[^"]*"|\S)+""")

Part = str | tuple[str, str] | Text


def line(*parts: Part) -> Text:
    """A part is plain text, or text with its style."""
    text = Text(no_wrap=True)
    for part in parts:
        if isinstance(part, Text):
            text.append_text(part)
        else:
            words, style = (part, None) if isinstance(part, str) else part
            text.append(printable(words), style)
    return text


def fitted(text: Text, width: int) -> Text:
    """Exactly that wide: padded, or cut with an ellipsis."""
    text = text.copy()
    text.truncate(max(1, width), overflow="ellipsis", pad=True)
    return text


def wrapped(text: str, width: int, indent: str = "", style: str = "") -> list[Text]:
    """A long path stays in one piece, so that it can be copied."""
    rows = textwrap.wrap(
        SHORT_BRACKET.sub(lambda match: match[0].replace(" ", NO_BREAK), printable(text)),
        max(10, width - len(indent)),
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [line(indent, (row.replace(NO_BREAK, " "), style)) for row in rows]


def cut_from_left(text: str, width: int) -> str:
    """The end of a path or a dotted name says most."""
    return text if len(text) <= width else "…" + text[len(text) + 1 - max(2, width) :]


def arrows(steps: Sequence[str], width: int, kept: Sequence[str] = ()) -> str:
    """Joins the steps, leaving out middle ones until they fit. `kept` go last, its first never."""
    shown = list(range(len(steps)))
    while True:
        parts: list[str] = []
        for before, position in pairwise([-1, *shown]):
            parts += [*["…"] * (position - before > 1), steps[position]]
        text = " → ".join(parts)
        if len(text) <= width or len(shown) <= 1:
            return text if len(text) <= width else cut_from_left(steps[shown[0]], width)
        free = [position for position in shown if steps[position] not in kept]
        middle = [position for position in free if position not in (shown[0], shown[-1])]
        spare = [position for position in shown if steps[position] not in kept[:1]] or shown
        shown.remove(middle[(len(middle) - 1) // 2] if middle else (free or spare)[-1])


def arrow_lines(steps: Sequence[str], width: int, most: int, kept: Sequence[str] = ()) -> list[str]:
    """As `arrows`, over up to so many lines. No step is split between two."""
    steps, kept = ([cut_from_left(step, width - 2) for step in its] for its in (steps, kept))
    for room in range(most * width, width, -max(1, width // 8)):
        lines: list[str] = []
        for step in arrows(steps, room, kept).split(" → "):
            fits = lines and len(f"{lines[-1]} → {step}") <= width
            lines[-1:] = (
                [f"{lines[-1]} → {step}"] if fits else [*lines[-1:], "→ " * bool(lines) + step]
            )
        lines = lines[lines[0] == "…" :] or lines
        if len(lines) <= most and max(map(len, lines)) <= width:
            return lines
    return [arrows(steps, width, kept)]


def command_rows(command: str, shell: Shell, width: int, indent: str = "") -> list[Text]:
    """A long one is continued with that shell's sign, so that it can still be pasted."""
    rows, sign = [indent], CONTINUATION[shell]
    for word in SHELL_WORD.findall(command):
        if rows[-1].strip() and len(f"{rows[-1]}{word} {sign}") > width:
            spare = max(0, width - len(f"{word} {sign}"))
            rows[-1:] = [f"{rows[-1]}{sign}", f"{indent}  "[:spare]]
        rows[-1] += f"{word} "
    return [line((row.rstrip(), "bold")) for row in rows]


def _inert(text: Text) -> Text:
    """As `inert_text` does, with the styles kept."""
    for at in reversed(list(signs_in(text.plain))):
        text = Text.assemble(text[:at] if at else "", "\\", text[at:])
    return text


class Screen:
    def __init__(self, stream: TextIO) -> None:
        self._console = Console(file=stream, highlight=False, soft_wrap=True)
        if self._console.no_color:
            self._console = Console(file=stream, highlight=False, soft_wrap=True, color_system=None)
        self._stream = stream
        self._encoding = codecs.lookup(self._console.encoding).name
        measured = self._console.width if stream.isatty() else WHEN_PIPED
        self.width = max(NARROWEST, min(WIDEST, measured))

    def show(self, lines: Iterable[Text]) -> None:
        rows = []
        for text in lines:
            text = text.copy()
            text.rstrip()
            if not self._encoding.startswith("utf"):
                narrow = text.plain.translate(ASCII).encode(self._encoding, "replace")
                text.plain = narrow.decode(self._encoding)
            rows.append(_inert(text))
        with writing_to(self._stream):
            self._console.print(Text("\n").join(rows))
