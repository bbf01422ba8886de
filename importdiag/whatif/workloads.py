"""The commands of `--also`: each must behave the same with a change, and is timed with it."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import sys
from typing import NamedTuple

from importdiag.fixes.change import Change
from importdiag.fixes.project import is_environment
from importdiag.model.errors import UsageError
from importdiag.model.paths import environment_of
from importdiag.model.shell import words_of_windows_line
from importdiag.model.units import duration, shortened
from importdiag.whatif.behaviour import Behaviour, Failure
from importdiag.whatif.runs import Runs
from importdiag.whatif.variant import Variant

# Of the time left. A command that takes longer could not be run often enough to tell anything.
FIRST_RUN_SHARE = 0.25
NAME_LENGTH = 60
# Group 1 is what only a shell could carry out.
SHELL_SYNTAX = re.compile(r"""(?s)\\.|'[^']*'|"(?:\\.|[^"\\$`])*"|"[^"]*?([$`])|([|&;<>()$`\n])""")
CMD_SYNTAX = re.compile(r'"[^"]*"|([|&<>\n])')


class Also(NamedTuple):
    command: list[str]
    # The option as a message quotes it, which is masked under `--redact`.
    name: str

    @classmethod
    def of(cls, command: list[str], shown: list[str] | None = None) -> Also:
        program, *arguments = shown or command
        line = shlex.join([os.path.basename(program), *arguments])
        return cls(command, f'--also "{shortened(line, NAME_LENGTH)}"')


def words_of(line: str) -> list[str]:
    """As a shell would split it. A message quotes none of it, as it may hold a secret."""
    is_windows = sys.platform == "win32"
    for match in (CMD_SYNTAX if is_windows else SHELL_SYNTAX).finditer(line.strip()):
        if match.lastindex:
            raise UsageError(
                f"--also takes one command, and runs no shell: for {match[match.lastindex]!r}, "
                "name a script or use sh -c"
            )
    try:
        words = words_of_windows_line(line) if is_windows else shlex.split(line)
    except ValueError as error:
        raise UsageError(f"--also cannot be split into words: {str(error).lower()}") from None
    if not (words and words[0]):
        raise UsageError('--also needs a command, such as "mytool build"')
    if re.match(r"\w+=", words[0]):
        raise UsageError("--also runs no shell: to set a variable, begin with env NAME=VALUE")
    return words


def _in_environment_of(python: str, command: list[str]) -> list[str]:
    """The target's environment is looked in first, as it may not be the activated one."""
    if os.path.dirname(command[0]) or not is_environment(environment_of(python)):
        return command
    return [shutil.which(command[0], path=os.path.dirname(python)) or command[0], *command[1:]]


class Workload:
    def __init__(self, also: Also, target_runs: Runs, root: str) -> None:
        """Raises UsageError unless the command succeeds on the unchanged code."""
        self.command, self.name = also
        command = _in_environment_of(target_runs.python, self.command)
        self.runs = runs = target_runs.of_command(command, self.name, root)
        limit_s = runs.settings.timeout or FIRST_RUN_SHARE * runs.left_s()
        timing = runs.unless_interrupted(runs.plain.rehearse(limit_s, runs.caught))
        if timing.status == "timeout":
            raise UsageError(
                f"{self.name} was still running after {duration(timing.ms)}: it must end by "
                f"itself, or else raise {'--timeout' if runs.settings.timeout else '--budget'}"
            )
        if timing.error:
            raise UsageError(f"{self.name} fails on the unchanged code: {timing.error}")
        if not runs.plain.surveys():
            raise UsageError(
                f"{self.name} starts no Python that a change can reach, as under -I, -E or -S"
            )
        runs.usual_s = timing.ms / 1000
        self.behaviour = Behaviour(runs, root, "its")

    def rehearse(self, variant: Variant) -> Failure | None:
        failure = self.behaviour.rehearse(variant)
        return failure and self.named_in(failure)

    def tries(self, change: Change) -> Failure | None:
        """Passes if the change does not concern it."""
        if not self.runs.is_affected_by(change):
            return None
        variant = self.runs.variant(change)
        failure = self.rehearse(variant)
        if variant.sandbox:
            variant.sandbox.reset()
        return failure

    def named_in(self, failure: Failure) -> Failure:
        return failure._replace(error=f"{self.name}: {failure.error}")
