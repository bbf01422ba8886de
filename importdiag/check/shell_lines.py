"""Finds the commands in a line that is given to a shell."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from itertools import dropwhile

THROUGH_SHELL = re.compile(r"(?:\S*/)?(?:ba|da|z)?sh -[a-z]*c +")
SEPARATOR = re.compile(r"[;&|()\n]+")
BEFORE_A_PROGRAM = re.compile(
    r"\w+=.*|-.*|[!{}$]|(?:.*/)?(?:env|nohup)|exec|time|if|then|else|elif|fi|while|until|do|done",
    re.DOTALL,
)
SHELLS_OWN = ("cd", "export", "set", "unset", "for", "exit", ":", ".", "source")


def commands_in(command: str, is_shell_line: bool) -> list[str]:
    shell = THROUGH_SHELL.match(command)
    if shell or is_shell_line:
        parts = _simple_commands(command[shell.end() if shell else 0 :])
    else:
        parts = iter([command.split(" ")])
    started = (list(dropwhile(BEFORE_A_PROGRAM.fullmatch, words)) for words in parts)
    return [" ".join(it) for it in started if it and it[0] not in SHELLS_OWN] or [command]


def _simple_commands(line: str) -> Iterator[list[str]]:
    lexer = shlex.shlex(line, posix=True, punctuation_chars=";&|()<>\n")
    lexer.whitespace, lexer.whitespace_split = " \t", True
    words: list[str] = []
    with suppress(ValueError):  # A long line is cut short, maybe inside quotes.
        for word in lexer:
            if "<<" in word:  # What follows is a document, not commands.
                break
            if SEPARATOR.fullmatch(word):
                yield words
                words = []
            else:
                words.append(word)
    yield words
