"""A package whose time is spread over many quick modules. It is a kind of `python-hotspot`."""

from __future__ import annotations

from collections.abc import Iterator

from importdiag.analysis.advice.deferring import importer_to_try, put_off
from importdiag.analysis.blame import Site, claim, main_causes
from importdiag.analysis.case import Case, Claim, grouped
from importdiag.analysis.pooling import adds_up
from importdiag.analysis.timeline.slices import Slice, total_ms
from importdiag.analysis.tree.routes import Spot
from importdiag.model.imports import package_of
from importdiag.model.units import duration

FEWEST_MODULES, MOST_PARTS_READ = 10, 3


def find(case: Case) -> Iterator[Claim]:
    loading = case.with_cause("code", "bytecode", "find")
    in_python = (each for each in loading if each.side == "python")
    by_package = grouped(
        in_python, lambda each: package_of(each.owner.name) if each.owner else None
    )
    for package, slices in by_package.items():
        if not adds_up(case, "python-hotspot", total_ms(slices)):
            break
        count = len({each.owner for each in slices})
        if count >= FEWEST_MODULES:
            yield _describe(case, package, slices, count)


def _part_of(each: Slice) -> str | None:
    return ".".join(each.owner.name.split(".")[:2]) if each.owner else None


def _describe(case: Case, package: str, slices: list[Slice], count: int) -> Claim:
    by_part = grouped(slices, _part_of)
    parts = [f"{name} {duration(total_ms(its))}" for name, its in list(by_part.items())[:4]]
    outermost = next(span for span in case.imports.spans if package_of(span.name) == package)
    statements = (_statement_to_try(case, name) for name in list(by_part)[:MOST_PARTS_READ])
    statement = next(filter(None, statements), None)
    advice = (
        f"Try loading its parts on first use, if they have no side effects. Largest: {parts[0]}."
    )
    if statement:
        advice = put_off(case, statement)
    result = claim(
        case,
        "python-hotspot",
        slices,
        Site(outermost),
        subject=package,
        count=count,
        title=f"{package} loads {count:,} of its own modules",
        advice=advice,
        evidence=[", ".join(parts), main_causes(slices)],
    )
    result.finding.spread_over = count
    return result._replace(fix=statement, has_no_line=not statement)


def _statement_to_try(case: Case, part: str) -> Spot | None:
    """The one by which the package first imports that part of itself."""
    leg = next((case.routes.of_import(it) for it in case.imports.spans if it.name == part), None)
    # A private part is not for the package's users, so the package needs it for itself.
    if not (leg and leg.frames and "." in part) or "._" in part:
        return None
    spot = Spot(leg, 0)
    is_by_itself = case.routes.package_of(spot.frame) == package_of(part)
    return importer_to_try(case, spot, [leg]) if is_by_itself else None
