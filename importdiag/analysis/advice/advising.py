"""Completes a finding: the line to change, whose the fix is, and what is left to the reader."""

from __future__ import annotations

from importdiag.analysis.advice.deferring import (
    deferral,
    importer_to_try,
    is_by_call,
    is_definition,
    put_off,
)
from importdiag.analysis.advice.exiting import handler_advice
from importdiag.analysis.advice.fix_lines import Fix, fix_of, fix_on
from importdiag.analysis.advice.known_packages import add_known_advice
from importdiag.analysis.advice.thread_waits import allow_for_threads
from importdiag.analysis.case import Case, Claim
from importdiag.analysis.following.roles import HELPER_KINDS, role_of
from importdiag.analysis.module_names import standard_module
from importdiag.analysis.own_code import STATEMENT
from importdiag.analysis.timeline.slices import MAJORITY, total_ms
from importdiag.analysis.tree.call_names import call_name, usual_spot
from importdiag.analysis.tree.own_lines import by_own_line, reported_path
from importdiag.analysis.tree.routes import Spot
from importdiag.model.imports import package_of
from importdiag.model.kinds import kind_named
from importdiag.model.recording import ImportSpan
from importdiag.model.report import Finding, FixIn
from importdiag.model.stack import Frame

# Naming an importer to try means parsing several files, so it is done only for work with this share
# of the run.
IMPORTER_NAMED_FROM = 0.1


def advise(case: Case, claim: Claim, is_shown: bool) -> None:
    """No source is read for a finding that is too small to be shown."""
    finding = claim.finding
    finding.at_exit = _is_mostly_at_exit(claim)
    is_in_code = kind_named(finding.kind).is_fixed_by == "code"
    is_in_a_handler = finding.at_exit and not any(piece.waiter for piece in claim.slices)
    if is_in_a_handler and is_in_code and not claim.knows_of_exit:
        finding.title = f"at exit, {finding.title}"
        finding.advice = handler_advice(case, claim.leg.frames if claim.leg else ())
    fix = _fix_for(case, claim)
    if fix and finding.at_exit and standard_module(fix.spot.frame.file):
        fix = None
    own = fix.spot.leg.own if fix else _usual_own_spot(case, claim)
    if own:
        finding.own_file, finding.own_line = reported_path(case, own.frame.file), own.frame.line
    if fix:
        _point_at(case, claim, fix, is_shown)
    elif own and claim.leg and own.leg.body != claim.leg.body:
        finding.way = [own.frame]
    allow_for_threads(case, claim)
    add_known_advice(case, claim, fix)

    file = claim.dependency or (fix.spot.frame.file if fix else finding.file or finding.library)
    finding.fix_in = (
        "environment" if finding.switches else finding.fix_in or _whose(case, finding, file)
    )
    if not is_shown or kind_named(finding.kind).scope == "stuck":
        return
    if finding.fix_in == "dependency":
        is_known = fix or claim.has_no_line or not finding.spread_over
        _hand_to_maintainers(case, claim, own, file if is_known else None)
    elif fix and fix.spots and finding.spread_over and finding.fix_in == "project":
        _offer_to_put_off_all(case, claim, fix.spot)


def _whose(case: Case, finding: Finding, file: str | None) -> FixIn | None:
    fixed_by = kind_named(finding.kind).is_fixed_by
    is_own = file is not None and case.own.has(file)
    if fixed_by == "environment":
        return "project" if is_own and finding.fix_line else "environment"
    if (
        file
        and not is_own
        and (case.own.is_launcher(file) or (finding.at_exit and standard_module(file)))
    ):
        # This code only waits, for something that was started out of sight.
        return None
    if file is None and fixed_by == "code":
        return None
    if file == STATEMENT and role_of(case.process).kind in HELPER_KINDS:
        # multiprocessing wrote this statement, and not the user.
        return None
    is_general = fixed_by == "tuning" and not (finding.fix_line or finding.library)
    return "project" if is_own or is_general or file in (None, STATEMENT) else "dependency"


def _offer_to_put_off_all(case: Case, claim: Claim, spot: Spot) -> None:
    """Work that is spread over many modules may still lie beneath one import."""

    def has_most(span: ImportSpan | None) -> bool:
        beneath = (it for it in claim.slices if span and span.start <= it.start < span.end)
        return total_ms(beneath) > MAJORITY * total_ms(claim.slices)

    if claim.finding.ms < IMPORTER_NAMED_FROM * case.wall_ms:
        return
    importers = (leg for leg in spot.leg.outwards() if has_most(leg.importing))
    if statement := importer_to_try(case, spot, importers):
        claim.finding.advice += f" {put_off(case, statement)}"


def _is_mostly_at_exit(claim: Claim) -> bool:
    at_exit = (piece for piece in claim.slices if piece.stage == "shutdown")
    return total_ms(at_exit) > MAJORITY * total_ms(claim.slices)


def _fix_for(case: Case, claim: Claim) -> Fix | None:
    if claim.finding.at_exit and (joining := _join_in_a_handler(case, claim)):
        return Fix(joining, {})
    if claim.fix:
        return Fix(claim.fix, {})
    fixed_by = kind_named(claim.finding.kind).is_fixed_by
    if claim.has_no_line or "environment" in (fixed_by, claim.finding.fix_in):
        return None
    if fixed_by == "code" and (fix := fix_of(case, claim.slices)):
        return fix
    leg = None if claim.finding.spread_over else claim.leg
    return fix_on(case, leg, claim.slices) if leg else None


def _join_in_a_handler(case: Case, claim: Claim) -> Spot | None:
    """It is the handler that is told to change, and not the thread that it waits for."""
    waiters = [piece.waiter for piece in claim.slices if piece.waiter and not piece.gil_holder]
    fix = fix_of(case, waiters)
    return fix.spot if fix and not standard_module(fix.spot.frame.file) else None


def _usual_own_spot(case: Case, claim: Claim) -> Spot | None:
    spots = next(iter(by_own_line(case, claim.slices)), {})
    return usual_spot(spots) if total_ms(spots) > MAJORITY * total_ms(claim.slices) else None


def _point_at(case: Case, claim: Claim, fix: Fix, is_shown: bool) -> None:
    finding, spot = claim.finding, fix.spot
    finding.fix_file, finding.fix_line = reported_path(case, spot.frame.file), spot.frame.line
    finding.call = call_name(case, spot, fix.spots or claim.slices, may_read_source=is_shown)
    finding.advice = fix.cheap_form or finding.advice
    own, body = spot.leg.own, spot.leg.body
    # A hook may call own code, which is then not on the way to it.
    is_on_the_way = own and not (own.leg is spot.leg and own.depth < spot.depth)
    frames: list[Frame | None] = [own.frame if own and is_on_the_way else None]
    is_in_a_hook = spot.leg.importing and not spot.is_above_the_import
    if body and not (is_in_a_hook or body.file.startswith("<") or case.own.is_launcher(body.file)):
        frames.insert(0 if own and own.leg is spot.leg else 1, body)
    places = {(frame.file, frame.line): frame for frame in (*frames, spot.frame) if frame}
    finding.way = list(places.values())


def _hand_to_maintainers(case: Case, claim: Claim, own: Spot | None, file: str | None) -> None:
    """`file` is None where several dependencies share the time."""
    finding, is_pythons = claim.finding, file and standard_module(file)
    if is_pythons:
        finding.distribution, finding.version = "Python", case.process.python_version
    elif file and (release := case.sources.release_of(file)):
        finding.distribution, finding.version = release
    elif file:
        finding.distribution = package_of(case.modules.of(file))
    name = " ".join(filter(None, [finding.distribution, finding.version])) or "several dependencies"
    is_the_readers_line = finding.fix_file and own and own.frame == finding.way[-1]
    options = [
        _left_to_the_reader(case, own) if own and not is_the_readers_line else None,
        "send its maintainers a bundle" if file and not is_pythons else None,
    ]
    left = ", or ".join(filter(None, options))
    sentences = [f"The fix is in {name}.", finding.advice]
    # Where the advice says why the line cannot change, that comes first.
    sentences = sentences[::-1] if claim.dependency else sentences
    finding.advice = " ".join([*sentences, *([f"You can {left}."] if left else [])])


def _left_to_the_reader(case: Case, own: Spot) -> str | None:
    place = case.place(*own.place)
    if own.frame in case.routes.runners or own.frame.file == STATEMENT:
        return None
    if not own.leg.importing or is_by_call(case, own):
        return None if is_definition(case, own) else f"make the call at {place} later"
    span = own.leg.importing
    module = span.name if standard_module(span.origin or "") else package_of(span.name)
    statement = deferral(case, own, module).statement
    if not statement:
        return None
    return f"try putting off the import at {case.place(*statement.place)} if it has no side effects"
