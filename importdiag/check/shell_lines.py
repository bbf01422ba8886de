"""Finds the commands in a line that is given to a shell."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import dropwhile

THROUGH_SHELL = re.compile(r"(?:\S*/)?(?:ba|da|z)?sh -[a-z]*c +")
SEPARATOR = re.compile(r"[;&|()\n]+")
BEFORE_A_PROGRAM = re.compile(
    r"\w+=.*|-.*|[!{}$]|(?:.*/)?(?:env|nohup)|exec|time|if|then|else|elif|fi|while|until|do|done",
    re.DOTALL,
)
SHELLS_OWN = ("cd", "export", "set", "unset", "for", "exit", ":", ".", "source")


def commands_in(command: str, words: Sequence[str], is_shell_line: bool) -> list[str]:
    """`words` are those of the command, if they are known. Without them, a part of an argument
    could be taken for a program."""
    if shell := THROUGH_SHELL.match(command):
        parts = _simple_commands(words[2] if words[2:] else command[shell.end() :])
    elif is_shell_line:
        parts = _simple_commands(command)
    else:
        parts = iter([list(words) or command.split(" ")])
    started = (list(dropwhile(BEFORE_A_PROGRAM.fullmatch, part)) for part in parts)
    commands = [" ".join(it) for it in started if it and it[0] not in SHELLS_OWN]
    # A line may do nothing but set a variable.
    return commands or [command.partition("=")[0]]


def _simple_commands(line: str) -> Iterator[list[str]]:
    lexer = shlex.shlex(line, posix=True, punctuation_chars=";&|()<>\n")
    lexer.whitespace, lexer.whitespace_split = " \t", True
    words: list[str] = []
    is_in_pattern = False
    with suppress(ValueError):  # A long line is cut short, maybe inside quotes.
        for word in lexer:
            if "<<" in word:  # What follows is a document, not commands.
                break
            if SEPARATOR.fullmatch(word):
                yield [] if is_in_pattern else words
                words = []
                # In a `case`, the next pattern follows `;;`.
                is_in_pattern = ";;" in word or (is_in_pattern and ")" not in word)
            elif is_in_pattern and word == "esac":
                is_in_pattern = False
            else:
                words.append(word)
    yield [] if is_in_pattern else words
