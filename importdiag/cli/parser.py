"""An argument parser whose errors are one line, and that keeps a command after `--` whole."""

from __future__ import annotations

import argparse

from importdiag.model.errors import UsageError
from importdiag.output.files import write_whole

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn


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
        """A command takes `-- COMMAND` if it has set a default for `command`."""
        takes_command = self.get_default("command") is not None and "--" in words
        split = words.index("--") if takes_command else len(words)
        options, unknown = self.parse_known_intermixed_args(words[:split])
        if unknown:
            self.error(self._complaint_about(unknown[0]))
        if takes_command:
            options.command = words[split + 1 :] or self.error("no command follows --")
        return options

    def takes_value(self, option: str) -> bool:
        """Whether the word after this one belongs to it."""
        action = self._option_string_actions.get(option)
        return action is not None and action.nargs != 0

    def _complaint_about(self, word: str) -> str:
        import difflib

        if not word.startswith("-"):
            return f"unexpected argument {word}"
        near = difflib.get_close_matches(word.partition("=")[0], self._option_string_actions, 1)
        return f"unknown option {word}" + "".join(f"; did you mean {option}?" for option in near)
