"""Where the target was when a timeout or Ctrl-C stopped it, or where a running one stays."""

from __future__ import annotations

from dataclasses import replace

from importdiag.analysis.advice.exiting import thread_at_exit
from importdiag.analysis.case import Case
from importdiag.analysis.labels import subprocess
from importdiag.analysis.labels.deadlock import deadlock_wording
from importdiag.analysis.labels.failures import failures_before, ranks_waiting_for
from importdiag.analysis.labels.label import Label, Wording
from importdiag.analysis.labels.parties import wait_rows
from importdiag.analysis.timeline.slices import Slice, heaviest, is_mostly, total_ms
from importdiag.analysis.timeline.walks import system_call_of
from importdiag.analysis.tree.nodes import Node
from importdiag.analysis.tree.way import Way, way_at, way_of
from importdiag.analysis.waits.activity import meets_other_ranks
from importdiag.analysis.waits.chains import Chain
from importdiag.analysis.waits.stay import Stay
from importdiag.model.blocking import describe_blocked
from importdiag.model.kinds import kind_named
from importdiag.model.report import Mechanism
from importdiag.model.stack import Frame, Stack
from importdiag.model.units import duration

MOST_LOOP_LINES = 5
FAILED_FIRST = "Start with what failed before. "


def describe(case: Case, stay: Stay, cause: Label | None) -> Label:
    """`cause` is what the time of the stay would be called if the run had ended by itself."""
    way, last = _way_to(case, stay, cause), stay.pieces[-1]
    label = Label("hang", stay.pieces, way, "", knows_of_exit=True, is_stuck=True)
    chain, failures = case.graph.chains.of(case.threads.party()), failures_before(case, stay)
    if wording := None if stay.is_queueing else deadlock_wording(case, chain):
        waits = (case.graph.chains.state(party).blocked for party in chain.cycle)
        label.subject = next((it.module_lock for it in waits if it and it.module_lock), None)
        label.line = _line_in_deadlock(case, chain) if chain.parties[1:] else None
        if failures and not chain.cycle:
            wording = Wording(wording.title, FAILED_FIRST + wording.remedy)
    elif stay.is_moving:
        wording, failures = _for_progress(case, stay, way), []
    elif last.stage == "shutdown" and last.waiter and last.waiter.blocked and not last.gil_holder:
        title, remedy = thread_at_exit(case, case.graph.chains.state(chain.parties[0]).stack.python)
        wording = Wording(f"{title}, {case.process.thread_name(last.thread)}", remedy)
    elif cause and _says_enough(cause, stay):
        lead = "" if case.process.is_seen_from_outside else "stopped while "
        label = replace(cause, pieces=stay.pieces, way=way, child_kind=None, is_stuck=True)
        if cause.kind == "subprocess":
            label.mechanism = cause.mechanism or Mechanism.CHILDREN
        remedy = _remedy(case, cause, chain, bool(failures))
        wording = Wording(lead + _title(case, cause, chain), remedy)
    else:
        wording = _for_a_halt(case, stay, way, bool(failures))
        label.evidence = _loop_lines(case, stay)
        label.line = next(
            (it for it in reversed(way.end.path_from()) if _is_in_loop(it, stay)), None
        )
    label.title, label.remedy = wording
    # What has died explains a wait better than a thread that merely lives.
    has_failed = any(its.error for its in case.process.threads.values())
    rows = [] if stay.is_queueing else wait_rows(case, chain)
    label.waits = [it for it in rows if not (it.is_candidate and has_failed)]
    context = [*ranks_waiting_for(case), *failures]
    label.evidence = [*context, *label.evidence]
    label.essential = len(label.evidence) if label.kind == "hang" else len(context)
    return label


def _way_to(case: Case, stay: Stay, cause: Label | None) -> Way:
    span, stack = stay.module, way_of(case.tree, stay.pieces).stack
    if not stack.python:
        frames = case.graph.chains.state(case.threads.party()).stack.python
        body = next((at for at, frame in enumerate(frames) if frame.is_body), len(frames))
        stack = Stack(frames[: body + 1], stack.native)
    if not (cause and cause.way):
        return way_at(case.tree, span, stack)
    stack = Stack(stack.python or cause.way.stack.python, cause.way.stack.native or stack.native)
    return replace(cause.way, span=span, stack=stack)


def _says_enough(cause: Label, stay: Stay) -> bool:
    """The usual advice on computing or on a bare sleep is for work that ends."""
    is_asleep = is_mostly(stay.pieces, lambda it: it.blocked and it.blocked.kind == "sleep")
    is_bare = is_asleep and cause.subject in (None, *map(system_call_of, stay.pieces))
    return kind_named(cause.kind).has_own_row and not (cause.kind == "wait" and is_bare)


def _title(case: Case, cause: Label, chain: Chain) -> str:
    """Most of the children that it has ever had may be gone."""
    is_plain = cause.count == 1 and chain.edges
    if cause.kind != "subprocess" or cause.mechanism or is_plain or not cause.way:
        return cause.title
    if not (child := next((it for it in chain.parties if it.pid != case.process.pid), None)):
        return f"{cause.way.actor} waits for its children"
    role = case.graph.roles.get(child.pid)
    command = role.name if role else " ".join(case.recording.by_pid[child.pid].command)
    return subprocess.wording(cause.way.actor, command or subprocess.A_CHILD).title


def _remedy(case: Case, cause: Label, chain: Chain, has_failed: bool) -> str:
    """A wait that names nothing is best explained by what failed."""
    is_for_a_child = cause.kind == "subprocess" and cause.child_kind != "hang"
    is_meeting = meets_other_ranks(case.graph.chains.state(chain.parties[-1]).stack)
    if has_failed and (is_for_a_child or is_meeting or cause.mechanism == Mechanism.IDLE):
        return FAILED_FIRST + "Nothing else has ended the wait."
    if is_for_a_child and cause.pieces and not (cause.child_kind or cause.mechanism):
        return _for_a_child(case, cause.pieces[-1], chain)
    return cause.remedy


def _for_a_child(case: Case, wait: Slice, chain: Chain) -> str:
    """For one whose own time says nothing."""
    child, blocked = case.recording.by_pid.get(wait.child), wait.blocked
    if not chain.edges:
        return "None of them is at work."
    if child and not case.graph.was_stopped(child) and blocked and blocked.kind == "pipe":
        return "It has ended, but something that it started still has its pipe. Redirect that."
    return "The child has not ended. Run it by hand, to see what it waits for."


def _line_in_deadlock(case: Case, chain: Chain) -> Node | None:
    """That of the party in native code, or else of the one that closes the cycle."""
    parties = reversed(chain.cycle or chain.parties)
    stacks = [case.graph.chains.state(it).stack for it in parties if it.pid == case.process.pid]
    stack = max(stacks, key=lambda it: (bool(it.python), it.is_native), default=None)
    return case.owners.asking_line(case.tree.node_at(None, stack.python)) if stack else None


def _where(way: Way) -> str:
    return f"importing {way.module}" if way.span else "in the program"


def _longer(case: Case) -> str:
    verb = "Watch" if case.process.is_seen_from_outside else "Run"
    return f"{verb} it again with a longer --timeout"


def _for_progress(case: Case, stay: Stay, way: Way) -> Wording:
    sign = f"It had come here only {duration(total_ms(stay.pieces))} before"
    sign = "Its threads were still finishing one by one" if stay.is_queueing else sign
    return Wording(
        f"stopped while still making progress, {_where(way)}",
        f"{sign}, so it was not stuck. {_longer(case)} to see the whole start.",
    )


def _for_a_halt(case: Case, stay: Stay, way: Way, has_failed: bool) -> Wording:
    is_waiting = is_mostly(stay.pieces, lambda piece: piece.blocked)
    wait = heaviest(stay.pieces, lambda piece: piece.blocked) if is_waiting else None
    doing = describe_blocked(replace(wait, call=None)) if wait else "computing"
    lead = FAILED_FIRST * has_failed
    if stay.loop and stay.frame:
        first, last, is_checking, is_for = stay.loop
        place = case.place(stay.frame.file, first) + f"-{last}" * (last > first)
        title = f"{_name_of(case, stay.frame)} stays in one loop, at {place}, {doing}"
        if wait and is_checking:
            lead = lead or "What it checks between its waits was not seen. "
            return Wording(title, f"{lead}See what should end the loop, and why it has not.")
        if _opens_new_files(case, stay):
            return Wording(
                title, f"It was still opening new files, so it makes progress. {_longer(case)}."
            )
        if is_for:
            return Wording(title, f"{lead}A for loop may only be long. {_longer(case)} to see.")
        remedy = f"See what should end this loop. If it is only long, {_longer(case).lower()}."
        return Wording(title, lead + remedy)
    if wait and wait.kind == "sleep" and stay.pieces[0].blocked in (None, wait):
        return Wording(f"{way.actor} sleeps", f"{lead}It is one long sleep. Shorten or remove it.")
    title = f"{way.actor} stays in one call, {doing}"
    if wait and wait.call in ("pause", "rt_sigsuspend"):
        return Wording(title, f"{lead}Only a signal ends {wait.call}, and none came.")
    return Wording(
        title, f"{lead}Whether it would ever return is not known. {_longer(case)} to see."
    )


def _name_of(case: Case, frame: Frame) -> str:
    module = case.modules.of(frame.file)
    if module == "__main__":
        return "the program" if frame.is_body else frame.function
    return module if frame.is_body else f"{module}.{frame.function}"


def _is_in_loop(node: Node, stay: Stay) -> bool:
    file, line = node.place
    return stay.frame is not None and file == stay.frame.file and line in stay.lines


def _opens_new_files(case: Case, stay: Stay) -> bool:
    """In the last quarter of the stay."""
    start, last = stay.pieces[0].start, stay.pieces[-1]
    first = {it.path: it.time for it in reversed(case.process.opens) if it.thread == last.thread}
    return max(first.values(), default=0) > last.end - (last.end - start) // 4


def _loop_lines(case: Case, stay: Stay) -> list[str]:
    if not (stay.loop and stay.frame):
        return []
    lines = sorted(stay.lines, key=lambda line: -stay.lines[line])[:MOST_LOOP_LINES]
    times = (
        f"{case.place(stay.frame.file, it)} {duration(stay.lines[it])}" for it in sorted(lines)
    )
    return [f"Its lines: {', '.join(times)}."] * (len(lines) > 1)
