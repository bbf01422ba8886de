"""A library's ELF constructors, or an extension module's init function."""

from __future__ import annotations

from collections.abc import Iterator

from importdiag.analysis.advice.deferring import deferral
from importdiag.analysis.advice.fix_lines import fix_of
from importdiag.analysis.blame import Site, claim, native_path, site_of
from importdiag.analysis.case import Case, Claim, grouped, heaviest
from importdiag.analysis.libraries import library_of, slowest_constructors
from importdiag.analysis.pooling import worth_describing
from importdiag.analysis.timeline.slices import MAJORITY, Slice, total_ms
from importdiag.analysis.tree.routes import Spot
from importdiag.model.paths import basename, normalised
from importdiag.model.recording import ImportSpan
from importdiag.model.stack import Stack
from importdiag.model.units import counted, duration


def find(case: Case) -> Iterator[Claim]:
    def initialised(each: Slice) -> str | None:
        return library_of(each) if each.phase_kind not in ("search", "map", "relocate") else None

    work = [each for each in case.with_cause("constructor", "filesystem") if each.side == "native"]
    by_library = grouped(work, initialised)
    for path, slices in worth_describing(case, "native-constructor", by_library).items():
        is_elf = heaviest(slices, lambda each: each.phase_kind) == "constructors"
        result = (_elf_constructors if is_elf else _extension_init)(case, path, slices)
        result.finding.library = result.finding.subject = path
        fix = fix_of(case, slices)
        if fix and fix.spot.imported:
            result = _by_an_import(case, result, fix.spot, fix.spot.imported)
        yield result


def _by_an_import(case: Case, result: Claim, spot: Spot, span: ImportSpan) -> Claim:
    advice = "The library could do this work on first use, or be built with less in it."
    can_change_it = case.own.has(spot.frame.file) and case.is_worth_showing(result.slices)
    verdict = deferral(case, spot, span.name) if can_change_it else None
    if verdict and verdict.statement:
        result.finding.advice = f"{verdict.advice} {advice}"
        return result._replace(fix=verdict.statement)
    result.finding.advice = advice
    return result._replace(dependency=span.origin)


def _elf_constructors(case: Case, path: str, slices: list[Slice]) -> Claim:
    library = next(each for each in case.process.libraries if normalised(each.path) == path)
    slowest = slowest_constructors(library, case.recording.machine)
    name, count = basename(path), library.constructor_count
    is_one = bool(slowest) and slowest[0].ms > MAJORITY * total_ms(slices)
    # They are counted when the last has returned.
    several = counted(count, "constructor") if count else "its constructors"
    owner = case.imports.running_at(library.thread, library.start)
    result = claim(
        case,
        "native-constructor",
        slices,
        Site(owner, Stack(library.loaded_by.python)),
        count=count or None,
        title=f"{name} runs {f'the constructor {slowest[0].symbol}' if is_one else several}",
        advice="Load the library only when it is needed, or use a build with less in it.",
        evidence=[f"{duration(each.ms)}: {each.symbol}" for each in slowest[:5]],
    )
    result.finding.symbol = slowest[0].symbol if slowest else None
    result.finding.native_path = native_path(case, site_of(slices).stack)
    result.finding.call_path += result.finding.native_path
    return result


def _extension_init(case: Case, path: str, slices: list[Slice]) -> Claim:
    owner = heaviest(slices, lambda each: each.owner)
    stack = site_of(slices).stack
    site = Site(owner, Stack(stack.python or (owner.asked_by if owner else ()), stack.native))
    what = "initialises" if case.process.has_hooks else "loads and initialises"
    # Without the hooks, this is also a library that ctypes loads.
    is_imported = owner and normalised(owner.origin or path) == path
    name = f"the extension {owner.name}" if owner and is_imported else basename(path)
    result = claim(
        case,
        "native-constructor",
        slices,
        site,
        title=f"{name} {what}",
        advice="Its authors could move the work to first use.",
    )
    own = [address for address in stack.foreign if normalised(address.library) == path]
    result.finding.symbol = case.recording.machine.symbol(own[0]) if own else None
    return result
