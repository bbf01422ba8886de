"""The target with one change, set up in a temporary folder so that nothing of the user's moves."""

from __future__ import annotations

import logging
import marshal
import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from importdiag.capture.launch.signals import CaughtSignals
from importdiag.capture.launch.workspace import PROBE_SOURCES, plain_environment
from importdiag.fixes.change import Change, Request
from importdiag.model.report import Report
from importdiag.model.target import Settings, interpreter_flags
from importdiag.timing.timed_run import Timing, time_run

log = logging.getLogger(__name__)

SOURCES = PROBE_SOURCES / "variant"
NO_WRITING = "PYTHONDONTWRITEBYTECODE"
# The newest that every target can read.
MARSHAL_VERSION = 4
# A script is not loaded by the import system, so this takes its place on the command line.
LAUNCHER = """{shebang}
__file__ = __import__("sys").argv[0] = {word!r}
if __import__("sys").path[0] == {home!r}:
    __import__("sys").path[0] = {folder!r}
open({copy!r} + ".used", "w").close()
with open({copy!r}, encoding="utf-8") as __source__:
    __source__ = compile(__source__.read(), {script!r}, "exec")
exec(__source__)
"""
FIRST_USE = """import importlib, sys
sys.path[:] = {path!r} or sys.path
for module, name in {attributes!r}:
    getattr(importlib.import_module(module), name)
"""


def without_cache_writes(command: Sequence[str]) -> list[str]:
    """-I and -E make Python ignore the variable that does this for any other command."""
    if {"I", "E"}.intersection(interpreter_flags(command)):
        return [command[0], "-B", *command[1:]]
    return list(command)


class Variant:
    def __init__(
        self,
        change: Change,
        edited: Mapping[str, str],
        arguments: Sequence[str],
        settings: Settings,
        home: Path,
    ) -> None:
        """`edited` holds the new text of each file that the change edits."""
        self.change, self.settings, self.home = change, settings, home
        (home / "site").mkdir(parents=True)
        shutil.copyfile(SOURCES / "sitecustomize.py", home / "site" / "sitecustomize.py")
        for part in ("edited.py", "survey.py"):
            shutil.copyfile(SOURCES / part, home / part)
        self.copies = {file: str(home / f"copy{number}") for number, file in enumerate(edited)}
        for file, copy in self.copies.items():
            Path(copy).write_text(edited[file], encoding="utf-8")

        self.arguments = [change.python or arguments[0], *arguments[1:]]
        if change.statement is not None:
            self.arguments[-1] = change.statement
        self._swap_script(edited)

        self.environment = plain_environment({**settings.environment, **change.environment})
        self.environment[NO_WRITING] = "1"
        folders = [str(home / "site"), self.environment.get("PYTHONPATH", "")]
        self.hides_files = any(not path.endswith(".py") for path in change.skipped_hooks)
        if self.hides_files:
            (home / "early").mkdir()
            shutil.copyfile(SOURCES / "before_site.py", home / "early" / "encodings.py")
            folders.insert(0, str(home / "early"))
        self.environment["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
        if change.has_own_cache:
            self.environment["PYTHONPYCACHEPREFIX"] = str(home / "bytecode")

    def _swap_script(self, edited: Mapping[str, str]) -> None:
        for position, word in enumerate(self.arguments):
            found = shutil.which(word) if position == 0 else None
            script = os.path.abspath(os.path.join(self.settings.folder or "", found or word))
            if script in edited:
                launcher = self.home / "launcher.py"
                first = edited[script].partition("\n")[0]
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

    def rehearse(self, limit_s: float, caught: CaughtSignals) -> Timing:
        """An untimed first run, which fills the caches and lists the imports."""
        environment = dict(self.environment)
        if self.change.has_own_cache:
            del environment[NO_WRITING]
        self._write_plan("survey")
        timing = self._run(environment, limit_s, caught)
        if self.hides_files and timing.status == "ok" and not (self.home / "skipped").exists():
            # Where `encodings` is frozen, it is not looked for. Unfreezing costs the change a
            # little, so its saving is if anything understated.
            log.info("the .pth files were not hidden, so frozen modules are turned off")
            environment["PYTHON_FROZEN_MODULES"] = self.environment["PYTHON_FROZEN_MODULES"] = "off"
            timing = self._run(environment, limit_s, caught)
        self._write_plan()
        return timing

    def run(self, limit_s: float, caught: CaughtSignals) -> Timing:
        return self._run(self.environment, limit_s, caught)

    def use_attributes(
        self,
        attributes: Sequence[tuple[str, str]],
        report: Report,
        limit_s: float,
        caught: CaughtSignals,
    ) -> Timing:
        """Asks for each in a new process, as the target may never do so."""
        code = FIRST_USE.format(path=report.main.search_path, attributes=attributes)
        arguments = [report.python.path or self.arguments[0], "-c", code]
        settings = replace(self.settings, until_text=None, until_port=None)
        return time_run(
            arguments, self.environment, settings, self.home / "output", limit_s, caught
        )

    def _run(self, environment: dict[str, str], limit_s: float, caught: CaughtSignals) -> Timing:
        log = self.home / "output"
        return time_run(self.arguments, environment, self.settings, log, limit_s, caught)

    def _write_plan(self, *parts: str) -> None:
        plan = {
            "parts": [*parts, *(["edited"] if self.copies else [])],
            "copies": self.copies,
            "dropped_entries": self.change.dropped_entries,
            "skipped_hooks": self.change.skipped_hooks,
        }
        (self.home / "plan").write_bytes(marshal.dumps(plan, MARSHAL_VERSION))

    def requests(self) -> list[Request]:
        """The imports of the rehearsal's first Python process."""
        surveys = sorted(self.home.glob("*.survey"))
        text = surveys[0].read_bytes().decode("utf-8", "surrogateescape") if surveys else ""
        rows = (row.split("\x1f") for row in text.split("\x1e")[:-1])
        return [
            Request(owner, self._absolute(file), int(line), bool(in_body), module, tuple(names))
            for owner, file, line, in_body, module, *names in rows
        ]

    def _absolute(self, file: str) -> str:
        is_path = file and not file.startswith("<")
        return os.path.abspath(os.path.join(self.settings.folder or "", file)) if is_path else file

    def why_not_applied(self) -> str | None:
        """Without this, a change that never reached the target would be called useless."""
        change = self.change
        needs_plan = self.copies or change.dropped_entries or change.skipped_hooks
        if needs_plan and not any(self.home.glob("*.survey")):
            return "the target ignores PYTHONPATH or skips site, as under -I, -E or -S"
        for file, copy in self.copies.items():
            if not any(self.home.glob(f"{os.path.basename(copy)}.*used")):
                return f"{file} is neither imported in the usual way nor named in the command"
        if self.hides_files and not (self.home / "skipped").exists():
            return "this interpreter's .pth files could not be hidden"
        if change.compiled and not (self.home / "bytecode").exists():
            return "the target writes no bytecode even when allowed to, as under -B, -I or -E"
        return None
