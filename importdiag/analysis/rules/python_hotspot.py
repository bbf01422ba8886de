"""Python CPU time, folded by the package that burned it rather than by line."""

from __future__ import annotations

import re
from collections.abc import Iterator

from importdiag.analysis.blame import claim, site_of
from importdiag.analysis.case import Case, Claim, grouped
from importdiag.analysis.file_work import file_work
from importdiag.analysis.ledger.timeline import MAJORITY, Slice, total_ms
from importdiag.analysis.module_names import standard_module
from importdiag.model.imports import package_of
from importdiag.model.recording import ImportSpan
from importdiag.model.stack import Stack
from importdiag.model.units import share

ADVICE = "Do this work on first use, or cache its result."
# By the standard library's module that the time went in, and the function that it was entered by.
ADVICE_BY_MECHANISM = {
    r"re\..*": "Compile the patterns on first use.",
    r"inspect\.(stack|getframeinfo|getouterframes)": "Use sys._getframe(): it reads no source.",
    r"importlib\.(version|metadata|entry_points|\w*distributions?)": (
        "Read package metadata on first use, and only once."
    ),
    r"dataclasses\..*": "Each class compiles its methods. Define rarely used ones on first use.",
}


def find(case: Case) -> Iterator[Claim]:
    work = [each for each in case.with_cause("code", "filesystem") if each.state == "running"]
    burners: dict[tuple[Stack, ImportSpan | None], str] = {}

    def burner(each: Slice) -> str | None:
        key = each.stack, each.stack_owner
        if key not in burners:
            burners[key] = _burner(case, *key)
        return burners[key] if each.side == "python" else None

    for subject, slices in grouped(work, burner).items():
        if case.is_worth_showing(slices):
            yield _describe(case, subject, slices)


def _burner(case: Case, stack: Stack, owner: ImportSpan | None) -> str:
    """The innermost package that was called for its services. The standard library counts only
    when the importing package calls it directly, and that package's own code goes by module."""
    running = owner.name if owner else "__main__"
    entered_standard = None
    for frame in stack.python:
        if frame.file.startswith("<") and not frame.file.startswith("<frozen"):
            continue  # Generated code belongs to whoever made it.
        if frame == stack.body:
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

    entry = f"{subject}.{function}"
    known = (text for sign, text in ADVICE_BY_MECHANISM.items() if re.fullmatch(sign, entry))
    advice = next(known, ADVICE)
    if subject == "re" and total_ms(filter(_is_compiling_pattern, slices)) < MAJORITY * whole:
        advice = "The time goes in matching, not compiling. Check the pattern for backtracking."
    if not is_one_module:
        title = f"{len(by_module)} modules keep {subject} busy"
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
    if not case.process.has_stacks or total_ms(e for e in slices if e.sample) < MAJORITY * whole:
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
