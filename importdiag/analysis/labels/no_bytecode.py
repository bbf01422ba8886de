"""Source that had to be compiled, and why its bytecode was not in the cache."""

from __future__ import annotations

import re
from collections.abc import Iterator

from importdiag.analysis.case import Case
from importdiag.analysis.labels.label import Label
from importdiag.analysis.storage.kits import kit_advice
from importdiag.analysis.timeline.slices import Slice, grouped, heaviest, with_times
from importdiag.analysis.tree.way import way_at
from importdiag.model.imports import package_of
from importdiag.model.machine import BytecodeFacts
from importdiag.model.paths import absolute_path, basename, below, dirname, top_level_of
from importdiag.model.recording import CompileSpan, ImportSpan
from importdiag.model.report import Mechanism
from importdiag.model.shell import command_line
from importdiag.model.units import counted

# With more packages than this, the folders that hold them are compiled whole.
MOST_PLACES = 2
# How the title ends if this run has written the cache, so that the next one will not compile.
CACHED_NOW = "until now"
# For each module that was compiled, the import that it was compiled in.
Compiled = dict[CompileSpan, ImportSpan | None]


def labels(case: Case, pieces: list[Slice]) -> Iterator[Label]:
    compiled: Compiled = {}
    in_scripts: set[Slice] = set()
    for span, group in grouped(pieces, lambda piece: piece.phase).items():
        if isinstance(span, CompileSpan) and span.cache:
            compiled[span] = group[0].owner
        elif isinstance(span, CompileSpan) and not group[0].owner:
            in_scripts.update(group)
            if case.is_worth_showing(group):
                yield _script(case, span.name, group)
    if compiled:
        yield _modules(case, compiled, [piece for piece in pieces if piece not in in_scripts])


def _script(case: Case, path: str, pieces: list[Slice]) -> Label:
    return Label(
        "no-bytecode",
        pieces,
        way_at(case.tree, None),
        f"{basename(path)} is compiled at every start",
        "Python keeps no bytecode for a script. Move its code into a module.",
        subject="__main__",
        mechanism=Mechanism.SCRIPT,
        count=1,
        file=path,
        fix_in="project",
    )


def _modules(case: Case, compiled: Compiled, pieces: list[Slice]) -> Label:
    by_package = grouped(pieces, _package)
    worst = heaviest(next(iter(by_package.values()), pieces), lambda piece: piece.owner)
    of_worst = (span for span in compiled if worst and span.name == worst.origin)
    example = next(of_worst, next(iter(compiled)))
    reason, advice = _why_missing(case, example)
    command = None if _is_in_an_archive(example) else _compile_command(case, example, compiled)
    facts = case.recording.machine.bytecode.get(example.cache)
    is_read_only = bool(command and facts and not facts.is_writable)
    kit = (
        kit_advice(case.recording, "holds the bytecode, and needs no write access")
        if is_read_only
        else ""
    )
    advice = f"{kit} Or mend the environment. {advice}" if kit else advice
    count = len({span.name for span in compiled})
    return Label(
        "no-bytecode",
        pieces,
        way_at(case.tree, worst),
        f"{counted(count, 'module')} compiled from source: {reason}",
        f"{advice} {command}" if command else advice,
        subject=next(iter(by_package), None),
        subjects=list(by_package),
        count=count,
        evidence=[with_times(by_package, 4)],
        command=command,
        kit_helps=bool(kit),
    )


def _package(piece: Slice) -> str | None:
    return package_of(piece.owner.name) if piece.owner else None


def _is_in_an_archive(span: CompileSpan) -> bool:
    return span.cache == f"{span.name}c"


def _compile_command(case: Case, example: CompileSpan, compiled: Compiled) -> str:
    """compileall exits with 1 for any file that it cannot compile. Packages ship such files, as
    tests for other Pythons or as templates, so that is ignored, as it is by pip."""
    compiled = {span: owner for span, owner in compiled.items() if not _is_in_an_archive(span)}
    python = case.process.executable or "python"
    words = [python, *_cache_options(example), "-m", "compileall", "-qq"]
    if any(span.cache_was_stale for span in compiled):
        # Without -f, compileall compares only the time, and skips a file whose size has changed.
        # A checked hash outlasts a copy that changes times, and still notices an edit.
        words += ["-f", "--invalidation-mode", "checked-hash"]
    shell = case.recording.machine.shell
    command = command_line([*words, *_places(case, compiled)], shell)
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


def _places(case: Case, compiled: Compiled) -> list[str]:
    tops = (
        top_level_of(owner.name, span.name) if owner and owner.origin == span.name else span.name
        for span, owner in compiled.items()
    )
    places = list(dict.fromkeys(absolute_path(top, case.process.folder) for top in tops))
    if len(places) > MOST_PLACES:
        places = list(dict.fromkeys(map(dirname, places)))
    # compileall goes into a linked folder only if it is named.
    facts = (case.recording.machine.bytecode.get(span.cache) for span in compiled)
    links = sorted({fact.linked_folder for fact in facts if fact and fact.linked_folder})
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
