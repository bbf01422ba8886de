"""Writes commands down for the shell that they are to be pasted into."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable
from typing import Literal

Shell = Literal["sh", "powershell", "cmd"]

CONTINUATION: dict[Shell, str] = {"sh": "\\", "powershell": "`", "cmd": "^"}
# PowerShell cuts a word such as -X.y in two.
PLAIN_ON_WINDOWS = re.compile(r"[\w./\\][\w+=:./\\~-]*|-[\w=-]*", re.ASCII)
# It takes typographic quotes for plain ones.
POWERSHELL_QUOTE = re.compile("['\u2018-\u201b]")
# A program for Windows splits its own command line. Backslashes are special only before a quote.
WINDOWS_WORD = re.compile(r'(?:\\\\(?=\\*")|\\"|"(?:\\\\(?=\\*")|\\"|[^"])*"?|\S)+')
WINDOWS_QUOTE = re.compile(r'(\\*)"')


def quoted(word: str, shell: Shell) -> str:
    if shell == "sh":
        return shlex.quote(word)
    if PLAIN_ON_WINDOWS.fullmatch(word):
        return word
    if shell == "powershell":
        return "'{}'".format(POWERSHELL_QUOTE.sub(r"\g<0>\g<0>", word))
    # cmd expands %NAME% even between quotes, so each of those signs is put outside them.
    signs = {'"': '""', "": "", **({"%": '"^%"'} if word.count("%") > 1 else {})}
    pattern = rf"(\\*)({'|'.join(filter(None, signs))}|\Z)"
    escaped = re.sub(pattern, lambda it: 2 * it[1] + signs[it[2]], word)
    return f'"{escaped}"'


def command_line(words: Iterable[str], shell: Shell) -> str:
    line = " ".join(quoted(word, shell) for word in words)
    # Without that sign, PowerShell would only print a quoted program's name.
    return f"& {line}" if shell == "powershell" and line.startswith("'") else line


def setting_variable(name: str, value: str | None, shell: Shell) -> str:
    """None removes it."""
    if shell == "sh":
        return f"unset {name}" if value is None else f"export {name}={shlex.quote(value)}"
    if shell == "cmd":
        return f'set "{name}={value or ""}"'
    text = "'{}'".format(POWERSHELL_QUOTE.sub(r"\g<0>\g<0>", value or ""))
    return f"$env:{name} = {'$null' if value is None else text}"


def adding_to_variable(name: str, addition: str, shell: Shell) -> str:
    """The addition begins with its separator."""
    if shell == "sh":
        escaped = re.sub(r'[\\"$`]', r"\\\g<0>", addition)
        return f'export {name}="${name}{escaped}"'
    if shell == "cmd":
        return f'set "{name}=%{name}%{addition}"'
    return setting_variable(name, addition, shell).replace(" = ", " += ", 1)


def putting_first(name: str, folder: str, shell: Shell) -> str:
    """In a list of folders. An empty entry would stand for the current folder."""
    if shell == "sh":
        return f"export {name}={shlex.quote(folder)}${{{name}:+:${name}}}"
    if shell == "cmd":
        return f'if defined {name} (set "{name}={folder};%{name}%") else set "{name}={folder}"'
    return f"{setting_variable(name, folder, shell)} + \";$env:{name}\".TrimEnd(';')"


def renaming(old: str, new: str, shell: Shell) -> str:
    return command_line(["move" if shell == "cmd" else "mv", old, new], shell)


def comment(text: str, shell: Shell) -> str:
    return f"{'rem' if shell == 'cmd' else '#'} {text}"


def words_of_windows_line(line: str) -> list[str]:
    def unescaped(match: re.Match[str]) -> str:
        return "\\" * (len(match[1]) // 2) + '"' * (len(match[1]) % 2)

    return [WINDOWS_QUOTE.sub(unescaped, word) for word in WINDOWS_WORD.findall(line)]
