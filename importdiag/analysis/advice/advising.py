"""Decides a label's advice, the line to change and whose that is."""

from __future__ import annotations

from collections.abc import Iterator

from importdiag.analysis.advice import deferring, exiting, files, thread_waits
from importdiag.analysis.advice.computing import for_computing
from importdiag.analysis.advice.imports import for_imports
from importdiag.analysis.advice.known_packages import known_remedy
from importdiag.analysis.advice.remedy import Remedy
from importdiag.analysis.advice.slow_calls import cheap_form
from importdiag.analysis.case import Case
from importdiag.analysis.labels.label import Label
from importdiag.analysis.module_names import standard_module
from importdiag.analysis.own_code import STATEMENT
from importdiag.analysis.timeline.slices import is_mostly
from importdiag.analysis.tree.nodes import Node
from importdiag.analysis.waits.roles import HELPER_KINDS
from importdiag.model.imports import package_of
from importdiag.model.kinds import kind_named
from importdiag.model.report import Finding, FixIn


def advise(case: Case, label: Label, finding: Finding, is_shown: bool) -> list[Node]:
    """Fills in the finding's advice and whose the fix is. Gives the line to change, if there is
    one, and then the others that the reader has to see.

    No source is read for a finding that is too small to be shown.
    """
    asking = _asking_line(case, label)
    remedy = next(filter(None, _remedies(case, label, asking, is_shown)))
    line, own = remedy.line or asking, _own_line(label, asking)
    file = remedy.dependency or (line.place[0] if line else _file_of(label))
    finding.title, finding.total_ms = remedy.title or label.title, remedy.ms or label.total_ms
    finding.switches, finding.data_files = label.switches | remedy.switches, remedy.files
    fix_in = remedy.fix_in or label.fix_in or _whose(case, label, file, line)
    finding.fix_in = "environment" if finding.switches else fix_in
    if line:
        finding.fix_file, finding.fix_line = case.reported_path(line.place[0]), line.place[1]
    if own:
        finding.own_file, finding.own_line = case.reported_path(own.place[0]), own.place[1]

    sentences = [thread_waits.on_the_gil(case, label), remedy.text]
    is_explained = is_shown and not label.is_stuck
    is_one_owners = line or remedy.dependency or not _is_spread(label)
    if is_explained and finding.fix_in == "dependency" and file and is_one_owners:
        name, version = case.sources.release_of(file) or (package_of(case.modules.of(file)), None)
        finding.distribution, finding.version = name, version
        installed = f" ({version} is installed)" if version else ""
        sentences.append(f"This is {name}'{'s' * (not name.endswith('s'))} code{installed}.")
    ways_out = list(deferring.ways_out(case, label, line, finding.fix_in)) if is_explained else []
    finding.advice = " ".join(filter(None, [*sentences, *(way_out.text for way_out in ways_out)]))
    finding.cannot_wait = remedy.cannot_wait and not ways_out
    named = (node for each in (remedy, *ways_out) for node in (each.line, each.named))
    return list(filter(None, [line, *named, own]))


def _remedies(
    case: Case, label: Label, line: Node | None, is_shown: bool
) -> Iterator[Remedy | None]:
    """The most specific evidence comes first."""
    if label.kind == "hang":
        yield Remedy(label.remedy)  # The rest are for work that ends.
    is_in_code = kind_named(label.kind).is_fixed_by == "code"
    on_files = files.for_files(case, label) if is_shown and is_in_code else None
    yield thread_waits.for_other_thread(case, label)
    yield exiting.for_handler(case, label)
    yield known_remedy(case, label, line)
    if is_in_code and label.way and not label.has_no_line and label.fix_in != "environment":
        cheap = cheap_form(case, label.way, label.pieces)
        if cheap and on_files:
            cheap.text, cheap.files = f"{on_files.text} {cheap.text}", on_files.files
        yield cheap or on_files
    if is_shown:
        yield for_imports(case, label, line)
    if is_shown and not label.remedy:
        yield for_computing(case, label, line)
    yield Remedy(label.remedy)


def _asking_line(case: Case, label: Label) -> Node | None:
    if label.is_at_exit:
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
        return None if case.graph.roles[case.process.pid].kind in HELPER_KINDS else "project"
    if is_own:
        return "project"
    # Python and a launcher only do what they are asked, by code that is out of sight.
    is_pythons = file is None or standard_module(file) or case.own.is_launcher(file)
    return None if is_pythons else "dependency"
