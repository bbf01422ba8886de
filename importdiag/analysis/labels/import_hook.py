"""A third party's finder or loader, which works before or after each module's body."""

from __future__ import annotations

from collections.abc import Iterator

from importdiag.analysis.advice.fix_lines import fix_of
from importdiag.analysis.blame import claim, main_causes
from importdiag.analysis.case import Case, Claim, grouped
from importdiag.analysis.pooling import MOST_SUBJECTS
from importdiag.analysis.timeline.slices import MAJORITY, Slice, total_ms
from importdiag.analysis.tree.routes import Leg, Spot
from importdiag.model.imports import package_of
from importdiag.model.recording import FindSpan
from importdiag.model.units import counted, duration

MOST_NAMED = 3


def find(case: Case) -> Iterator[Claim]:
    hooked = [piece for piece in case.unclaimed if piece in case.hooked]
    for package, pieces in grouped(hooked, lambda piece: case.hooked[piece].package).items():
        if case.is_worth_showing(pieces):
            yield _describe(case, package, pieces)


def _describe(case: Case, package: str, pieces: list[Slice]) -> Claim:
    def module(piece: Slice) -> str | None:
        span = case.hooked[piece].module
        return span.name if span else None

    def in_the_hook(case: Case, leg: Leg) -> Spot | None:
        spots = (Spot(leg, depth) for depth in range(len(leg.frames)))
        return next((it for it in spots if case.routes.package_of(it.frame) == package), None)

    by_module = grouped(pieces, module)
    searches = (span for span in case.process.spans if isinstance(span, FindSpan))
    loaded = {
        span.name: span.loader for span in searches if package_of(span.loader or "") == package
    }
    count = len(loaded.keys() | by_module.keys())
    loader = next((f" ({name.rpartition('.')[2]})" for name in loaded.values() if name), "")
    named = [f"{name} {duration(total_ms(its))}" for name, its in by_module.items()][:MOST_NAMED]
    evidence = [f"Most of all: {', '.join(named)}."] if named else []
    if sum(map(total_ms, by_module.values())) < MAJORITY * total_ms(pieces):
        evidence.insert(0, "Mostly its loader was called directly, so the modules were not seen.")
    imports = counted(count, "import") if count else "the imports"
    result = claim(
        case,
        "import-hook",
        pieces,
        None,
        subject=package,
        count=count or None,
        title=f"{package}'s import hook{loader} slows {imports}",
        advice="Have it cover fewer modules or cache its work, or start it after the imports.",
        evidence=[*evidence, main_causes(pieces)],
    )
    result.finding.subjects = list(by_module)[:MOST_SUBJECTS]
    result.finding.spread_over = count if count > 1 else None
    # Someone else's hook is changed by its settings, and not at one of its lines.
    fix = fix_of(case, pieces, in_the_hook)
    return result._replace(fix=fix.spot if fix and case.own.has(fix.spot.frame.file) else None)
