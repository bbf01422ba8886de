"""What the source says of putting an import off.

It can show that an import is needed at once. It cannot show that one can wait, as importing may
have effects: `whatif` observes those, so here an import is only ever named as the one to try.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from importdiag.analysis.case import Case
from importdiag.analysis.own_code import STATEMENT
from importdiag.analysis.tree.routes import Leg, Spot
from importdiag.model.imports import package_of
from importdiag.model.source_facts import Use

NEEDED_AS = {
    "base-class": "as a base class",
    "decorator": "as a decorator",
    "statement": "while it loads",
    "star": "with *",
}
IF_SAFE = "That is safe only if the import has no side effects, which whatif checks."
# How far up the chain of importers one to try is looked for.
MOST_IMPORTERS_READ = 6


class Deferral(NamedTuple):
    advice: str
    # The import statement to try putting off, if there is one.
    statement: Spot | None = None
    # True if the way in which the code is built needs the import, and not just one of its lines.
    is_essential: bool = False


def on_first_use(module: str, place: str | None = None) -> str:
    return f"Try importing {module}{f' ({place})' if place else ''} on first use. {IF_SAFE}"


def put_off(case: Case, statement: Spot) -> str:
    module = statement.imported.name if statement.imported else "it"
    return on_first_use(module, case.place(*statement.place))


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
    if facts is None:
        return Deferral("Its source was not read. Whether the import can wait, whatif can tell.")
    if not (use := facts.use_of(module)):
        return Deferral("That line imports it as it runs. It cannot wait, unless that line does.")
    if use.kind in NEEDED_AS:
        return _needed(case, use, spot)
    advice = on_first_use(module)
    if caller := case.routes.callers.get(module):
        advice += (
            f" This run would gain nothing, as {case.place(caller.file, caller.line)} calls it."
        )
    return Deferral(advice, spot)


def _needed(case: Case, use: Use, spot: Spot) -> Deferral:
    reason = f"{case.place(use.file, use.line)} uses it at once, {NEEDED_AS[use.kind]}"
    if use.kind == "statement":
        return Deferral(f"{reason}. It cannot wait, unless that work does.")
    if later := importer_to_try(case, spot, spot.leg.outer.outwards() if spot.leg.outer else ()):
        return Deferral(f"{reason}. {put_off(case, later)}", later)
    return Deferral(f"{reason}, so the import cannot be put off.", is_essential=True)


def importer_to_try(case: Case, spot: Spot, importers: Iterable[Leg]) -> Spot | None:
    """The first of these that is an own import statement which its file does not use at once."""
    # This parses several files, which is worth it only where the reader can change them.
    for leg in islice(importers, MOST_IMPORTERS_READ if case.own.has(spot.frame.file) else 0):
        importer = Spot(leg, 0)
        if not (leg.frames and importer.imported and case.own.has(importer.frame.file)):
            break
        is_in_a_body = importer.frame.is_body and importer.frame.file != STATEMENT
        facts = case.sources.line(*importer.place) if is_in_a_body else None
        use = facts.use_of(importer.imported.name) if facts else None
        if use and use.kind not in NEEDED_AS:
            return importer
    return None
