"""Decides a label's advice, the line to change and whose that is."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from importdiag.analysis.advice import deferring, exiting, files, thread_waits
from importdiag.analysis.advice.computing import for_computing
from importdiag.analysis.advice.known_packages import known_remedy
from importdiag.analysis.advice.remedy import Remedy
from importdiag.analysis.advice.slow_calls import cheap_form
from importdiag.analysis.case import Case
from importdiag.analysis.following.roles import HELPER_KINDS, role_of
from importdiag.analysis.labels.label import Label
from importdiag.analysis.module_names import standard_module
from importdiag.analysis.own_code import STATEMENT
from importdiag.analysis.timeline.slices import is_mostly
from importdiag.analysis.tree.nodes import Node
from importdiag.model.imports import package_of
from importdiag.model.kinds import kind_named
from importdiag.model.report import FixIn
from importdiag.model.source_facts import Release


class Advice(NamedTuple):
    title: str
    text: str
    line: Node | None
    # The lines that the reader has to see, that one among them.
    lines: list[Node]
    # The line of own code that most of the time was spent beneath.
    own_line: Node | None
    fix_in: FixIn | None
    # The dependency that the fix is in. Its version may be empty.
    release: Release | None
    switches: dict[str, str]
    cannot_wait: bool
    total_ms: float | None


def advise(case: Case, label: Label, is_shown: bool) -> Advice:
    """No source is read for a finding that is too small to be shown."""
    asking = _asking_line(case, label)
    remedy = next(filter(None, _remedies(case, label, asking, is_shown)))
    line, own = remedy.line or asking, _own_line(label, asking)
    switches = label.switches | remedy.switches
    file = remedy.dependency or (line.place[0] if line else _file_of(label))
    fix_in = remedy.fix_in or label.fix_in or _whose(case, label, file, line)
    fix_in = "environment" if switches else fix_in
    sentences, named, release = (
        [thread_waits.on_the_gil(case, label), remedy.text],
        [remedy.named],
        None,
    )
    if is_shown and not label.is_stuck:
        if fix_in == "dependency" and file and (line or remedy.dependency or not _is_spread(label)):
            release = case.sources.release_of(file) or Release(
                package_of(case.modules.of(file)), ""
            )
            installed = f" ({release.version} is installed)" if release.version else ""
            whose = release.name + ("'" if release.name.endswith("s") else "'s")
            sentences.append(f"This is {whose} code{installed}.")
        for way_out in () if label.imported else deferring.ways_out(case, label, line, fix_in):
            sentences.append(way_out.text)
            named += way_out.line, way_out.named
            remedy.cannot_wait = False
    return Advice(
        remedy.title or label.title,
        " ".join(filter(None, sentences)),
        line,
        list(filter(None, [line, *named, own])),
        own,
        fix_in,
        release,
        switches,
        remedy.cannot_wait,
        remedy.ms or label.total_ms,
    )


def _remedies(
    case: Case, label: Label, line: Node | None, is_shown: bool
) -> Iterator[Remedy | None]:
    """The most specific evidence comes first."""
    is_in_code = kind_named(label.kind).is_fixed_by == "code"
    on_files = files.for_files(case, label) if is_shown and is_in_code else None
    yield thread_waits.for_other_thread(case, label)
    yield exiting.for_handler(case, label)
    yield known_remedy(case, label, line)
    if is_in_code and label.way and not label.has_no_line and label.fix_in != "environment":
        cheap = cheap_form(case, label.way, label.pieces)
        if cheap and on_files:
            cheap.text = f"{on_files.text} {cheap.text}"
        yield cheap or on_files
    if is_shown and (label.imported or label.kind == "native-constructor"):
        yield deferring.for_imports(case, label, line)
    if is_shown and not label.remedy:
        yield for_computing(case, label, line)
    yield Remedy(label.remedy)


def _asking_line(case: Case, label: Label) -> Node | None:
    if is_mostly(label.pieces, lambda piece: piece.stage == "shutdown"):
        # It is the handler that is told to change, and not the thread that it waits for.
        waiters = [it.waiter for it in label.pieces if it.waiter and not it.gil_holder]
        ends = (case.tree.node_at(it.stack_owner, it.stack.python) for it in waiters[:1])
        if joining := next(map(case.owners.asking_line, ends), None):
            return joining
    if label.line or label.has_no_line or label.way is None:
        return label.line
    fixed_by = kind_named(label.kind).is_fixed_by
    if "environment" in (fixed_by, label.fix_in):
        return None
    # Without a stack only the module is known, and its importer is not to blame for what it does.
    has_line = label.way.stack.python or any(piece.phase for piece in label.pieces[:1])
    line = case.owners.asking_line(label.way.end) if has_line else None
    if fixed_by == "tuning" and not label.way.stack.python:
        return None
    return line if line and (not _is_spread(label) or _is_one_owners(case, label, line)) else None


def _is_spread(label: Label) -> bool:
    return bool(label.spread_over or (label.way and label.way.spread_over))


def _is_one_owners(case: Case, label: Label, line: Node) -> bool:
    asking = {node: case.owners.asking_line(node) for node in map(case.tree.sampled, label.pieces)}
    owners = {node: asker.code.owner for node, asker in asking.items() if asker}
    return is_mostly(label.pieces, lambda it: owners.get(case.tree.sampled(it)) == line.code.owner)


def _own_line(label: Label, line: Node | None) -> Node | None:
    if line and line.code.is_own:
        return line
    own = [node for node in (label.way.nodes if label.way else ()) if node.own_line is node]
    return own[-1] if own and label.way and label.way.has_most(own[-1]) else None


def _file_of(label: Label) -> str | None:
    way = label.way
    body = way and (way.stack.body.file if way.stack.body else way.span and way.span.origin)
    return label.file or body or label.library


def _whose(case: Case, label: Label, file: str | None, line: Node | None) -> FixIn | None:
    fixed_by = kind_named(label.kind).is_fixed_by
    is_own = file is not None and case.own.has(file)
    if fixed_by == "environment":
        return "project" if is_own and line else "environment"
    if fixed_by == "tuning" and not (line or label.library):
        return "project"
    if file == STATEMENT:
        # multiprocessing writes such a statement too.
        return None if role_of(case.process).kind in HELPER_KINDS else "project"
    if is_own:
        return "project"
    # Python and a launcher only do what they are asked, by code that is out of sight.
    is_pythons = file is None or standard_module(file) or case.own.is_launcher(file)
    return None if is_pythons else "dependency"
