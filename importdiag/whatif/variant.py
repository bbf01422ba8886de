"""The target with one change, set up in a temporary folder so that nothing of the user's moves."""

from __future__ import annotations

import logging
import marshal
import math
import os
import shutil
import subprocess
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from importdiag.capture.host.small_files import read_text
from importdiag.capture.launch.signals import CaughtSignals
from importdiag.capture.launch.workspace import PROBE_SOURCES, plain_environment
from importdiag.containment.audit import MARSHAL_VERSION
from importdiag.containment.sandbox import Sandbox
from importdiag.containment.upper import Write
from importdiag.fixes.change import Change
from importdiag.fixes.survey import Survey, read_survey
from importdiag.model.target import Settings, interpreter_flags
from importdiag.model.units import to_mb
from importdiag.timing.timed_run import Timing, time_run
from importdiag.whatif.endings import exit_ms, read_endings

log = logging.getLogger(__name__)

SOURCES = PROBE_SOURCES / "variant"
# The parts that observe own code, in the order in which they need one another.
OBSERVING = ("process_state", "tables", "entries", "effects", "acts", "uses")
NO_WRITING = "PYTHONDONTWRITEBYTECODE"
# A script is not loaded by the import system, so this takes its place on the command line.
LAUNCHER = """{shebang}
__file__ = __import__("sys").argv[0] = {word!r}
if __import__("sys").path[0] == {home!r}:
    __import__("sys").path[0] = {folder!r}
open({copy!r} + ".used", "w").close()
with open({copy!r}, "rb") as __source__:
    __source__ = compile(__source__.read(), {script!r}, "exec")
exec(__source__)
"""
# A longer output is compared by its start.
MOST_OUTPUT = 1 << 22


class Shape(NamedTuple):
    """Which of the command's processes is the program."""

    # A child, with which the command ends.
    is_launcher: bool = False
    # A fork that imports it, as gunicorn's workers do.
    loads_in_forks: bool = False


PLAIN_SHAPE = Shape()


def without_cache_writes(command: Sequence[str]) -> list[str]:
    """-I and -E make Python ignore the variable that does this for any other command."""
    if {"I", "E"}.intersection(interpreter_flags(command)):
        return [command[0], "-B", *command[1:]]
    return list(command)


class Variant:
    def __init__(
        self,
        change: Change,
        edited: Mapping[str, bytes],
        arguments: Sequence[str],
        settings: Settings,
        home: Path,
        sandbox: Sandbox | None,
        shape: Shape = PLAIN_SHAPE,
    ) -> None:
        """`edited` holds the new content of each file that the change edits."""
        self.change, self.home, self._shape = change, home, shape
        # That of the largest process, at the end of the latest timed run.
        self.resident_mb: float | None = None
        self.sandbox = sandbox
        self.stdin: int | None = subprocess.DEVNULL
        self.settings = replace(settings, sandbox=sandbox)
        # What the latest rehearsal wrote, had it not been contained.
        self.written: dict[str, Write] = {}
        (home / "site").mkdir(parents=True)
        shutil.copyfile(SOURCES / "sitecustomize.py", home / "site" / "sitecustomize.py")
        (home / "early").mkdir()
        shutil.copyfile(SOURCES / "before_site.py", home / "early" / "encodings.py")
        for part in ("edited", "hidden", "survey", *OBSERVING):
            shutil.copyfile(SOURCES / f"{part}.py", home / f"{part}.py")
        self.copies = {file: str(home / f"copy{number}") for number, file in enumerate(edited)}
        for file, copy in self.copies.items():
            Path(copy).write_bytes(edited[file])

        self.arguments = [change.python or arguments[0], *arguments[1:]]
        if change.statement is not None:
            self.arguments[-1] = change.statement
        self._swap_script(edited)

        self.environment = plain_environment({**settings.environment, **change.environment})
        self.environment[NO_WRITING] = "1"
        folders = [str(home / "early"), str(home / "site"), self.environment.get("PYTHONPATH", "")]
        self._skipped = [*change.skipped_hooks, *(it for it in change.hidden if it[-4:] == ".pth")]
        self.hides_files = any(not path.endswith(".py") for path in change.skipped_hooks)
        self.environment["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
        if change.has_own_cache:
            self.environment["PYTHONPYCACHEPREFIX"] = str(home / "bytecode")
        self._write_plan()

    def _swap_script(self, edited: Mapping[str, bytes]) -> None:
        for position, word in enumerate(self.arguments):
            path = self.settings.environment.get("PATH")
            found = shutil.which(word, path=path) if position == 0 else None
            script = os.path.abspath(os.path.join(self.settings.folder or "", found or word))
            if script in edited:
                launcher = self.home / "launcher.py"
                first = edited[script].partition(b"\n")[0].decode(errors="replace")
                text = LAUNCHER.format(
                    shebang=first if first.startswith("#!") else "",
                    word=found or word,
                    home=os.path.realpath(self.home),
                    folder=os.path.dirname(os.path.realpath(script)),
                    copy=self.copies[script],
                    script=script,
                )
                launcher.write_text(text, encoding="utf-8")
                launcher.chmod(0o700)
                self.arguments[position] = str(launcher)
                return

    def rehearse(
        self,
        limit_s: float,
        caught: CaughtSignals,
        own: Collection[str] = (),
        most_calls: float = math.inf,
    ) -> Timing:
        """An untimed first run, which fills the caches and lists the imports. It also notes what
        each import changes, and which imported names the `own` files use, in the first
        `most_calls` calls of each import."""
        environment = dict(self.environment)
        if self.change.has_own_cache:
            del environment[NO_WRITING]
        self._write_plan(["survey", *OBSERVING * bool(own)], own=list(own), most_calls=most_calls)
        timing = self._run_afresh(environment, limit_s, caught)
        if self.hides_files and timing.status == "ok" and not (self.home / "skipped").exists():
            # Where `encodings` is frozen, it is not looked for. Unfreezing costs the change a
            # little, so its saving is if anything understated.
            log.info("the .pth files were not hidden, so frozen modules are turned off")
            environment["PYTHON_FROZEN_MODULES"] = self.environment["PYTHON_FROZEN_MODULES"] = "off"
            timing = self._run_afresh(environment, limit_s, caught)
        self._write_plan()
        return timing

    def observe(
        self, parts: Sequence[str], limit_s: float, caught: CaughtSignals, **settings: object
    ) -> Timing:
        """An untimed run that lists the imports, with those parts of the probe."""
        self._write_plan(["survey", *parts], **settings)
        timing = self._run_afresh(self.environment, limit_s, caught)
        self._write_plan()
        return timing

    def _run_afresh(
        self, environment: dict[str, str], limit_s: float, caught: CaughtSignals
    ) -> Timing:
        """Only runs that find the same files can be compared by what they write."""
        if not self.sandbox:
            return self._run(environment, limit_s, caught)
        self.sandbox.reset()
        timing = self._run(environment, limit_s, caught)
        self.written = {
            path: write._replace(content=self._without_own_folders(write.content))
            for path, write in self.sandbox.writes().items()
        }
        return timing

    def run(self, limit_s: float, caught: CaughtSignals) -> Timing:
        notes = self.home / "endings"
        notes.unlink(missing_ok=True)
        timing = self._run(self.environment, limit_s, caught)
        endings = read_endings(read_text(notes))
        at_exit = (ending.resident for ending in endings.values() if ending)
        self.resident_mb = to_mb(max([timing.resident, *at_exit])) or None
        return replace(timing, exit_ms=exit_ms(timing, endings, self._shape.is_launcher))

    def use_later(
        self,
        python: str,
        plan: Mapping[str, Sequence[object]],
        limit_s: float,
        caught: CaughtSignals,
    ) -> Timing:
        """Carries out the plan of first_use.py in a new process."""
        (self.home / "later").write_bytes(marshal.dumps(dict(plan), MARSHAL_VERSION))
        code = (SOURCES / "first_use.py").read_text(encoding="utf-8")
        arguments = [python, "-c", code, str(self.home / "later")]
        settings = self.settings.without_until()
        log = self.home / "log"
        timing = time_run(arguments, self.environment, settings, log, limit_s, caught, None, True)
        return self._unless_refused(timing)

    def _run(self, environment: dict[str, str], limit_s: float, caught: CaughtSignals) -> Timing:
        log, printed = self.home / "output", self.home / "printed"
        arguments, settings = self.arguments, self.settings
        timing = time_run(
            arguments, environment, settings, log, limit_s, caught, printed, True, self.stdin
        )
        return self._unless_refused(timing)

    def _unless_refused(self, timing: Timing) -> Timing:
        refusal = timing.status != "interrupted" and self.sandbox and self.sandbox.refusal
        return Timing(timing.ms, "failed", refusal) if refusal else timing

    def _without_own_folders(self, text: str) -> str:
        for folder in (self.home, *([self.sandbox.home] if self.sandbox else [])):
            text = text.replace(str(folder), "")
        return text

    def output(self) -> tuple[str, str]:
        """The latest run's standard output and error, up to the moment when it was ready."""
        printed, log = (read_text(self.home / name, MOST_OUTPUT) for name in ("printed", "output"))
        if text := self.settings.until_text:
            log = log.partition(text)[0]
        return self._without_own_folders(printed), self._without_own_folders(log)

    def _write_plan(self, parts: Sequence[str] = (), **settings: object) -> None:
        workspace, hidden = self.home.parent, self.change.hidden
        at_once, in_forks = ([], parts) if self._shape.loads_in_forks else (parts, [])
        plan = {
            "parts_in_forks": list(in_forks),
            "parts": [*at_once, *["hidden"] * bool(hidden)],
            "workspace": (os.path.join(workspace, ""), os.path.join(workspace.resolve(), "")),
            "hidden": [str(Path(path).parent.resolve() / Path(path).name) for path in hidden],
            "copies": self.copies,
            "is_timed": not parts,
            **settings,
            "dropped_entries": self.change.dropped_entries,
            "skipped_hooks": self._skipped,
        }
        (self.home / "plan").write_bytes(marshal.dumps(plan, MARSHAL_VERSION))

    def surveys(self) -> list[Survey]:
        """Of each Python process of the rehearsal, in the order of their starts."""
        files = sorted(self.home.glob("*.survey"))
        texts = (file.read_bytes().decode("utf-8", "surrogateescape") for file in files)
        return [read_survey(text, cache(self._absolute)) for text in texts]

    def _absolute(self, file: str) -> str:
        is_path = file and not file.startswith("<")
        return os.path.abspath(os.path.join(self.settings.folder or "", file)) if is_path else file

    def copies_used(self) -> set[str]:
        """The edited files that some run has loaded."""
        marks = {path.name.partition(".")[0] for path in self.home.glob("copy*used")}
        return {file for file, copy in self.copies.items() if os.path.basename(copy) in marks}

    def why_not_applied(self) -> str | None:
        """Without this, a change that never reached the target would be called useless."""
        change = self.change
        needs_plan = self.copies or change.dropped_entries or change.skipped_hooks or change.hidden
        if needs_plan and not any(self.home.glob("*.survey")):
            return "the target ignores PYTHONPATH or skips site, as under -I, -E or -S"
        used = self.copies_used()
        for file in self.copies:
            if file not in used:
                return f"{file} is neither imported in the usual way nor named in the command"
        if self.hides_files and not (self.home / "skipped").exists():
            return "this interpreter's .pth files could not be hidden"
        if change.compiled and not (self.home / "bytecode").exists():
            return "the target writes no bytecode even when allowed to, as under -B, -I or -E"
        return None
