"""The files that a command is asked to write, and those that it may read."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Iterable, Iterator, Mapping

from importdiag.output.replacing import require_harmless


def add_formats(parser: argparse.ArgumentParser, formats: Mapping[str, str]) -> None:
    group = parser.add_argument_group("also write (- is standard output)")
    for name, description in formats.items():
        group.add_argument(f"--{name}", metavar="FILE", help=description)


def given(options: argparse.Namespace, formats: Iterable[str], lead: str = "") -> dict[str, str]:
    """`lead` tells a command's own formats from a report's, as in "diff json"."""
    paths = {lead + name: getattr(options, name, None) for name in formats}
    return {kind: path for kind, path in paths.items() if path is not None}


def checked(files: dict[str, str], options: argparse.Namespace, *inputs: str) -> dict[str, str]:
    """For a command that takes a target. Raises UsageError if one of the files would do harm."""
    texts = [*options.command, options.code or "", options.until_ok or ""]
    texts.append(getattr(options, "verify", None) or "")
    require_harmless(files, [*inputs, *files_named_in(texts)] if files else ())
    return files


def files_named_in(words: Iterable[str], folder: str = "") -> Iterator[str]:
    """A word may be a path, or hold one as `--input=a`, `-ia`, `@a`, a shell line or code does."""
    for word in words:
        quoted = (it[2] for it in re.finditer(r"""(['"])(.*?)\1""", word))
        pieces = re.split(r"""[\s'"=,;:<>|&()@]+""", word)
        after_letter = (piece[2:] for piece in [word, *pieces] if piece.startswith("-"))
        for name in {word, word.partition("=")[2], *quoted, *pieces, *after_letter} - {""}:
            # Windows would take the rest of a URL for a shared folder, and ask that host.
            if "\0" not in name and (name == word or not name.startswith("//")):
                yield os.path.join(folder, os.path.expanduser(name))
