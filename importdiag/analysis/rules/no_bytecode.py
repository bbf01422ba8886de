"""Source that had to be compiled, and why its bytecode was not in the cache."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from importdiag.analysis.blame import Site, claim
from importdiag.analysis.case import Case, Claim, grouped, heaviest
from importdiag.analysis.ledger.timeline import Slice, total_ms
from importdiag.model.imports import package_of
from importdiag.model.machine import BytecodeFacts
from importdiag.model.paths import search_entry_of
from importdiag.model.recording import CompileSpan
from importdiag.model.report import Mechanism
from importdiag.model.units import counted, duration


def find(case: Case) -> Iterator[Claim]:
    yield from _modules(case)
    yield from _script(case)


def _is_of_script(each: Slice) -> bool:
    return isinstance(each.phase, CompileSpan) and not (each.phase.cache or each.owner)


def _script(case: Case) -> Iterator[Claim]:
    by_script = grouped(filter(_is_of_script, case.unclaimed), lambda each: each.phase)
    for span, slices in by_script.items():
        if case.is_worth_showing(slices):
            result = claim(
                case,
                "no-bytecode",
                slices,
                Site(),
                subject="__main__",
                mechanism=Mechanism.SCRIPT,
                count=1,
                title=f"{os.path.basename(span.name)} is compiled at every start",
                advice="Python keeps no bytecode for a script. Move its code into a module.",
            )
            result.finding.file = span.name
            yield result


def _modules(case: Case) -> Iterator[Claim]:
    compiling = [
        each
        for each in case.unclaimed
        if isinstance(each.phase, CompileSpan) and not _is_of_script(each)
    ]
    compiles = [
        span
        for span in grouped(compiling, lambda each: each.phase)
        if isinstance(span, CompileSpan) and span.cache
    ]
    if not compiles:
        return
    # Reading the source and writing the cache are part of the cost.
    owners = {each.owner for each in compiling} - {None}
    reading = (e for e in case.unclaimed if e.phase_kind == "bytecode" and e.owner in owners)
    slices = [*compiling, *reading]
    by_package = grouped(slices, lambda each: package_of(each.owner.name) if each.owner else None)
    package = next(iter(by_package), None)
    worst = heaviest(by_package[package] if package else slices, lambda each: each.owner)
    example = next((span for span in compiles if worst and span.name == worst.origin), compiles[0])
    folder = search_entry_of(worst.name if worst else "", example.name)
    reason, advice = _why_missing(case, example, folder)
    count = len({span.name for span in compiles})
    result = claim(
        case,
        "no-bytecode",
        slices,
        Site(worst),
        subject=package,
        count=count,
        title=f"{counted(count, 'module')} compiled from source: {reason}",
        advice=advice,
        evidence=[
            ", ".join(
                f"{name} {duration(total_ms(its))}" for name, its in list(by_package.items())[:4]
            )
        ],
    )
    result.finding.subjects = list(by_package)
    yield result


def _why_missing(case: Case, span: CompileSpan, folder: str) -> tuple[str, str]:
    if span.cache == f"{span.name}c":
        advice = "Run python -m compileall -b on the files before you put them in the archive."
        return "the archive has no bytecode", advice
    facts = case.recording.machine.bytecode.get(span.cache, BytecodeFacts())
    level = re.search(r"\.opt-([12])\.pyc$", span.cache)
    python = f"python -{'O' * int(level[1])}" if level else "python"
    advice = f"Compile once, at install or image build time: {python} -m compileall -q {folder}"
    if "__pycache__" not in span.cache:
        advice = f"PYTHONPYCACHEPREFIX moves the cache, so compile with it set. {advice}"
    if facts.installer == "uv":
        advice = f"uv compiles nothing unless UV_COMPILE_BYTECODE=1 is set. {advice}"
    state = "the cache is stale" if span.cache_was_stale else "no cache"
    if span.cache_was_stale and not (span.may_write_cache and facts.is_writable):
        advice += " (add --invalidation-mode unchecked-hash if copying changes file times)"
    if not span.may_write_cache:
        return f"{state}, and PYTHONDONTWRITEBYTECODE or -B is set", advice
    if not (facts.is_writable and facts.is_cached_now):
        return f"{state}, and it cannot be written", advice
    return (
        f"{state} until now",
        f"The next start here will be quicker, but no fresh copy's. {advice}",
    )
