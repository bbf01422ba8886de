"""Decides how a target is started: its arguments, its environment and its collectors."""

from __future__ import annotations

import logging
import os
import shutil
import sys
from pathlib import Path

from importdiag.capture.host.capabilities import capabilities
from importdiag.capture.journal.importtime import OWN_OPTIONS
from importdiag.capture.launch.inheritance import adapted_to, can_load_hooks
from importdiag.capture.launch.interpreter import checked_interpreter, choose_interpreter
from importdiag.capture.launch.workspace import observing_environment, plain_environment
from importdiag.model.dataclass import dataclass
from importdiag.model.errors import UsageError
from importdiag.model.target import Settings, Target

log = logging.getLogger(__name__)

WITHOUT_HOOKS = "native code's time goes to the Python line that called it"


@dataclass(frozen=True)
class Launch:
    arguments: list[str]
    environment: dict[str, str]
    has_hooks: bool
    notes: list[str]


def plain_arguments(target: Target, settings: Settings) -> list[str]:
    """The command line that runs the target with no collector."""
    if target.statement is None:
        program, *arguments = target.command
        if program in ("python", "python3") and settings.python is not None:
            # Beside /usr/bin/python3.9, `python` is another one.
            program = checked_interpreter(settings.python)
        elif sys.platform == "win32":
            # Windows would look beside our own python.exe first, and for no batch file.
            program = _find_program(
                program, plain_environment(settings.environment), settings.folder
            )
        return [program, *arguments]
    python = choose_interpreter(target, settings.python, settings.folder)
    return [python, "-c", importing_at_once(target.statement, target, settings)]


def importing_at_once(code: str, target: Target, settings: Settings) -> str:
    """Where imports are lazy, an import statement alone would never load the target's modules."""
    if not (target.modules and plain_environment(settings.environment).get("PYTHON_LAZY_IMPORTS")):
        return code
    calls = "; ".join(f"__import__({name!r})" for name in target.modules)
    return code.replace(str(target), calls)


def plan_launch(target: Target, settings: Settings, folder: Path) -> Launch:
    arguments = plain_arguments(target, settings)
    plain = plain_environment(settings.environment)
    program = _find_program(arguments[0], plain, settings.folder)
    obstacle = capabilities().no_native_hooks or _why_hooks_cannot_load(program)
    has_hooks = settings.native and not obstacle

    environment = observing_environment(plain, folder, has_hooks)
    if has_hooks:
        environment = adapted_to(program, environment)
    # Only the hooks can keep the rows of -X importtime out of the target's standard error, and a
    # sanitizer that is preloaded before them keeps fprintf to itself.
    diverts_rows = has_hooks and "san.so" not in plain.get("LD_PRELOAD", "")
    # A user who asks for the rows gets them, on standard error as ever.
    if diverts_rows and not target.command and not plain.get("PYTHONPROFILEIMPORTTIME"):
        arguments[1:1] = OWN_OPTIONS
        environment["IMPORTDIAG_IMPORTTIME"] = "1"
    if target.modules:
        environment["IMPORTDIAG_STATEMENT_OF"] = str(os.getpid())
    if has_hooks and not capabilities().shows_calls:
        environment["IMPORTDIAG_LOOK"] = "1"  # The hooks sample only threads that run.
    if has_hooks and settings.until_text:
        environment["IMPORTDIAG_UNTIL"] = os.fsencode(settings.until_text).hex()
    if has_hooks and settings.syscalls != "off":
        environment["IMPORTDIAG_TRACER"] = str(os.getpid())

    log.info("the program is %s, and its journals go to %s", program, folder)
    notes = []
    if not has_hooks:
        reason = obstacle if settings.native else "run without --no-native to tell them apart"
        log.info("no native hooks: %s", obstacle if settings.native else "they were turned off")
        notes.append(f"No native hooks, so {WITHOUT_HOOKS}: {reason}.")
    return Launch(arguments, environment, has_hooks, notes)


def _find_program(name: str, environment: dict[str, str], folder: str | None) -> str:
    path = os.path.join(folder or "", name) if os.path.dirname(name) else name
    # Before 3.12, `which` adds no suffix to a path with a folder.
    for spelling in (path, *[f"{path}.exe"] * (sys.platform == "win32")):
        if found := shutil.which(spelling, path=environment.get("PATH")):
            return os.path.abspath(found)
    hint = "; leave out the -- to run a script" if name.endswith(".py") else ""
    problem = "not executable" if os.path.exists(path) else "command not found"
    raise UsageError(f"{name}: {problem}{hint}")


def _why_hooks_cannot_load(program: str) -> str | None:
    """Any other program may still start a Python that can load them."""
    if "python" not in os.path.basename(program) or can_load_hooks(program):
        return None
    with open(program, "rb") as file:
        is_script = file.read(2) == b"#!"
    return None if is_script else f"{program} is not dynamically linked against 64-bit glibc"
