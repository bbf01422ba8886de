"""What a target does, in words that are the same on every run and in every checkout."""

from __future__ import annotations

import os
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple

from importdiag.analysis.gaps import IMPORTS
from importdiag.capture.host.distributions import local_sources
from importdiag.check.blind_spots import NO_HOOKS, gap_that_hides
from importdiag.check.exact_rules import findings_of_any_length
from importdiag.check.lock import SECTIONS, LockEntry, storable
from importdiag.check.problems import Explainer, programs_imports
from importdiag.check.result import Problem, RuleResult
from importdiag.diff.comparing import library_name
from importdiag.model.dataclass import dataclass
from importdiag.model.imports import chain_to, package_of
from importdiag.model.kinds import KINDS, kind_named
from importdiag.model.paths import (
    basename,
    below_site_packages,
    below_standard_library,
    is_python_program,
    is_standard,
    is_within,
    with_slashes,
)
from importdiag.model.report import Import, ImportStep, Process, Report
from importdiag.model.units import counted

UPDATE = "importdiag check --update"
# The kernel picks such a port anew for each run.
LOCAL_PORT = re.compile(r"^(127\.0\.0\.1|\[::1\]|localhost):(?:3[2-9]|[4-6]\d)\d{3}$")


@dataclass(frozen=True)
class Host:
    platform: str
    home: str
    temporary: str


class Footprint:
    def __init__(
        self,
        name: str,
        report: Report,
        explainer: Explainer,
        host: Host,
        mask: Callable[[str, str], str],
    ) -> None:
        """`mask` takes the secrets out of a section's item, as the lock is committed."""
        self._report, self._explainer, self._host, self._mask = report, explainer, host, mask
        # For each item of each section, the line that first caused it.
        self.items: dict[str, dict[str, Problem]] = {section: {} for section in SECTIONS}
        self.imported: set[str] = set()
        # After `pip install .`, own code is in site-packages.
        sources = local_sources({entry for it in report.processes for entry in it.search_path})
        self._own = {
            name
            for name, it in sources.items()
            if explainer.is_own(os.path.realpath(it)) and os.path.isdir(it)
        }
        for process in report.processes:
            self._add_packages(process)
            self._add_libraries(process)
        self._add_findings()
        # Why it may lack something, if it may.
        self.gap = gap_that_hides(report, *IMPORTS, *(it.name for it in KINDS if it.lock_section))
        early = (row for row in report.main.imports if row.at_start_up and not row.error)
        self.entry = LockEntry(
            storable(name),
            ".".join((report.python.version or "unknown").split(".")[:2]),
            host.platform,
            report.collectors.native_hooks,
            **{section: sorted(items) for section, items in self.items.items()},
            preloaded=sorted({package_of(row.name) for row in early if self._is_others(row)}),
        )

    def locked_in(self, entries: Sequence[LockEntry]) -> LockEntry | None:
        """Masked as this is, for what is secret here may not have been where it was written."""
        locked = copy(next((entry for entry in entries if entry.key == self.entry.key), None))
        for section in SECTIONS if locked else ():
            setattr(locked, section, [self._mask(section, it) for it in getattr(locked, section)])
        return locked

    def packages_beyond(self, entries: Sequence[LockEntry]) -> set[str]:
        locked = self.locked_in(entries)
        return {it.item for it in _additions(self.items, locked, ["packages"])} if locked else set()

    def _add(self, section: str, item: str, problem: Problem) -> None:
        self.items[section].setdefault(storable(self._mask(section, item)), problem)

    def _add_packages(self, process: Process) -> None:
        for name, index in programs_imports(process).items():
            package, row = package_of(name), process.imports[index]
            self.imported.add(package)
            # A plugin system may make up a new name for each run.
            if not row.by_hand and package not in self.items["packages"] and self._is_others(row):
                self._add(
                    "packages", package, self._explainer.of_import("", process.imports, index)
                )

    def _is_others(self, row: Import) -> bool:
        """Whether it is a third party's. The standard library and own code are no news."""
        if not os.path.isabs(row.origin or "") or _is_standard_import(row):
            return False
        return (
            not self._explainer.is_own(row.origin or "") and package_of(row.name) not in self._own
        )

    def _add_libraries(self, process: Process) -> None:
        first = programs_imports(process)
        for library in process.libraries:
            index = first.get(library.module or "")
            if index is None:
                is_interpreters = library.module not in (None, "__main__") or not library.file
            else:
                is_interpreters = _is_standard_import(process.imports[index])
            if not is_interpreters:
                problem = self._explainer.problem(
                    "",
                    "",
                    chain_to(process.imports, index),
                    ImportStep("", library.file, library.line),
                )
                problem.module = None if index is None else library.module
                self._add("libraries", library_name(library.path), problem)

    def _add_findings(self) -> None:
        for finding in findings_of_any_length(self._report):
            if section := kind_named(finding.kind).lock_section:
                for subject in [finding.subject or ""] if section == "walks" else finding.subjects:
                    item = self._portable(section, subject)
                    self._add(section, item, self._explainer.of_finding(finding))

    def _portable(self, section: str, subject: str) -> str:
        if section == "walks":
            return self._portable_path(subject)
        if section == "children":
            # Arguments hold temporary names, and sometimes secrets.
            interpreter = self._report.python.path or "python"
            first = "python" if subject.startswith(interpreter) else subject.partition(" ")[0]
            program = basename(first).removesuffix(".exe")
            return "python" if is_python_program(program) else program
        if subject.startswith("unix:"):
            return f"unix:{self._portable_path(subject[5:])}"
        host, colon, port = subject.partition(":")
        if host == self._report.host:
            return f"<this host>{colon}{port}"
        return LOCAL_PORT.sub(r"\1:*", subject)

    def _portable_path(self, path: str) -> str:
        for name, rest in (
            ("<site-packages>", below_site_packages(path)),
            ("<stdlib>", below_standard_library(path)),
        ):
            if rest is not None:
                return f"{name}/{with_slashes(rest)}".rstrip("/")
        if is_within(path, self._explainer.project):
            return with_slashes(os.path.relpath(path, self._explainer.project))
        if is_within(path, self._host.temporary):
            return "<temporary>"
        if is_within(path, self._host.home):
            return with_slashes(os.path.normpath(f"~/{os.path.relpath(path, self._host.home)}"))
        return path


def _is_standard_import(row: Import) -> bool:
    origin = row.origin or "built-in"
    if origin in ("built-in", "frozen"):
        return row.origin is not None or package_of(row.name) in sys.stdlib_module_names
    return is_standard(origin)


def check_lock(footprint: Footprint, entries: Sequence[LockEntry] | None) -> RuleResult:
    if entries is None:
        summary = f"the lock file is gone: restore it, run {UPDATE}, or set lock = false"
        return RuleResult("lock", "unchecked", summary)
    now, locked = footprint.entry, footprint.locked_in(entries)
    if locked is None:
        others = [_label(entry) for entry in entries if entry.budget == now.budget]
        reason = "the lock file lacks this budget"
        if others:
            reason = f"the lock is for {' and '.join(others)}, and this is {_label(now)}"
        return RuleResult("lock", "unchecked", f"{reason}: add it with {UPDATE}")

    is_alike = locked.native_hooks == now.native_hooks
    # What only the hooks see would look like an addition to a lock made without them.
    sections = list(SECTIONS) if locked.native_hooks or is_alike else ["packages"]
    added = list(_additions(footprint.items, locked, sections))
    if added:
        summary = f"{counted(len(added), 'addition')}; if intended, run {UPDATE}"
        return RuleResult("lock", "fail", summary, list(_by_line(added)))
    if footprint.gap:
        return RuleResult("lock", "unchecked", f"nothing new was seen, but {footprint.gap}")
    if locked.native_hooks and not is_alike:
        return RuleResult("lock", "unchecked", f"no new package, but {NO_HOOKS}")
    if not is_alike:
        summary = f"no new package, but the rest was locked without native hooks: run {UPDATE}"
        return RuleResult("lock", "unchecked", summary)
    harmless = {*now.preloaded, *footprint.imported, *sys.stdlib_module_names}
    gone = [
        item
        for section in SECTIONS
        for item in getattr(locked, section)
        if item not in footprint.items[section] and not (section == "packages" and item in harmless)
    ]
    more = ", …" if len(gone) > 5 else ""
    tighten = f"; {', '.join(gone[:5])}{more} no longer needed, so {UPDATE} can tighten it"
    seen = "nothing new" if now.native_hooks else "nothing new in what Python code does"
    return RuleResult("lock", "pass", seen + (tighten if gone else ""))


def _label(entry: LockEntry) -> str:
    return f"Python {entry.python} on {entry.platform}"


class _Addition(NamedTuple):
    section: str
    item: str
    problem: Problem


def _additions(
    items: Mapping[str, Mapping[str, Problem]], locked: LockEntry, sections: Sequence[str]
) -> Iterator[_Addition]:
    for section in sections:
        allowed = {*getattr(locked, section), *(locked.preloaded if section == "packages" else ())}
        for item, problem in items[section].items():
            if item not in allowed:
                yield _Addition(section, item, problem)


def _by_line(additions: Sequence[_Addition]) -> Iterator[Problem]:
    """One new dependency brings dozens of others, and one edit removes them all."""
    groups: dict[object, list[_Addition]] = defaultdict(list)
    for each in additions:
        groups[each.section, each.problem.file, each.problem.line].append(each)
    for group in groups.values():
        noun = SECTIONS[group[0].section][len(group) > 1]
        items = ", ".join(each.item for each in group)
        yield replace(group[0].problem, cause=f"new {noun}: {items}")
