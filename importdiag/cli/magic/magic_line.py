"""Turns a magic's line and cell into the options of `run`, and leaves the code as it was typed."""

from __future__ import annotations

import argparse
import os
import re
import shlex
import sys
from itertools import takewhile
from typing import NoReturn

from importdiag.cli import run
from importdiag.cli.main import VERBOSE
from importdiag.cli.parser import ENTRY_POINT, Parser
from importdiag.model.errors import UsageError
from importdiag.model.target import is_module_name

# As a shell would delimit it. A quote that is never closed is left for shlex to refuse.
WORD = re.compile(r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|\S)+""")
OPTION = re.compile(r"--?[A-Za-z]")
USAGE = """%%importdiag [options] CODE | MODULE... | SCRIPT.py ARG... | -- COMMAND ARG...
       %%%%importdiag [options]"""


class HelpShown(Exception):
    """Takes the place of argparse's SystemExit, which would ask IPython to end."""


class _MagicParser(Parser):
    def __init__(self) -> None:
        super().__init__("importdiag", run.__doc__)
        self.add_argument(
            "-o", dest="returns_report", action="store_true", help="return the report"
        )
        self.add_argument(*VERBOSE, action="store_true", help="log what each collector did")
        run.add_arguments(self)
        self.usage = USAGE
        self._option_string_actions["--python"].help = "the interpreter (default: this one)"

    def _print_message(self, message: str, file: object = None) -> None:
        """A kernel's standard output takes text only."""
        sys.stdout.write(message)

    def exit(self, status: int = 0, message: str | None = None) -> NoReturn:
        raise HelpShown


def options_from(line: str, cell: str | None) -> argparse.Namespace:
    parser = _MagicParser()
    words, code = _split(line, parser)
    options = parser.parse_words(words)
    if code is not None:
        if options.code is not None:
            raise UsageError(f"unexpected {code!r} after -c CODE: quote the code, or leave -c out")
        options.code = code
    if cell is not None:
        # The magic's own line is line 1, so that the report's numbers are those beside the cell.
        options.code = f"{options.code or ''}\n{cell}"
    if options.python is None and (options.modules or options.program or options.code is not None):
        options.python = sys.executable
    return options


def _split(line: str, parser: Parser) -> tuple[list[str], str | None]:
    """A line of only options and module names is all words, as on the command line. In any other,
    the code begins at the first word that is not an option or its value."""
    words: list[str] = []
    leading_options: list[str] = []
    code_start = None
    matches = takewhile(lambda match: not match[0].startswith("#"), WORD.finditer(line))
    for match in matches:
        typed = match[0]
        # Any other word with a slash may well be code.
        is_program = typed in ("--", "-m") or typed.rstrip("\"'").endswith(".py")
        is_program |= bool(ENTRY_POINT.fullmatch(typed)) and is_module_name(typed.split(":")[0])
        if is_program and code_start is None and not re.search("[=(]", typed):
            return [*words, *(_unquoted(it[0]) for it in (match, *matches))], None
        if OPTION.match(typed):
            value = next(matches, None) if parser.takes_value(typed) else None
            words += [_unquoted(typed), *([_unquoted(value[0])] if value else [])]
            continue
        if code_start is None:
            code_start, leading_options = match.start(), words.copy()
        if not is_module_name(re.sub(r"(?<=\w)-(?=\w)", "_", typed)):
            return leading_options, line[code_start:]
        words.append(typed)
    return words, None


def _unquoted(typed: str) -> str:
    lexer = shlex.shlex(typed, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if sys.platform == "win32":
        lexer.escape = ""  # A backslash separates folders there.
    try:
        word = " ".join(lexer)
    except ValueError as error:
        raise UsageError(f"{str(error).lower()} in {typed}") from None
    return os.path.expanduser(word) if typed.startswith("~") else word
