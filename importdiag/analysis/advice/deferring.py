"""Whether an import can be put off, and how. One that is needed at once never can."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from importdiag.analysis.case import Case
from importdiag.analysis.lines.own_code import STATEMENT
from importdiag.analysis.lines.routes import Leg, Spot
from importdiag.model.imports import package_of
from importdiag.model.source_facts import AT_ONCE, Use

NEEDED_AS = {
    "base-class": "as a base class",
    "decorator": "as a decorator",
    "statement": "while it loads",
    "star": "with *",
}
# How far up the chain of importers one that can wait is looked for.
MOST_IMPORTERS_READ = 6


class Deferral(NamedTuple):
    advice: str
    # The import statement that can be put off, if there is one.
    statement: Spot | None = None
    # True if the way in which the code is built needs the import, and not just one of its lines.
    is_essential: bool = False


def inside_functions(module: str) -> str:
    return f"If not every run needs {module}, import it inside the functions that use it."


def is_by_call(case: Case, spot: Spot) -> bool:
    """Whether a function that the line calls makes the import, rather than the line itself."""
    if spot.imported:
        return False
    facts = case.sources.line(*spot.place)
    return not (facts and facts.uses)


def is_definition(case: Case, spot: Spot) -> bool:
    facts = case.sources.line(*spot.place)
    return facts is not None and facts.is_definition


def deferral(case: Case, spot: Spot, module: str) -> Deferral:
    """`spot` is the import statement that first brings the module in."""
    package, frame = package_of(module), spot.frame
    if package in case.routes.runners.values():
        return Deferral(f"{package} runs the program, so it cannot be put off.", is_essential=True)
    if frame.file == STATEMENT:
        return Deferral(f"The target itself asks for {module}.", is_essential=True)
    if not frame.is_body:
        already = f"It is imported on use already, in {frame.function}()."
        return Deferral(f"{already} Skip that call, if this run can.")
    facts = case.sources.line(*spot.place)
    use = facts.use_of(module) if facts else None
    if use and use.kind in AT_ONCE:
        return _needed(case, use, spot, spot.leg.outer)
    if need := case.sources.need_of(module, frame.file, _fellow_files(case, spot)):
        needing = (span for span in case.imports.spans if span.origin == need.file)
        return _needed(case, need, spot, next(map(case.routes.of_import, needing), None))
    if facts and use is None:
        return Deferral("That line imports it as it runs. It cannot wait, unless that line does.")
    passer = case.modules.of(frame.file)
    if (
        use
        and use.kind == "export"
        and (taker := case.sources.need_of(passer, frame.file, _files_outside(case, spot)))
    ):
        return Deferral(
            f"{passer} only passes it on, and {case.place(taker.file, taker.line)} uses {passer} "
            f"at once. The import can wait only if that line needs nothing of {module}."
        )
    if use is None:
        return Deferral("Whether this import can wait is not known, as its source was not read.")
    return Deferral(" ".join(_how_to(case, spot, module, use)), spot)


def _how_to(case: Case, spot: Spot, module: str, use: Use) -> Iterator[str]:
    if use.kind == "export":
        yield (
            f"That file does not use {module} itself. Unless its side effects are needed, drop the "
            "import, or offer it from a module __getattr__."
        )
    else:
        yield inside_functions(module)
    if use.kind == "annotation":
        yield f"Quote its annotations, as on line {use.line}."
    if caller := case.routes.callers.get(module):
        place = case.place(caller.file, caller.line)
        yield f"This run would gain nothing, as {place} calls it."
    elif importer := case.sources.importer_of(
        module, spot.frame.file, _later_dependencies(case, spot, module)
    ):
        other = package_of(case.modules.of(importer))
        yield f"{other} imports it too, and would have to wait as well."


def _needed(case: Case, use: Use, spot: Spot, importer: Leg | None) -> Deferral:
    """`importer` is the leg that imported the file which needs it."""
    reason = f"{case.place(use.file, use.line)} uses it at once, {NEEDED_AS[use.kind]}"
    later = importer_that_can_wait(case, spot, importer.outwards() if importer else ())
    if use.kind == "statement":
        or_else = f", or the import at {case.place(*later.place)}" if later else ""
        return Deferral(f"{reason}. It cannot wait, unless that work does{or_else}.")
    if later:
        return Deferral(f"{reason}. {put_off(case, later)}", later)
    return Deferral(f"{reason}, so the import cannot be put off.", is_essential=True)


def put_off(case: Case, statement: Spot) -> str:
    module = statement.imported.name if statement.imported else "it"
    return f"If not every run needs {module}, put off its import at {case.place(*statement.place)}."


def importer_that_can_wait(case: Case, spot: Spot, importers: Iterable[Leg]) -> Spot | None:
    """The first of these that is a statement which its own file does not need at once."""
    # This parses several files, which is worth it only where the reader can change them.
    for leg in islice(importers, MOST_IMPORTERS_READ if case.own.has(spot.frame.file) else 0):
        importer = Spot(leg, 0)
        if not (leg.frames and importer.imported and _are_fellows(case, spot, importer.frame.file)):
            break
        facts = case.sources.line(*importer.place) if importer.frame.is_body else None
        module = importer.imported.name
        use = facts.use_of(module) if facts else None
        # Other modules may take a re-exported name at once. Only the top-level package's is meant
        # for its users alone, and a private module is there for its side effects.
        is_offered = (
            case.modules.of(importer.frame.file) == package_of(module) and "._" not in module
        )
        can_wait = use and use.kind not in AT_ONCE and (use.kind != "export" or is_offered)
        if can_wait and not case.sources.need_of(
            module, importer.frame.file, _files_outside(case, importer)
        ):
            return importer
    return None


def _are_fellows(case: Case, spot: Spot, file: str) -> bool:
    """Whether whoever can change that line can change this file."""
    if case.own.has(spot.frame.file):
        return case.own.has(file)
    return package_of(case.modules.of(file)) == case.routes.package_of(spot.frame)


def _fellow_files(case: Case, spot: Spot) -> Iterator[str]:
    files = [case.process.script, *(span.origin for span in case.imports.spans)]
    return (
        file for file in files if file and file.endswith(".py") and _are_fellows(case, spot, file)
    )


def _files_outside(case: Case, statement: Spot) -> Iterator[str]:
    """What the statement brings in would wait with it."""
    span = statement.leg.importing
    inside = {it.origin for it in case.imports.spans if span and span.start <= it.start < span.end}
    return (file for file in _fellow_files(case, statement) if file not in inside)


def _later_dependencies(case: Case, spot: Spot, module: str) -> Iterator[str]:
    """A module that is loaded already is imported without a trace, so their text has to tell."""
    ended = spot.leg.importing.end if spot.leg.importing else case.process.end
    for span in case.imports.spans:
        file = span.origin or ""
        if span.start >= ended and file.endswith(".py") and not _are_fellows(case, spot, file):
            # A part of the module, or something that only such a part imports, would wait with it.
            packages = {package_of(each.name) for each in case.imports.chain(span)}
            if package_of(module) not in packages:
                yield file
