"""An argument parser whose errors are one line, and that leaves a target's arguments alone."""

from __future__ import annotations

import argparse
import os
import re

from importdiag.model.errors import UsageError
from importdiag.output.files import complain, write_whole

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

SCRIPT_SUFFIXES = (".py", ".pyw", ".pyc", ".pyz")
DOTTED = r"[^\W\d]\w*(?:\.[^\W\d]\w*)*"
ENTRY_POINT = re.compile(f"(?P<module>{DOTTED}):(?P<object>{DOTTED})")
PYTHON = re.compile(r"python(?:\d(?:\.\d+t?)?)?")
# After a target, nobody asks these of importdiag.
ABOUT_A_PROGRAM = ("--version", "--help", "-h")
SLIP_FROM = 0.7


def starts_a_program(word: str) -> bool:
    """A script or another path, `-m`, `python` or `module:function`."""
    if word.startswith("-"):
        return word.startswith("-m")
    is_path = word.endswith(SCRIPT_SUFFIXES) or "/" in word or os.sep in word or word == os.curdir
    if is_path and os.path.isdir(word):
        return os.path.isfile(os.path.join(word, "__main__.py"))
    # Code and a command in quotes can hold a path too.
    if is_path and (os.path.exists(word) or not re.search(r"[\s;(]", word)):
        return True
    return bool(ENTRY_POINT.fullmatch(word) or PYTHON.fullmatch(word))


class Once(argparse.Action):
    """For an option whose second value would silently take the place of the first."""

    def __call__(self, parser: object, options: object, value: object, name: object = "") -> None:
        if (earlier := getattr(options, self.dest)) not in (None, value):
            both = (
                f"{earlier} and {value}. To compare them: importdiag diff {earlier} {value} TARGET"
            )
            raise UsageError(f"{name} is given twice{f', as {both}' * (self.dest == 'python')}")
        setattr(options, self.dest, value)


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str | None) -> None:
        super().__init__(
            prog=prog,
            description=description,
            # An abbreviation that works today would break when an option is added.
            allow_abbrev=False,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )

    def error(self, message: str) -> NoReturn:
        raise UsageError(message)

    def _print_message(self, message: str, file: object = None) -> None:
        """argparse would take a full disk for success."""
        write_whole("-", message)

    def parse_words(self, words: list[str]) -> argparse.Namespace:
        """A command takes a target if it has set a default for `command`."""
        split = len(words) if self.get_default("command") is None else self._end_of_options(words)
        options, unknown = self.parse_known_intermixed_args(words[:split])
        if unknown:
            self.error(self._complaint_about(unknown[0]))
        if words[split : split + 1] == ["--"]:
            options.command = words[split + 1 :] or self.error("no command follows --")
        elif words[split:]:
            options.program = words[split:]
            self._point_out_own_options(options.program)
        return options

    def _end_of_options(self, words: list[str]) -> int:
        """All that follows `--`, a script or `-m` is the target's."""
        # Those of `diff` come before its target.
        others = sum(not it.option_strings and it.nargs is None for it in self._actions)
        names: list[str] = []
        numbered = enumerate(words)
        for at, word in numbered:
            is_option, modules = word.startswith("-") and word != "-", names[others:]
            is_program = len(names) >= others and starts_a_program(word)
            if word == "--" or (is_program and not modules):
                return at
            is_foreign = word in ABOUT_A_PROGRAM or (is_option and not self._is_near(word))
            if modules and (is_program or is_foreign):
                # What follows may be secret, and a message goes to logs.
                shown = word.partition("=")[0]
                more = " ..." * (words[at:] != [shown])
                self.error(
                    f"{modules[0]} can be a command or a module. For the command, write "
                    f"`-- {' '.join([*modules, shown])}{more}`. For the import, leave out {shown}"
                )
            if not is_option:
                names.append(word)
            elif self.takes_value(word):
                next(numbered, None)
        return len(words)

    def _point_out_own_options(self, program: list[str]) -> None:
        ours = self._option_string_actions.keys() - {*ABOUT_A_PROGRAM, "--verbose"}
        names = (word.partition("=")[0] for word in program[1:] if word.startswith("--"))
        if option := next((name for name in names if name in ours), None):
            complain(f"{option} is passed to the target. Options for importdiag go before it.")

    def _is_near(self, option: str) -> bool:
        """Whether it is one of ours, or a slip for one."""
        is_ours = option.partition("=")[0] in self._option_string_actions or option[:2] == "-c"
        return is_ours or bool(self._nearest(option, SLIP_FROM))

    def _nearest(self, option: str, cutoff: float) -> list[str]:
        import difflib

        name = option.partition("=")[0]
        return difflib.get_close_matches(name, self._option_string_actions, 1, cutoff)

    def takes_value(self, option: str) -> bool:
        """Whether the word after this one belongs to it."""
        action = self._option_string_actions.get(option)
        return action is not None and action.nargs != 0

    def _complaint_about(self, word: str) -> str:
        if not word.startswith("-"):
            return f"unexpected argument {word}"
        near = self._nearest(word, 0.6)
        return f"unknown option {word}" + "".join(f"; did you mean {option}?" for option in near)
