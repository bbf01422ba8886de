"""What to measure, and how."""

from __future__ import annotations

import math
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from keyword import iskeyword
from typing import Any, Literal, Protocol, get_args

from importdiag.model.dataclass import dataclass
from importdiag.model.errors import UsageError
from importdiag.model.paths import is_python_program

SyscallMode = Literal["auto", "on", "off"]
# Where the target's output goes. "stderr" keeps standard output free for a report.
Streams = Literal["inherit", "stderr", "discard"]
# How long a running process is watched.
DEFAULT_WINDOW_S = 3.0


def is_module_name(word: str) -> bool:
    return all(part.isidentifier() and not iskeyword(part) for part in word.split("."))


def interpreter_flags(command: Sequence[str]) -> str:
    """The letters of the options that a command gives to Python itself."""
    return _python_options(command)[0]


def ignores_python_path(command: Sequence[str]) -> bool:
    """Or skips `site`, so that no `sitecustomize` of ours is loaded."""
    return not set("EIS").isdisjoint(interpreter_flags(command))


def code_in_command(command: Sequence[str]) -> str | None:
    return _python_options(command)[1].get("c")


def module_in_command(command: Sequence[str]) -> str | None:
    return _python_options(command)[1].get("m")


def _python_options(command: Sequence[str]) -> tuple[str, dict[str, str]]:
    """The plain flags, and the value of -c or -m."""
    letters = ""
    words = iter(command[1:] if command and is_python_program(command[0]) else ())
    for word in words:
        if not (option := re.fullmatch(r"(?s)-([^cmWX-]*)(?:([cmWX])(.*))?", word)):
            break
        letters += option[1]
        if option[2] in ("c", "m"):
            return letters, {option[2]: option[3] or next(words, "")}
        if option[2] and not option[3]:
            next(words, None)
    return letters, {}


@dataclass(frozen=True)
class Target:
    """Exactly one of: modules to import, a statement to run, a command, or a running process."""

    modules: list[str] = field(default_factory=list)
    code: str | None = None
    command: list[str] = field(default_factory=list)
    pid: int | None = None

    def validate(self) -> None:
        forms = [bool(self.modules), self.code is not None, bool(self.command)]
        if self.pid is not None and any(forms):
            raise UsageError("--pid watches a running process, so it takes no other target")
        if self.pid is not None and not 0 < self.pid < 2**31:
            raise UsageError(f"--pid {self.pid}: not the id of a process")
        if self.pid is None and forms.count(True) != 1:
            raise UsageError("give exactly one target: modules, code or a command")
        for name in self.modules:
            if not is_module_name(name) or (name.endswith(".py") and os.path.isfile(name)):
                hint = f"; to run a script, give the command python {name}" * name.endswith(".py")
                raise UsageError(f"{name!r} is not a module name{hint}")

    @property
    def statement(self) -> str | None:
        """What `python -c` is given; None for a command."""
        return f"import {', '.join(self.modules)}" if self.modules else self.code

    def __str__(self) -> str:
        if self.pid is not None:
            return f"pid {self.pid}"
        return shlex.join(self.command) if self.command else self.statement or ""


@dataclass(frozen=True)
class OwnName:
    """One `--own`: a package's name, a path, or both, as the two can be spelled alike."""

    name: str
    # If it is a file or a folder: its absolute path, and that with links resolved.
    paths: list[str] = field(default_factory=list)


class Sandbox(Protocol):
    """Starts a target so that it can change nothing of the user's."""

    # Whether what it writes goes nowhere but to a copy.
    is_private: bool
    # Of the latest run: the first thing that it was kept from doing, as in "connect to HOST:PORT".
    refused: str | None
    # When setting that run up was over, by `perf_counter`, and its time in the run queue by then.
    set_up: tuple[float, float] | None

    @property
    def held_ms(self) -> float:
        """How long the latest run has waited for us to answer its system calls."""

    def start(self, arguments: Any, **options: Any) -> Any:
        """Stands in for `subprocess.Popen`."""

    def finish(self) -> None:
        """Call once the run's processes have ended."""


@dataclass(frozen=True)
class Settings:
    python: str | None = None
    runs: int = 1
    timeout: float | None = None
    native: bool = True
    syscalls: SyscallMode = "auto"
    cold: bool = False
    until_text: str | None = None
    until_port: int | None = None
    # A shell line, and the folder to run it in where that is not the target's.
    until_ok: str | None = None
    until_folder: str | None = None
    streams: Streams = "inherit"
    own: Sequence[OwnName] = ()
    # The target's working folder, and changes to its environment: None removes a variable.
    folder: str | None = None
    environment: Mapping[str, str | None] = field(default_factory=dict)
    # The screen shows nothing of the installation, so a run for the screen alone does not read it.
    describes_environment: bool = True
    sandbox: Sandbox | None = None

    @property
    def has_until(self) -> bool:
        return bool(self.until_text or self.until_port or self.until_ok)

    def without_until(self) -> Settings:
        """For running something other than the target."""
        return replace(self, until_text=None, until_port=None, until_ok=None)

    def validate(self, target: Target) -> None:
        problems = {
            "--runs must be 1 or more": self.runs < 1,
            "--timeout must be a positive number of seconds": (
                self.timeout is not None and not 0 < self.timeout < math.inf
            ),
            "--syscalls must be auto, on or off": self.syscalls not in get_args(SyscallMode),
            "output must be inherit, stderr or discard": self.streams not in get_args(Streams),
            "--until needs some text to wait for": self.until_text == "",
            "--until-port must be from 1 to 65535": (
                self.until_port is not None and not 0 < self.until_port < 65536
            ),
            '--until-ok needs a command, such as "curl -f localhost:8000"': (
                self.until_ok is not None and not self.until_ok.strip()
            ),
            "--until-ok cannot be used with --until or --until-port": bool(
                self.until_ok and (self.until_text or self.until_port)
            ),
            f"{self.folder}: no such folder": bool(self.folder and not os.path.isdir(self.folder)),
        }
        for option, is_given in {
            "--python": self.python is not None,
            "--runs": self.runs > 1,
            "--syscalls on": self.syscalls == "on",
            "--cold": self.cold,
            "--until": self.has_until,
        }.items():
            problem = f"{option} does not apply to --pid, which only watches the process"
            problems[problem] = is_given and target.pid is not None
        for problem, applies in problems.items():
            if applies:
                raise UsageError(problem)
