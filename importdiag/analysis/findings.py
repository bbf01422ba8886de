"""Makes findings of the labels that are large enough. No time is in two of them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import groupby

from importdiag.analysis.advice.advising import advise
from importdiag.analysis.case import Case
from importdiag.analysis.labels import repeated_import
from importdiag.analysis.labels.hot_spots import hot_spots
from importdiag.analysis.labels.imports import import_labels
from importdiag.analysis.labels.joining import large_and_small
from importdiag.analysis.labels.label import Label, innermost_own, native_path
from importdiag.analysis.labels.mechanisms import mechanism_labels
from importdiag.analysis.module_names import standard_module
from importdiag.analysis.timeline.slices import MAJORITY, Slice, grouped, to_ms
from importdiag.analysis.tree.breakdown import Explained
from importdiag.analysis.tree.call_names import call_name
from importdiag.analysis.tree.steps import steps_of
from importdiag.analysis.tree.way import Way
from importdiag.model.kinds import COMPUTING, kind_named
from importdiag.model.paths import is_absolute
from importdiag.model.recording import ImportSpan
from importdiag.model.report import Finding, ImportStep, Mechanism, Process
from importdiag.model.stack import Stack

MOST_MINOR = 200
NEARLY_ALL = 0.9


def diagnose(case: Case) -> tuple[list[Explained], list[Finding]]:
    """The findings to show, and those that are too small for that. Both are costliest first."""
    stuck = case.stay.pieces if case.stay else []
    large, small = _labels(case, case.timeline[: len(case.timeline) - len(stuck)])
    if case.stay:
        # A run that ends by itself need not load this.
        from importdiag.analysis.labels import hang

        # The labels of that time say what the hang consists of. A busy machine only slows it.
        causes = _labels(case, stuck)[0]
        cause = max(causes, key=lambda it: (it.kind != "cpu-contention", it.ms), default=None)
        large.append(hang.describe(case, case.stay, cause))
    large.sort(key=lambda label: -label.ms)
    small.sort(key=lambda label: -label.ms)
    shown = [Explained(_finding(case, it, True), it.pieces, _is_apart(case, it)) for it in large]
    return shown, [_finding(case, label, False) for label in _worth_keeping(small)]


def findings_of_run(processes: Sequence[Process]) -> list[Finding]:
    """The main process's own, and those that are about all the processes together."""
    repeats = list(repeated_import.find(processes))
    for finding in (it for process in processes for it in process.findings):
        # A wait for workers that mostly import again ends once they are started in another way.
        fixes = (it.advice for it in repeats if not it.cannot_wait and it.ms > finding.ms / 2)
        finding.advice = (
            next(fixes, finding.advice) if finding.child_kind == "heavy-import" else finding.advice
        )
    return sorted([*processes[0].findings, *repeats], key=lambda finding: -finding.ms)


def _labels(case: Case, pieces: Sequence[Slice]) -> tuple[list[Label], list[Label]]:
    """What the work was, then where the CPU time went, and then which imports the rest is in."""
    large, small = large_and_small(case, mechanism_labels(case, pieces))
    explained = {piece: label for label in large for piece in label.pieces}
    hot, _ = large_and_small(case, hot_spots(case, [it for it in pieces if it not in explained]))
    explained |= {piece: label for label in hot for piece in label.pieces}
    imports, _ = large_and_small(case, import_labels(case, pieces, explained))
    return [*large, *hot, *imports], small


def _worth_keeping(small: Sequence[Label]) -> list[Label]:
    """The costliest, and all that a budget must see however short they are."""
    return [
        label
        for position, label in enumerate(small)
        if position < MOST_MINOR or kind_named(label.kind).at_any_duration or label.kind == "wait"
    ]


def _is_apart(case: Case, label: Label) -> bool:
    """CPU time is one cause if it has most of the start, unless the program only made one call.
    Work that cuts across modules would hide what imports them, so that needs nearly all."""
    if label.is_stuck or kind_named(label.kind).has_own_row:
        return True
    is_hot = label.kind in COMPUTING and not label.mechanism
    is_one_call = label.line and not label.line.span and label.line.code.is_own
    start_ms = to_ms(case.start_times.get(case.tree.root, 0))
    least = NEARLY_ALL if label.way and label.way.spread_over else MAJORITY
    return is_hot and not is_one_call and label.ms > least * start_ms


def _finding(case: Case, label: Label, is_shown: bool) -> Finding:
    """No source is read for one that is too small to be shown."""
    way, pieces = label.way, label.pieces
    sides = (side for side in grouped(pieces, lambda piece: piece.side) if side != "system")
    default = "native" if way and way.native_caller else "python"
    finding = Finding(
        "hang" if label.is_stuck else label.kind,
        "system" if label.kind == "cpu-contention" else next(sides, default),  # type: ignore[arg-type]
        round(label.ms, 3),
        label.title,
        subject=label.subject,
        subjects=label.subjects,
        count=label.count,
        evidence=list(label.evidence),
        essential=label.essential,
        waits=label.waits,
        mechanism=label.mechanism,
        child_kind=label.child_kind,
        at_exit=label.is_at_exit,
        command=label.command,
        kit_helps=label.kit_helps,
        thread=case.thread_name(pieces),
    )
    lines = advise(case, label, finding, is_shown)
    if way:
        _add_way(case, finding, way, label)
        name_call = partial(call_name, case, may_read_source=is_shown)
        finding.way = steps_of(way, pieces, name_call, lines, has_end=not label.has_no_line)
    calls = {(step.file, step.line): step.call for step in finding.way}
    finding.call = calls.get(lines[0].place) if finding.fix_line else None
    if label.mechanism == Mechanism.SCRIPT:
        finding.fix_file = label.file
    for name in ("file", "module", "library", "symbol", "spread_over"):
        setattr(finding, name, getattr(label, name) or getattr(finding, name))
    return finding


def _add_way(case: Case, finding: Finding, way: Way, label: Label) -> None:
    imported = label.imported.span if label.imported else None
    finding.module, finding.spread_over = way.module, way.spread_over
    finding.import_chain = list(map(_import_step, case.imports.chain(imported or way.span)))
    finding.import_index = case.imports.index.get(imported or way.span)  # type: ignore[arg-type]
    finding.native_path = native_path(case, way.stack)
    finding.call_path = list(dict.fromkeys([*_python_path(way.stack), *finding.native_path]))
    if way.thread and not label.pieces:
        finding.thread = case.process.thread_name(way.thread)
    if body := way.stack.body:
        finding.file, finding.line = body.file, body.line
    elif way.span and way.span.origin and is_absolute(way.span.origin):
        finding.file = way.span.origin
    if way.native_caller:
        caller = innermost_own(case, way.stack.foreign)
        finding.library, finding.symbol = caller.library, case.recording.machine.symbol(caller)


def _python_path(stack: Stack) -> list[str]:
    """From the line's first call down. How the standard library goes about one is left out."""
    inner = stack.python[: stack.python.index(stack.body)] if stack.body else ()
    named = (frame for frame in reversed(inner) if not frame.function.startswith("<"))
    names = []
    for is_standard, frames in groupby(named, key=lambda it: bool(standard_module(it.file))):
        first, *rest = frames
        if is_standard:
            names.append(f"{standard_module(first.file)}.{first.function}")
        else:
            names += [frame.function for frame in (first, *rest)]
    return names


def _import_step(span: ImportSpan) -> ImportStep:
    asker = span.asked_by[0] if span.asked_by else None
    return ImportStep(span.name, asker.file, asker.line) if asker else ImportStep(span.name)
