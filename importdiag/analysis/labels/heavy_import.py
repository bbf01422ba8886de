"""A dependency that is slow for no one reason, and the line that first pulls it in."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from importdiag.analysis.advice.deferring import (
    IF_SAFE,
    deferral,
    is_by_call,
    is_definition,
    on_first_use,
)
from importdiag.analysis.advice.fix_lines import asking_spot
from importdiag.analysis.advice.slow_calls import slow_call_in
from importdiag.analysis.blame import Site, claim, import_step, main_causes
from importdiag.analysis.case import Case, Claim, Wording, grouped, heaviest
from importdiag.analysis.dependencies import Unit, units_of_imports
from importdiag.analysis.pooling import MOST_SUBJECTS, worth_describing
from importdiag.analysis.timeline.slices import MAJORITY, Slice, total_ms
from importdiag.analysis.tree.call_names import call_name
from importdiag.analysis.tree.own_lines import count_modules, packages_beneath
from importdiag.analysis.tree.routes import Spot
from importdiag.model.imports import package_of
from importdiag.model.recording import ImportSpan
from importdiag.model.stack import Stack
from importdiag.model.units import counted, duration

NOTABLY_MORE = 1.25
MOST_IN_TITLE = 3


def find(case: Case) -> Iterator[Claim]:
    entry_of, unit_of = units_of_imports(case)

    def unit(piece: Slice) -> Unit | None:
        entry = entry_of.get(piece.owner) if piece.owner and piece.cause != "scheduler" else None
        return unit_of[entry] if entry else None

    everything = grouped(case.timeline, unit)
    unexplained = {
        each: pieces
        for each, pieces in grouped(case.unclaimed, unit).items()
        # Whatever the imports of one call spend their time on, that call is the thing to change.
        if each.call or not _is_explained(case, everything[each])
    }
    first_entries = {each: entry for entry, each in reversed(unit_of.items())}
    for each, pieces in worth_describing(case, "heavy-import", unexplained).items():
        first = first_entries[each]
        result = _describe(case, each, first, pieces, everything[each])
        costliest = heaviest(pieces, lambda piece: piece.owner and entry_of[piece.owner])
        if (
            not each.call
            and costliest
            and costliest.asked_by
            and costliest.asked_by != first.asked_by
        ):
            line = costliest.asked_by[0]
            result.finding.evidence.append(
                f"Its costliest part is {costliest.name}, from {line.file}:{line.line}."
            )
        # A part of the project that cannot wait is no dependency. It is left to the last rule.
        if not (result.dependency and case.own.has(result.dependency)):
            yield result


def _is_explained(case: Case, pieces: Sequence[Slice]) -> bool:
    """By one other finding. Collections land on any module, so they explain no package."""
    work = [piece for piece in pieces if piece.cause != "gc"]
    by_finding = grouped(work, case.claimed.get)
    return total_ms(next(iter(by_finding.values()), [])) > MAJORITY * total_ms(work)


def _describe(
    case: Case, unit: Unit, first: ImportSpan, pieces: list[Slice], everything: list[Slice]
) -> Claim:
    whole, site = total_ms(everything), Site(case.imports.parents[first], Stack(first.asked_by))
    attempts = {piece.owner for piece in everything if piece.owner}
    modules = count_modules(everything)
    # Putting the import off would save the part that other findings have too.
    in_all_ms = whole if whole > NOTABLY_MORE * total_ms(pieces) else None
    split = main_causes(everything)
    title, advice = wording(site.actor, unit.name, modules, in_all_ms)
    result = claim(
        case,
        "heavy-import",
        pieces,
        site,
        subject=unit.name,
        count=modules,
        title=title,
        advice=advice,
        evidence=[f"With what other findings cover, it takes {duration(whole)}: {split}."],
    )
    finding, leg = result.finding, case.routes.of_import(first)
    finding.import_chain.append(import_step(first))
    spot = asking_spot(case, leg)
    if not modules:
        finding.title = (
            f"{site.actor} looks in vain for {unit.name}, {counted(len(attempts), 'time')}"
        )
        finding.advice = "Python does not remember a failed import. Try once, and keep the answer."
    elif known := slow_call_in(case, leg):
        finding.advice, spot = known[0].advice, known[1]
    elif spot is None:
        finding.advice = "Python itself imports it, to run the program."
        return _as_the_dependencys(result, first)
    elif not case.is_worth_showing(pieces):
        finding.advice = (
            f"No one of these imports is slow. Try putting off the unused ones. {IF_SAFE}"
        )
    elif runner := case.routes.runner_in(leg):
        return _for_a_framework(case, result, runner, first)
    elif unit.call and (spot.imported or is_by_call(case, spot)):
        _for_a_call(case, result, spot, everything, _size(modules, in_all_ms))
    else:
        # An extension's imports are seen on the line that imports the extension.
        named = spot.imported.name if spot.imported else unit.name
        verdict = deferral(
            case, spot, unit.name if package_of(named) == package_of(unit.name) else named
        )
        finding.advice, spot = verdict.advice, verdict.statement or spot
        finding.cannot_wait = verdict.statement is None
        if verdict.is_essential:
            result = _as_the_dependencys(result, first)
    return result._replace(fix=spot)


def _as_the_dependencys(result: Claim, first: ImportSpan) -> Claim:
    result.finding.fix_in = "dependency"
    return result._replace(dependency=first.origin)


def _for_a_framework(case: Case, result: Claim, own: Spot, first: ImportSpan) -> Claim:
    finding, framework = result.finding, case.routes.runners[own.frame]
    size = _size(finding.count or 0, None)
    finding.title = f"{framework} imports {finding.subject} to run the program {size}"
    if package_of(first.name) == framework:
        finding.advice = f"{framework} needs these parts of itself to run the program."
        finding.cannot_wait = True
        return _as_the_dependencys(result, first)._replace(fix=own)
    finding.advice = "If the project's configuration asks for it, see whether every run has to."
    finding.fix_in = "project"
    return result._replace(fix=own)


def _for_a_call(case: Case, result: Claim, spot: Spot, pieces: Sequence[Slice], size: str) -> None:
    finding, packages = result.finding, packages_beneath(case, spot, pieces)
    names = [each.name for each in packages] or [finding.subject or ""]
    more = f" and {len(names) - MOST_IN_TITLE} more" if names[MOST_IN_TITLE:] else ""
    caller = "one line" if spot.imported else call_name(case, spot) or "one call"
    finding.title = f"{caller} imports {', '.join(names[:MOST_IN_TITLE])}{more} {size}"
    finding.subject, finding.subjects = names[0], names[:MOST_SUBJECTS]
    finding.evidence.append(", ".join(f"{each.name} {duration(each.ms)}" for each in packages[:8]))
    finding.advice = "Make that call later, or look for an option that narrows what it loads."
    if spot.imported:
        finding.advice = f"Try importing each of them when it is first needed. {IF_SAFE}"
    elif is_definition(case, spot):
        finding.advice = "They come with that definition, and can wait only if its module does."
        finding.cannot_wait = True


def _size(modules: int, in_all_ms: float | None) -> str:
    in_all = "" if in_all_ms is None else f", {duration(in_all_ms)} in all"
    return f"({counted(modules, 'module')}{in_all})"


def wording(actor: str, package: str, modules: int, in_all_ms: float | None = None) -> Wording:
    return Wording(f"{actor} imports {package} {_size(modules, in_all_ms)}", on_first_use(package))
