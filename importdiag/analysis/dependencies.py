"""Sorts imports into units that one change could put off: a package, or all that one call loads."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

from importdiag.analysis.advice.fix_lines import asking_spot
from importdiag.analysis.case import Case
from importdiag.analysis.module_names import standard_module
from importdiag.analysis.own_code import STATEMENT
from importdiag.analysis.tree.routes import Spot
from importdiag.model.imports import package_of
from importdiag.model.kinds import is_worth_showing
from importdiag.model.paths import is_installed
from importdiag.model.recording import MILLISECOND, ImportSpan

Place = tuple[str, int]


class Unit(NamedTuple):
    name: str
    # The line whose call sets these imports off.
    call: Place | None = None


def units_of_imports(
    case: Case,
) -> tuple[dict[ImportSpan, ImportSpan | None], dict[ImportSpan, Unit]]:
    """For each import, the one by which its unit was entered; and each such entry's unit."""
    spans = _programs_imports(case)
    targets = {package_of(span.name) for span in spans if _is_the_target(case, span)}
    namespaces = {span.name for span in spans if span.origin == "namespace"}
    calls = _calls_that_import(case, spans)
    entries: dict[ImportSpan, ImportSpan | None] = {}
    units: dict[ImportSpan, Unit] = {}
    named: dict[Place, str] = {}
    for span in spans:
        parent = case.imports.parents[span]
        inherited = entries.get(parent) if parent else None
        if span in calls and not (inherited and units[inherited].call):
            entry: ImportSpan | None = span
        else:
            entry = _entry(case, span, inherited, is_target=package_of(span.name) in targets)
        entries[span] = entry
        if entry is span:
            name, call = _dependency_name(span, namespaces), calls.get(span)
            units[span] = Unit(named.setdefault(call, name), call) if call else Unit(name)
    return entries, units


def _programs_imports(case: Case) -> list[ImportSpan]:
    """After an exec, the interpreter starts up a second time."""
    begun = case.process.main_start or 0
    again = [span for span in case.process.spans if span.kind == "start-up"]
    return [
        span
        for span in case.imports.spans
        if span.start >= begun and not any(it.start <= span.start < it.end for it in again)
    ]


def _entry(
    case: Case, span: ImportSpan, inherited: ImportSpan | None, is_target: bool
) -> ImportSpan | None:
    leg = case.routes.of_import(span)
    own = leg.own_here if leg.importing is span else None
    if not case.own.has(span.origin or ""):
        # The line that matters is the innermost own one that pulls a dependency in.
        return inherited if is_target else span if own else inherited or span
    if inherited and case.own.has(inherited.origin or ""):
        return inherited
    # Another top-level module of the project can be put off as a dependency can.
    is_apart = own and own.imported and case.routes.package_of(own.frame) != package_of(span.name)
    return span if is_apart and not is_target else None


def _calls_that_import(case: Case, spans: list[ImportSpan]) -> dict[ImportSpan, Place]:
    """Those made by a call into another package, or by a loop over plugins, with their lines."""
    by_line: dict[Place, dict[ImportSpan, Spot]] = defaultdict(dict)
    for span in spans:
        leg = case.routes.of_import(span)
        is_run_by_framework = case.routes.runner_in(leg)
        spot = asking_spot(case, leg) if leg.importing is span and not is_run_by_framework else None
        if spot and not standard_module(spot.frame.file):
            by_line[spot.place][span] = spot
    calls = {}
    for place, spots in by_line.items():
        # Telling a loop from a statement means parsing the file, so quick lines are passed over.
        if not _is_worth_showing(case, spots):
            continue
        direct = {package_of(span.name) for span, spot in spots.items() if spot.imported}
        facts = case.sources.line(*place) if len(direct) > 1 else None
        is_loop = facts is not None and not facts.uses
        chosen = [span for span, spot in spots.items() if is_loop or not spot.imported]
        if _is_worth_showing(case, chosen):
            calls.update(dict.fromkeys(chosen, place))
    return calls


def _is_worth_showing(case: Case, spans: Iterable[ImportSpan]) -> bool:
    ms = sum(span.end - span.start for span in spans) / MILLISECOND
    return is_worth_showing(ms, case.wall_ms)


def _dependency_name(entry: ImportSpan, namespaces: set[str]) -> str:
    """A namespace such as google, or a package of the standard library, holds unrelated things."""
    if standard_module(entry.origin or ""):
        return entry.name
    packages = accumulate(entry.name.split("."), "{}.{}".format)
    return next((package for package in packages if package not in namespaces), entry.name)


def _is_the_target(case: Case, span: ImportSpan) -> bool:
    """What a statement, `python -m` or a console script names; not what a script imports."""
    if case.imports.parents[span] is not None:
        return False
    file = span.asked_by[0].file if span.asked_by else STATEMENT
    is_launcher = case.own.is_launcher(file) or standard_module(file) == "runpy"
    # As a server loads the application that its command line names.
    is_local = span.origin and not (is_installed(span.origin) or standard_module(span.origin))
    is_application = bool(is_local) and is_installed(file)
    return is_application or file == STATEMENT or is_launcher
