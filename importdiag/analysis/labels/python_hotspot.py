"""Python CPU time, folded by the package that burned it rather than by line."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from importdiag.analysis.advice.fix_lines import asking_spot, fix_of, party_of
from importdiag.analysis.advice.repetition import repetition_advice
from importdiag.analysis.advice.slow_calls import slow_call_in
from importdiag.analysis.blame import claim, site_of
from importdiag.analysis.case import Case, Claim, grouped, heaviest
from importdiag.analysis.file_work import file_work
from importdiag.analysis.module_names import standard_module
from importdiag.analysis.timeline.slices import MAJORITY, Slice, total_ms
from importdiag.analysis.tree.call_names import call_name
from importdiag.model.imports import package_of
from importdiag.model.recording import ImportSpan
from importdiag.model.stack import Frame, Stack
from importdiag.model.units import share

# By the standard library's module that the time went in.
ADVICE_BY_BURNER = {
    "re": "Compile the patterns on first use.",
    "dataclasses": "Each class compiles its methods. Define rarely used ones on first use.",
}


def find(case: Case) -> Iterator[Claim]:
    in_python = (each for each in case.with_cause("code", "filesystem") if each.side == "python")
    work = [each for each in in_python if each.state == "running"]

    @cache
    def burner_of(stack: Stack, owner: ImportSpan | None) -> str:
        return _burner(case, stack, owner)

    def burner(piece: Slice) -> str:
        return burner_of(piece.stack, piece.stack_owner)

    @cache
    def request_of(stack: Stack, owner: ImportSpan | None) -> tuple[str | None, str]:
        return _request(case, stack, owner) or ("", burner_of(stack, owner))

    # What one party asks of one library has one fix. What is left may still add up by its burner.
    small: list[Slice] = []
    for pieces in grouped(work, lambda piece: request_of(piece.stack, piece.stack_owner)).values():
        if case.is_worth_showing(pieces):
            yield _describe(case, heaviest(pieces, burner) or "", pieces)
        else:
            small += pieces
    for subject, pieces in grouped(small, burner).items():
        if case.is_worth_showing(pieces):
            yield _describe(case, subject, pieces)


def _request(case: Case, stack: Stack, owner: ImportSpan | None) -> tuple[str | None, str] | None:
    """Who asked for the work, and of which library. None if the asker did it all itself."""
    if not (stack.python and (leg := case.routes.of_frames(owner, stack.python))):
        return None
    known = slow_call_in(case, leg)
    spot = known[1] if known else asking_spot(case, leg)
    if spot is None or not (known or spot.callee):
        return None
    asker = party_of(case, spot)
    if known:
        return asker, known[0].name
    called = (frame for frame in reversed(leg.frames[: spot.depth]) if not _is_generated(frame))
    return next(((asker, case.routes.package_of(frame)) for frame in called), None)


def _is_generated(frame: Frame) -> bool:
    return frame.file.startswith("<") and not frame.file.startswith("<frozen")


def _burner(case: Case, stack: Stack, owner: ImportSpan | None) -> str:
    """The innermost package that was called for its services. The standard library counts only
    when the importing package calls it directly, and that package's own code goes by module."""
    running = owner.name if owner else "__main__"
    entered_standard = None
    for frame in stack.python:
        if _is_generated(frame):
            continue  # Generated code belongs to whoever made it.
        if frame == stack.body and frame.is_body:
            break
        if standard := standard_module(frame.file):
            entered_standard = package_of(standard)
            continue
        module = case.modules.of(frame.file)
        if package_of(module) != package_of(running):
            return package_of(module)
        return entered_standard or module
    return entered_standard or running


def _entry_function(case: Case, each: Slice, subject: str) -> str | None:
    for frame in reversed(each.stack.python):
        module = case.modules.of(frame.file)
        if not frame.function.startswith("<") and subject in (module, package_of(module)):
            return frame.function
    return None


def _is_compiling_pattern(each: Slice) -> bool:
    return any(frame.function == "_compile" for frame in each.stack.python)


def _describe(case: Case, subject: str, slices: list[Slice]) -> Claim:
    site, whole = site_of(slices), total_ms(slices)
    by_module = grouped(
        slices, lambda each: each.stack_owner.name if each.stack_owner else "__main__"
    )
    by_function = grouped(slices, lambda each: _entry_function(case, each, subject))
    function, in_function = next(iter(by_function.items()), (None, []))
    is_one_function = total_ms(in_function) > MAJORITY * whole
    is_one_module = total_ms(by_module[site.module]) > MAJORITY * whole
    caller = site.module if site.owner else "the program"

    fix = fix_of(case, slices)
    is_one_line = fix is not None and total_ms(fix.spots) > MAJORITY * whole
    call = call_name(case, fix.spot) if fix and is_one_line and fix.spot.callee else None
    advice = ADVICE_BY_BURNER.get(subject) or repetition_advice(case, fix if is_one_line else None)
    if subject == "re" and total_ms(filter(_is_compiling_pattern, slices)) < MAJORITY * whole:
        advice = "The time goes in matching, not compiling. Check the pattern for backtracking."
    if fix and is_one_line and fix.spot.imported:
        title = f"importing {fix.spot.imported.name} keeps {subject} busy"
    elif not is_one_module:
        title = f"{len(by_module)} modules keep {call or subject} busy"
    elif call:
        title = f"{caller} is busy in {call}"
    elif (
        subject != site.module
        and is_one_function
        and fix
        and party_of(case, fix.spot) is None
        and not fix.spot.frame.is_body
    ):
        title = f"{caller} is busy in {subject}.{function}"
    elif subject != site.module:
        title = f"{caller} keeps {subject} busy"
    else:
        title = f"{caller} is busy in its own {f'{function}()' if is_one_function else 'code'}"
    evidence = [
        ", ".join(f"{name} {share(total_ms(its), whole)}" for name, its in list(parts.items())[:4])
        for parts in (by_function, by_module)
        if len(parts) > 1
    ]
    if total_ms(each for each in slices if each.sample and each.sample.hook) > MAJORITY * whole:
        evidence.insert(0, "It ran under a trace hook, which may be most of this time.")
    if work := file_work(slices):
        title, advice = f"{caller} {work}", "Do it on first use, or cache what it finds."
    if total_ms(each for each in slices if each.stack.python) < MAJORITY * whole:
        title = f"{caller} is busy in its own code, or in a call that it makes"
        evidence = ["Without stack samples, Python code and native calls look the same."]
    return claim(
        case,
        "python-hotspot",
        slices,
        site,
        subject=subject,
        count=len(by_module),
        title=title,
        advice=advice,
        evidence=evidence,
    )
