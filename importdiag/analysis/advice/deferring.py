"""Whether an import can be put off, and how. One that is needed at once never can."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from importdiag.analysis.case import Case
from importdiag.analysis.lines.own_code import STATEMENT
from importdiag.analysis.lines.routes import Spot
from importdiag.model.imports import package_of
from importdiag.model.source_facts import AT_ONCE, Use

NEEDED_AS = {
    "base-class": "as a base class",
    "decorator": "as a decorator",
    "statement": "while it loads",
    "star": "with *",
}
# How far up the chain of importers one that can wait is looked for.
MOST_IMPORTERS_READ = 4


class Deferral(NamedTuple):
    advice: str
    # The same in a few words that follow "You can". None if the advice only says why not.
    in_brief: str | None = None
    # False if the import is needed by the way in which the code is built.
    is_possible: bool = True


def inside_functions(module: str) -> str:
    return f"If not every run needs {module}, import it inside the functions that use it."


def is_by_call(case: Case, spot: Spot) -> bool:
    """Whether a function that the line calls makes the import, rather than the line itself."""
    if spot.imported:
        return False
    facts = case.sources.line(*spot.place)
    return not (facts and facts.use)


def deferral(case: Case, spot: Spot, module: str) -> Deferral:
    """`spot` is the import statement that first asks for the module."""
    package, frame = package_of(module), spot.frame
    if package in case.routes.runners.values():
        return Deferral(f"{package} runs the program, so it cannot be put off.", is_possible=False)
    if frame.file == STATEMENT:
        return Deferral(f"The target itself asks for {module}.", is_possible=False)
    if not frame.is_body:
        already = (
            f"It is imported only when {frame.function}() is called, but this start calls that."
        )
        return Deferral(
            f"{already} Call it later, if it can wait.", f"call {frame.function}() later"
        )
    facts = case.sources.line(*spot.place)
    use = facts.use if facts else None
    if use and use.kind in AT_ONCE:
        return _needed(case, use, spot)
    if need := case.sources.need_of(module, _fellow_files(case, spot)):
        return _needed(case, need, None)
    return Deferral(
        " ".join(_how_to(case, spot, module, use)),
        f"put off the import at {case.place(*spot.place)}",
    )


def _how_to(case: Case, spot: Spot, module: str, use: Use | None) -> Iterator[str]:
    if use and use.kind == "export":
        yield (
            f"That file does not use {module} itself. Unless its side effects are needed, drop the "
            "import, or offer it from a module __getattr__."
        )
    else:
        yield inside_functions(module)
    if use and use.kind == "annotation":
        yield f"Quote its annotations, as on line {use.line}."
    if caller := case.routes.callers.get(module):
        yield f"This run calls it, at {case.place(caller.file, caller.line)}, so only others gain."
    elif importer := case.sources.importer_of(module, _later_dependencies(case, spot, module)):
        other = package_of(case.modules.of(importer))
        yield f"{other} imports it too, and would have to wait as well."


def _needed(case: Case, use: Use, spot: Spot | None) -> Deferral:
    reason = f"{case.place(use.file, use.line)} uses it at once, {NEEDED_AS[use.kind]}"
    if spot and (later := _importer_that_can_wait(case, spot)) and later.imported:
        return Deferral(
            f"{reason}. If not every run needs {later.imported.name}, put off that import, at "
            f"{case.place(*later.place)}.",
            f"put off the import at {case.place(*later.place)}",
        )
    if use.kind == "statement":
        return Deferral(f"{reason}. The import can wait only if that work does.")
    return Deferral(f"{reason}, so the import cannot be put off.", is_possible=False)


def _importer_that_can_wait(case: Case, spot: Spot) -> Spot | None:
    for leg in list(spot.leg.outwards())[1 : MOST_IMPORTERS_READ + 1]:
        importer = Spot(leg, 0)
        if not (leg.frames and importer.imported and _are_fellows(case, spot, importer.frame.file)):
            break
        facts = case.sources.line(*importer.place) if importer.frame.is_body else None
        if facts and facts.use and facts.use.kind not in AT_ONCE:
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


def _later_dependencies(case: Case, spot: Spot, module: str) -> Iterator[str]:
    """A module that is loaded already is imported without a trace, so their text has to tell."""
    ended = spot.leg.importing.end if spot.leg.importing else case.process.end
    for span in case.imports.spans:
        file = span.origin or ""
        if span.start > ended and file.endswith(".py") and not _are_fellows(case, spot, file):
            # A part of the module, or something that only such a part imports, would wait with it.
            packages = {package_of(each.name) for each in case.imports.chain(span)}
            if package_of(module) not in packages:
                yield file
