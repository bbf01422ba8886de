"""Decides which files are the user's own."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cache

from importdiag.analysis.module_names import ModuleNames, standard_module
from importdiag.model.imports import package_of
from importdiag.model.paths import (
    absolute_path,
    basename,
    below,
    below_site_packages,
    dirname,
    environment_of,
    is_absolute,
    is_console_script,
    is_installed,
    is_within,
)
from importdiag.model.recording import ImportSpan, ProcessRecording, Recording
from importdiag.model.report import Own
from importdiag.model.target import OwnName, code_in_command, module_in_command

STATEMENT = "<string>"
# How the modules begin that PyInstaller adds to a program.
FREEZERS_OWN = ("pyimod", "pyiboot", "pyi_")
# What is left of a folder of packages is its environment's prefix.
PACKAGES_UNDER_PREFIX = re.compile(r"[/\\](lib(64)?/python[^/]*|[Ll]ib)[/\\](site|dist)-packages$")
# A cache's folder, or a file that is named by a hash of what it was made from.
IN_A_CACHE = re.compile(
    r"[/\\](\.\w*cache|Caches|__pycache__|torchinductor_[^/\\]*)[/\\]"
    r"|[a-z\d]{32}\.py$"
)


class OwnCode:
    def __init__(
        self, recording: Recording, process: ProcessRecording, modules: ModuleNames
    ) -> None:
        self._process, self._modules = process, modules
        self._chosen = recording.own
        self._prefixes = {
            PACKAGES_UNDER_PREFIX.sub("", entry)
            for entry in process.search_path
            if is_installed(entry)
        }
        self._prefixes.add(environment_of(process.executable or ""))
        self.has, self.is_launcher = cache(self._has), cache(self._is_launcher)
        # The packages that `python -m` or a console script runs.
        self.launched = list(dict.fromkeys(map(package_of, self._modules_launched())))
        is_main = process is recording.processes[0]
        statement = recording.target.code if is_main else None
        if is_main and recording.target.command:
            statement = code_in_command(process.command)
        if recording.own:
            self.described = Own("chosen", [each.name for each in recording.own])
        elif any(map(self._is_in_a_project, set(self.files_run()))):
            self.described = Own("files")
        elif statement is not None:
            self.described = Own("statement")
        else:
            named = recording.target.modules if is_main else []
            self.described = Own(
                "packages", list(dict.fromkeys(map(package_of, named))) or self.launched
            )

    def _has(self, file: str) -> bool:
        match self.described.basis:
            case "chosen":
                return any(self.is_named_by(name, file) for name in self._chosen)
            case "files":
                return self._is_in_a_project(file)
            case "statement":
                return file == STATEMENT
        return package_of(self._modules.of(file)) in self.described.names

    def is_named_by(self, own: OwnName, file: str) -> bool:
        if file.startswith("<") and not standard_module(file):
            return False
        path = absolute_path(file, self._process.folder)
        # A project's folder often holds its environment.
        is_of_environment = is_installed(path) or self.is_launcher(path) or standard_module(path)
        is_script = file == self._process.script
        module = basename(file).removesuffix(".py") if is_script else self._modules.of(file)
        return f"{module}.".startswith(f"{own.name}.") or any(
            is_within(path, place)
            and (is_installed(place) or path == place or not is_of_environment)
            for place in own.paths
        )

    def _is_launcher(self, file: str) -> bool:
        """One of the environment's scripts. A project may have a `bin` folder too."""
        prefix = environment_of(absolute_path(file, self._process.folder))
        return is_console_script(file) and prefix in self._prefixes

    def _is_in_a_project(self, file: str) -> bool:
        is_source = file.endswith((".py", ".pyw")) or file == self._process.script
        if (library := self._process.late_python) and not is_absolute(
            name := below(file, dirname(library)) or file
        ):
            # In a frozen program nothing tells the user's packages from the others.
            return is_source and "/" not in name and not name.startswith(FREEZERS_OWN)
        path = absolute_path(file, self._process.folder)
        return is_source and not (
            is_installed(path)
            or standard_module(path)
            or self.is_launcher(path)
            or self._is_generated(path)
        )

    def _is_generated(self, path: str) -> bool:
        """A file in a cache, unless the program was started there."""
        if not (cache := IN_A_CACHE.search(path)):
            return False
        script = absolute_path(self._process.script or ".", self._process.folder)
        return not (script + "/").startswith(path[: cache.end()])

    def _programs_imports(self) -> Iterator[ImportSpan]:
        begun = self._process.main_start or 0
        spans = (span for span in self._process.spans if isinstance(span, ImportSpan))
        return (span for span in spans if span.start >= begun)

    def files_run(self) -> Iterator[str]:
        """A site hook is not the program. A script that a launcher runs is seen only in stacks."""
        yield self._process.script or ""
        for span in self._programs_imports():
            yield span.origin or ""
            yield from (frame.file for frame in span.asked_by if frame.is_body)
        begun = self._process.main_start or 0
        stacks = (sample.stack for sample in self._process.all_samples() if sample.time > begun)
        polls = (poll for poll in self._process.all_polls() if poll.time > begun)
        waits = (poll.blocked.stack for poll in polls if poll.blocked)
        frames = (frame for stack in (*stacks, *waits) for frame in stack.python)
        # A worker, or a fork that a thread made, has no module's body of the user's on its stack.
        # Nor has a running process that is waiting to exit.
        process = self._process
        is_called = process.was_forked or process.worker or process.is_seen_from_outside
        yield from {frame.file for frame in frames if frame.is_body or is_called}

    def _modules_launched(self) -> Iterator[str]:
        if module := module_in_command(self._process.command):
            yield module
        if installed := below_site_packages(self._process.script or ""):
            yield re.split(r"[/\\.]", installed)[0]
        for span in self._programs_imports():
            asker = span.asked_by[0].file if span.asked_by else ""
            if self.is_launcher(asker) and is_installed(span.origin or ""):
                yield span.name


def unmatched_own(recording: Recording) -> list[str]:
    """A message for each `--own` that names nothing which ran, in any process."""
    unmatched, known = list(recording.own), set[str]()
    for process in recording.processes if unmatched else ():
        code = OwnCode(recording, process, ModuleNames(process))
        spans = [span for span in process.spans if isinstance(span, ImportSpan) and span.origin]
        files = {*code.files_run(), *(span.origin or "" for span in spans)} - {"", "namespace"}
        unmatched = [own for own in unmatched if not any(code.is_named_by(own, f) for f in files)]
        known.update(span.name for span in spans)
    return [_no_match(own, sorted(known)) for own in unmatched]


def _no_match(own: OwnName, modules: Sequence[str]) -> str:
    import difflib

    # A distribution's name, such as PyYAML, is often typed for its package's.
    wanted = basename(own.name.rstrip("/\\")).lower().replace("-", "_")
    by_lower = {name.lower(): name for name in modules if name.count(".") <= wanted.count(".")}
    nearest = difflib.get_close_matches(wanted, by_lower, 1, cutoff=0)
    hint = f"; the nearest name is {by_lower[nearest[0]]}" if nearest else ""
    return f"--own {own.name} matches no package or folder that the target ran{hint}"
