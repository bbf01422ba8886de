"""Completes a finding: the line to change, whose the fix is, and what is left to the reader."""

from __future__ import annotations

from importdiag.analysis.advice.deferring import deferral, is_by_call
from importdiag.analysis.advice.exiting import handler_advice
from importdiag.analysis.advice.fix_lines import Fix, asking_spot, fix_of
from importdiag.analysis.advice.known_packages import add_known_advice
from importdiag.analysis.case import Case, Claim, grouped
from importdiag.analysis.ledger.timeline import MAJORITY, total_ms
from importdiag.analysis.lines.call_names import call_name, usual_spot
from importdiag.analysis.lines.own_code import STATEMENT
from importdiag.analysis.lines.own_lines import reported_path
from importdiag.analysis.lines.routes import Spot
from importdiag.analysis.module_names import standard_module
from importdiag.model.imports import package_of
from importdiag.model.kinds import kind_named
from importdiag.model.report import Finding
from importdiag.model.stack import Frame, body_of


def advise(case: Case, claim: Claim, is_shown: bool) -> None:
    """No source is read for a finding that is too small to be shown."""
    finding = claim.finding
    finding.at_exit = _is_mostly_at_exit(claim)
    if (
        finding.at_exit
        and kind_named(finding.kind).is_fixed_by == "code"
        and not claim.knows_of_exit
    ):
        finding.title = f"at exit, {finding.title}"
        finding.advice = handler_advice(case, claim.leg.frames if claim.leg else ())
    fix = _fix_for(case, claim)
    own = fix.spot.leg.own if fix else _usual_own_spot(case, claim)
    if own:
        finding.own_file, finding.own_line = reported_path(case, own.frame.file), own.frame.line
    if fix:
        _point_at(case, finding, fix, is_shown)
    add_known_advice(case, claim, fix)

    fixed_by = kind_named(finding.kind).is_fixed_by
    file = fix.spot.frame.file if fix else finding.file or finding.library
    if finding.switches or (fixed_by == "environment" and not (fix and case.own.has(file))):
        finding.fix_in = finding.fix_in or "environment"
    elif (
        file is None
        or case.own.has(file)
        or (fixed_by == "tuning" and not fix and not finding.library)
    ):
        finding.fix_in = finding.fix_in or "project"
    finding.fix_in = finding.fix_in or "dependency"
    if finding.fix_in == "dependency" and is_shown and finding.kind != "hang":
        _hand_to_maintainers(case, claim, own, claim.dependency or file or "")


def _is_mostly_at_exit(claim: Claim) -> bool:
    at_exit = (piece for piece in claim.slices if piece.stage == "shutdown")
    return total_ms(at_exit) > MAJORITY * total_ms(claim.slices)


def _fix_for(case: Case, claim: Claim) -> Fix | None:
    if claim.fix:
        return Fix(claim.fix, {})
    fixed_by = kind_named(claim.finding.kind).is_fixed_by
    if fixed_by == "environment" or claim.finding.fix_in == "environment":
        return None
    if fixed_by == "code" and (fix := fix_of(case, claim.slices)):
        return fix
    spot = asking_spot(case, claim.leg) if claim.leg and not claim.finding.spread_over else None
    return Fix(spot, {}) if spot else None


def _usual_own_spot(case: Case, claim: Claim) -> Spot | None:
    legs = ((piece, case.routes.of(piece)) for piece in claim.slices)
    spots = {piece: leg.own for piece, leg in legs if leg and leg.own}
    pieces = next(iter(grouped(spots, lambda piece: spots[piece].place).values()), [])
    is_most = total_ms(pieces) > MAJORITY * total_ms(claim.slices)
    return usual_spot({piece: spots[piece] for piece in pieces}) if is_most else None


def _point_at(case: Case, finding: Finding, fix: Fix, is_shown: bool) -> None:
    spot = fix.spot
    finding.fix_file, finding.fix_line = reported_path(case, spot.frame.file), spot.frame.line
    finding.call = call_name(case, spot, may_read_source=is_shown)
    finding.advice = fix.cheap_form or finding.advice
    own, body = spot.leg.own, body_of(spot.leg.frames)
    frames: list[Frame | None] = [own.frame if own else None]
    if body and not (body.file.startswith("<") or case.own.is_launcher(body.file)):
        frames.insert(0 if own and own.leg is spot.leg else 1, body)
    places = {(frame.file, frame.line): frame for frame in (*frames, spot.frame) if frame}
    finding.way = list(places.values())


def _hand_to_maintainers(case: Case, claim: Claim, own: Spot | None, file: str) -> None:
    finding = claim.finding
    if standard_module(file):
        finding.distribution, finding.version = "Python", case.process.python_version
    elif release := case.sources.release_of(file):
        finding.distribution, finding.version = release
    else:
        finding.distribution = package_of(case.modules.of(file))
    name = " ".join(filter(None, [finding.distribution, finding.version]))
    left = _left_to_the_reader(case, own) if own and not claim.dependency else None
    bundle = "send its maintainers a bundle."
    finding.advice = " ".join(
        [
            f"The fix is in {name}.",
            finding.advice,
            f"You can {left}, or {bundle}" if left else f"You can {bundle}",
        ]
    )


def _left_to_the_reader(case: Case, own: Spot) -> str | None:
    place = case.place(*own.place)
    if own.frame in case.routes.runners or own.frame.file == STATEMENT:
        return None
    if not own.leg.importing or is_by_call(case, own):
        return f"make the call at {place} later"
    span = own.leg.importing
    module = span.name if standard_module(span.origin or "") else package_of(span.name)
    return deferral(case, own, module).in_brief
