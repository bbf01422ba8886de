"""Masks a command line. No pattern can tell a secret, so only what is known to be safe is kept."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Sequence

from importdiag.model.paths import PYTHON_PROGRAM, basename, is_python_program
from importdiag.sharing import secret_patterns
from importdiag.sharing.secret_patterns import MASK

SUBCOMMANDS = frozenset(
    """add api apply bdist_wheel branch build build_ext cache cat-file check checkout clean clone
    collectstatic commit compile config configure create debug deploy describe dev develop diff
    doctor download env eval exec export fetch format freeze generate get help info init
    inspect install lab launch lint list log login logout ls ls-files makemigrations migrate
    notebook prefix pull push query remote restart rev-list rev-parse run runserver sdist search
    serve server shell show show-ref start status stop submodule symbolic-ref sync tag test train
    uninstall update upgrade version worker""".split()  # noqa: SIM905
)
# Any other word that starts with one dash may be a letter and its value, as in -pSECRET.
ONE_DASH_OPTIONS = frozenset(
    "-dumpmachine -dumpversion -fPIC -help -la -shared -version -VV -Wall".split()  # noqa: SIM905
)
SHORT_OPTION = re.compile(r"-[A-Za-z]?\d{0,2}|--|-v+|-q+")
# Words, each of which may end in a short number. A key that happens to start with dashes is not.
LONG_OPTION = re.compile(
    r"--[A-Za-z][a-z]{0,19}\d{0,2}(?:(?:[-_.][a-z]|[A-Z][a-z])[a-z]{0,19}\d{0,2})*"
)
NUMBER, LARGEST_NUMBER = re.compile(r"(?:\d{1,5}|\d{0,5}\.\d{1,4})(?:e-\d)?"), 65_535
NAMES_A_SECRET_NUMBER = re.compile(r"(?i).*(?:pin|otp|cv[cv]|code)")
PROGRAM = re.compile(r"(?:[A-Za-z]:)?[\w./\\~+-]+…?|[:\[]")
SCRIPT = re.compile(r"(?:[\w.~-]*[/\\])*[\w-]+\.(?:py|pyw|pyz|sh)")
MODULE = r"[^\W\d]\w*(?:\.\w+)*"
# The statements with which a piece of code begins, as long as they only import.
IMPORTED = rf"{MODULE}(?: as \w{{1,12}})?"
IMPORTS = re.compile(rf"(?:(?:from {MODULE} )?import {IMPORTED}(?:, ?{IMPORTED})*(?:[;\n] *|$))*")
FLAGS = {
    "python": re.compile(r"(?s)-(?=.)[bBdEhiIOPqsSuvVx]*(?:(?P<awaited>[cm])(?P<value>.*))?"),
    "shell": re.compile(r"-(?=.)[eilux]{0,3}(?:(?P<awaited>c)[eilux]{0,3})?(?P<value>)"),
}
TAKE_A_VALUE = ("-X", "-W", "-o")
SHELL = re.compile(r"(?:ba|da|k|z)?sh")
SHELL_TOKEN = re.compile(
    r"""(?sx) (?P<gap>[ \t]+) | (?P<separator>&&|\|\||[;|\n(]|&(?!\S))
    | (?P<sign>\d?>&\d|[\d&]?>>?|<(?![<(])|\))
    | (?P<word>(?:'[^']*'|"(?:[^"\\]|\\.)*"|\\.|[^\s'"\\;|<>()&]|&(?![\s&>]))+) | ."""
)
# What follows one of these could be data that looks like a command, so all of it is masked.
HARD_TO_READ = re.compile(r"^#|^case$|\$[({']|[$=]$|`")
BEFORE_A_PROGRAM = ("!", "{", "}", "if", "then", "else", "elif", "while", "until", "do", "exec")


class ArgumentMasker:
    def __init__(self, programs: Collection[str] = (), modules: Collection[str] = ()) -> None:
        """The programs and scripts that ran, and the modules that were imported, are named in the
        report anyway. So they are kept behind a launcher too, as in `env X=1 nvcc`."""
        self._programs = {*programs, *map(basename, programs)} - {""}
        self._modules = modules
        # What has been masked, and the part of that which is also named like a secret.
        self.hidden: set[str] = set()
        self.secrets: set[str] = set()
        self.pieces_of_code: set[str] = set()

    def command(self, words: Sequence[str], is_joined: bool = False) -> list[str]:
        """With `is_joined`, the words come from a line, so some may be parts of one."""
        self.secrets.update(secret_patterns.secret_arguments(words))
        return [self._program(words[0]), *self._arguments(words, is_joined)] if words else []

    def joined(self, line: str) -> str:
        """A command of which only the words with spaces between them are known."""
        words = line.split(" ")
        if PROGRAM.fullmatch(words[0]):
            return " ".join(self.command(words, is_joined=True))
        return self.shell_line(line, is_joined=True)

    def shell_line(self, line: str, is_joined: bool = False) -> str:
        """With `is_joined`, other words may follow the line, so only its first command is sure."""
        self.secrets.update(secret_patterns.secrets_in(line))
        parts: list[str] = []
        # The words of the command so far, by their places in `parts`.
        words: dict[int, str] = {}

        def end_command() -> None:
            for place, word in zip(words, self.command(list(words.values())), strict=True):
                parts[place] = word
            words.clear()

        is_a_file = False
        for token in SHELL_TOKEN.finditer(line):
            kind, text = token.lastgroup, token[0]
            is_unsure = kind is None or (kind == "separator" and is_joined)
            if is_unsure or (kind == "word" and HARD_TO_READ.search(text)):
                self.hidden.update(map(_unquoted, line[token.start() :].split()))
                parts.append(f"{text} {MASK}" if kind == "separator" else MASK)
                break
            if kind == "separator":
                end_command()
            elif kind == "word" and is_a_file:
                text = text if text == os.devnull else self._hide(_unquoted(text))
            elif kind == "word" and not words and "=" in text:
                text = f"{MASK}={self._hide(_unquoted(text).partition('=')[2])}"
            elif kind == "word" and (words or text not in BEFORE_A_PROGRAM):
                words[len(parts)] = _unquoted(text)
            is_a_file = text.endswith(("<", ">")) if kind != "gap" else is_a_file
            parts.append(text)
        end_command()
        return "".join(parts)

    def variable(self, name: str, value: str) -> str:
        """A small number is kept, as it is what tells two settings of one variable apart."""
        is_secret = secret_patterns.SECRET_NAME.search(name)
        self.secrets.update([value] if is_secret else secret_patterns.secrets_in(value))
        is_a_count = re.fullmatch(r"\d{1,2}", value) and not NAMES_A_SECRET_NUMBER.fullmatch(name)
        return value if is_a_count and not is_secret else self._hide(value)

    def _hide(self, value: str) -> str:
        if value not in ("", MASK):
            self.hidden.add(value)
        return MASK if value else ""

    def _program(self, word: str) -> str:
        """A process can rewrite its name to hold anything, its whole command line included."""
        if PROGRAM.fullmatch(word) or (is_python_program(word) and " -" not in word):
            return word
        name, _, rest = word.partition(" ")
        return f"{name} {self._hide(rest)}" if PROGRAM.fullmatch(name) else self._hide(word)

    def _arguments(self, words: Sequence[str], is_joined: bool) -> Iterator[str]:
        interpreter = _interpreter(words[0])
        # Behind a launcher, `python` may be a mere word, so what follows need not be a script.
        may_name_a_script = True
        # "c" or "m", if the value of that option of the interpreter's comes next.
        awaited = ""
        for position, word in enumerate(words[1:], 1):
            before, lead = words[position - 1], ""
            if interpreter and not awaited and (flags := FLAGS[interpreter].fullmatch(word)):
                awaited = flags["awaited"] or ""
                if not flags["value"]:
                    yield word
                    continue
                lead, word = word[: flags.start("value")], flags["value"]

            if awaited == "c":
                code = " ".join([word, *words[position + 1 :]]) if is_joined else word
                is_python = interpreter == "python"
                yield lead + (self._code(code) if is_python else self.shell_line(code, is_joined))
                if is_joined:
                    return
            elif awaited == "m":
                yield lead + (word if re.fullmatch(MODULE, word) else self._hide(word))
            elif interpreter and (word.startswith("-") or before in TAKE_A_VALUE):
                yield self._argument(word, before)
                may_name_a_script &= word in TAKE_A_VALUE or before in TAKE_A_VALUE
                continue
            elif interpreter and may_name_a_script:
                yield self._program(word)
            else:
                yield (kept := self._argument(word, before))
                interpreter, may_name_a_script = _interpreter(kept), False
                continue
            interpreter = awaited = ""

    def _code(self, code: str) -> str:
        self.secrets.update(secret_patterns.secrets_in(code))
        imports = match[0] if (match := IMPORTS.match(code)) else ""
        if code in (imports, imports + MASK):
            return code
        self.pieces_of_code.add(code)
        return imports + MASK

    def _argument(self, word: str, before: str) -> str:
        if secret_patterns.is_secret_option(before) and not re.fullmatch("--[a-z-]+", word):
            return self._hide(word)
        if SHORT_OPTION.fullmatch(word) or word in ONE_DASH_OPTIONS:
            return word
        name, equals, value = word.partition("=")
        if LONG_OPTION.fullmatch(name):
            is_kept = self._is_safe(value, name) and not secret_patterns.is_secret_option(name)
            return word if is_kept else name + equals + self._hide(value)
        if re.match("-[A-Za-z]", word):
            return word[:2] + self._hide(word[2:])
        if self._is_safe(word, before):
            return word
        self.hidden.update([value] if value and value != MASK else [])
        return self._hide(word)

    def _is_safe(self, value: str, before: str) -> bool:
        if NUMBER.fullmatch(value):
            return float(value) <= LARGEST_NUMBER and not NAMES_A_SECRET_NUMBER.fullmatch(before)
        if SCRIPT.fullmatch(value) or (before == "-m" and value in self._modules):
            return True
        # A one-letter option does not say what its value is, and a password can be `test`.
        follows_a_letter = re.fullmatch("-[A-Za-z]", before)
        is_python = PYTHON_PROGRAM.fullmatch(value)
        is_known = value in SUBCOMMANDS or value in self._programs
        return bool(is_python) or (is_known and not follows_a_letter)


def _interpreter(program: str) -> str:
    is_shell = SHELL.fullmatch(basename(program))
    return "python" if is_python_program(program) else "shell" if is_shell else ""


def _unquoted(word: str) -> str:
    return re.sub(r"""(?s)'([^']*)'|"([^"]*)"|\\(.)""", lambda it: it[it.lastindex or 0], word)
