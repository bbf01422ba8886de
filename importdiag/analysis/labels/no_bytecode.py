"""Source that had to be compiled, and why its bytecode was not in the cache."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from importdiag.analysis.case import Case
from importdiag.analysis.labels.label import Label
from importdiag.analysis.timeline.slices import (
    Slice,
    grouped,
    heaviest,
    total_ms,
)
from importdiag.analysis.tree.way import way_at
from importdiag.model.imports import package_of
from importdiag.model.machine import BytecodeFacts
from importdiag.model.paths import absolute_path, basename, below, dirname, top_level_of
from importdiag.model.recording import CompileSpan, ImportSpan
from importdiag.model.report import Mechanism
from importdiag.model.shell import command_line
from importdiag.model.units import counted, duration

# With more packages than this, the folders that hold them are compiled whole.
MOST_PLACES = 2
# How the title ends if this run has written the cache, so that the next one will not compile.
CACHED_NOW = "until now"


def labels(case: Case, pieces: list[Slice]) -> Iterator[Label]:
    yield from _modules(case, pieces)
    yield from _script(case, pieces)


def _is_of_script(each: Slice) -> bool:
    return isinstance(each.phase, CompileSpan) and not (each.phase.cache or each.owner)


def _script(case: Case, pieces: list[Slice]) -> Iterator[Label]:
    by_script = grouped(filter(_is_of_script, pieces), lambda each: each.phase)
    for span, slices in by_script.items():
        if case.is_worth_showing(slices):
            label = Label(
                "no-bytecode",
                slices,
                way_at(case.tree, None),
                subject="__main__",
                mechanism=Mechanism.SCRIPT,
                count=1,
                title=f"{basename(span.name)} is compiled at every start",
                remedy="Python keeps no bytecode for a script. Move its code into a module.",
            )
            label.file = span.name
            label.fix_in = "project"
            yield label


def _modules(case: Case, pieces: list[Slice]) -> Iterator[Label]:
    compiling = [
        each for each in pieces if isinstance(each.phase, CompileSpan) and not _is_of_script(each)
    ]
    compiles = [
        span
        for span in grouped(compiling, lambda each: each.phase)
        if isinstance(span, CompileSpan) and span.cache
    ]
    if not compiles:
        return
    slices = [piece for piece in pieces if not _is_of_script(piece)]
    by_package = grouped(slices, lambda each: package_of(each.owner.name) if each.owner else None)
    package = next(iter(by_package), None)
    worst = heaviest(by_package[package] if package else slices, lambda each: each.owner)
    example = next((span for span in compiles if worst and span.name == worst.origin), compiles[0])
    reason, advice = _why_missing(case, example)
    command = None if _is_in_an_archive(example) else _compile_command(case, example, compiling)
    advice = " ".join(filter(None, [advice, command]))
    count = len({span.name for span in compiles})
    label = Label(
        "no-bytecode",
        slices,
        way_at(case.tree, worst),
        subject=package,
        count=count,
        title=f"{counted(count, 'module')} compiled from source: {reason}",
        remedy=advice,
        evidence=[
            ", ".join(
                f"{name} {duration(total_ms(its))}" for name, its in list(by_package.items())[:4]
            )
        ],
    )
    label.subjects, label.command = list(by_package), command
    yield label


def _is_in_an_archive(span: CompileSpan) -> bool:
    return span.cache == f"{span.name}c"


def _compile_command(case: Case, example: CompileSpan, compiling: list[Slice]) -> str:
    """compileall exits with 1 for any file that it cannot compile. Packages ship such files, as
    tests for other Pythons or as templates, so that is ignored, as it is by pip."""
    owners = {
        span: slices[0].owner
        for span, slices in grouped(compiling, lambda each: each.phase).items()
        if isinstance(span, CompileSpan) and span.cache and not _is_in_an_archive(span)
    }
    words = [
        case.process.executable or "python",
        *_cache_options(example),
        "-m",
        "compileall",
        "-qq",
    ]
    if any(span.cache_was_stale for span in owners):
        # Without -f, compileall compares only the time, and skips a file whose size has changed.
        # A checked hash outlasts a copy that changes times, and still notices an edit.
        words += ["-f", "--invalidation-mode", "checked-hash"]
    shell = case.recording.machine.shell
    command = command_line([*words, *_places(case, owners)], shell)
    return f"{command} || true" if shell == "sh" else command


def _cache_options(span: CompileSpan) -> Iterator[str]:
    """Each level of -O has a cache of its own, and so has each prefix."""
    if level := re.search(r"\.opt-([12])\.pyc$", span.cache):
        yield f"-{'O' * int(level[1])}"
    if prefix := _cache_prefix(span):
        yield from ("-X", f"pycache_prefix={prefix}")


def _cache_prefix(span: CompileSpan) -> str | None:
    """Beneath it, Python repeats the source's folders, without their drive."""
    folder, repeated = dirname(span.cache), re.sub(r"^\w:", "", dirname(span.name))
    is_moved = basename(folder) != "__pycache__" and folder.endswith(repeated)
    return folder.removesuffix(repeated) if is_moved else None


def _places(case: Case, owners: Mapping[CompileSpan, ImportSpan | None]) -> list[str]:
    tops = (
        top_level_of(owner.name, span.name) if owner and owner.origin == span.name else span.name
        for span, owner in owners.items()
    )
    places = list(dict.fromkeys(absolute_path(top, case.process.folder) for top in tops))
    if len(places) > MOST_PLACES:
        places = list(dict.fromkeys(map(dirname, places)))
    # compileall goes into a linked folder only if it is named.
    facts = (case.recording.machine.bytecode.get(span.cache) for span in owners)
    links = sorted({it.linked_folder for it in facts if it and it.linked_folder})
    return places + [link for link in links if any(below(link, place) for place in places)]


def _why_missing(case: Case, span: CompileSpan) -> tuple[str, str]:
    """The advice leads up to the command."""
    if _is_in_an_archive(span):
        advice = "Compile the files with compileall's -b before you put them in the archive."
        return "the archive has no bytecode", advice
    facts = case.recording.machine.bytecode.get(span.cache, BytecodeFacts())
    advice = "Compile once, at install or image build time:"
    if facts.installer == "uv":
        advice = f"uv compiles nothing unless UV_COMPILE_BYTECODE=1 is set. {advice}"
    state = "the cache is stale" if span.cache_was_stale else "no cache"
    if not span.may_write_cache:
        return f"{state}, and PYTHONDONTWRITEBYTECODE or -B is set", advice
    if not (facts.is_writable and facts.is_cached_now):
        return f"{state}, and it cannot be written", advice
    return (
        f"{state} {CACHED_NOW}",
        f"The next start here will be quicker, but no fresh copy's. {advice}",
    )
