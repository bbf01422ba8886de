"""Waiting for child processes."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from importdiag.analysis.case import Case
from importdiag.analysis.labels.label import MOST_SUBJECTS, Label, Wording, way_to_call
from importdiag.analysis.labels.serial_starts import serial_wording
from importdiag.analysis.timeline.slices import MOST_LINES, Slice, grouped, heaviest, total_ms
from importdiag.analysis.timeline.waits import is_in_event_loop
from importdiag.analysis.tree.way import Way, way_of
from importdiag.analysis.waits.roles import HELPER_KINDS, program_of, role_of, short_command
from importdiag.analysis.waits.subtrees import cause_in_child
from importdiag.model.recording import MILLISECOND, Call, ImportSpan, ProcessRecording
from importdiag.model.report import Finding, Mechanism
from importdiag.model.stack import Stack
from importdiag.model.units import counted, duration, shortened

# A spawn that Python announced shows up again in libc this soon after.
SAME_SPAWN = 100 * MILLISECOND
# How many characters of a command are kept.
WIDTH_IN_TITLE, WIDTH_IN_EVIDENCE, WIDTH_AS_SUBJECT = 48, 100, 500
A_FORK, A_CHILD = "a fork of itself", "a child process"
ADVICE = "Run it on first use rather than at start, or cache its answer."


def labels(case: Case, pieces: list[Slice]) -> Iterator[Label]:
    spawns, asked_as = _spawns(case)
    commands = {piece: _command_waited_for(case, piece, spawns, asked_as) for piece in pieces}
    # One module's commands make one finding, and so do several modules that run the same program.
    programs = {
        module: program_of(heaviest(waits, commands.get) or "")
        for (module,), waits in grouped(pieces, lambda piece: (piece.owner,)).items()
    }

    def group_of(module: ImportSpan | None, command: str) -> tuple[str, bool]:
        """The user's own children are kept apart from a dependency's, as the fix differs."""
        is_own = module is None or case.own.has(module.origin or "")
        return programs[module] if module in programs else program_of(command), is_own

    waited = grouped(pieces, lambda piece: group_of(piece.owner, commands[piece]))
    started: dict[tuple[str, bool], list[Call]] = defaultdict(list)
    for call in spawns:
        started[group_of(way_to_call(case, call).span, call.subject)].append(call)
    for key in {**waited, **started}:
        yield _describe(case, waited.get(key, []), started[key], commands)


def _spawns(case: Case) -> tuple[list[Call], dict[ProcessRecording, str]]:
    """Each child once, with its command; and the commands of those that were seen to start."""
    children = [child for child in case.recording.processes if child.parent_pid == case.process.pid]
    spawns: list[Call] = []
    asked_as: dict[ProcessRecording, str] = {}
    announced: Call | None = None
    for call in (call for call in case.process.calls if call.kind == "spawn"):
        is_from_libc = bool(call.stack.native)
        if is_from_libc and announced and call.time - announced.time < SAME_SPAWN:
            announced = None
            continue
        announced = None if is_from_libc else call
        child = next((child for child in children if _was_started_by(child, call)), None)
        command = (child and _command_of(case, child)) or call.subject or A_FORK
        if child:
            children.remove(child)
            # A script's command line starts with its interpreter, which the program did not name.
            is_script = call.subject and command.endswith(call.subject) and not child.is_python
            asked_as[child] = command = call.subject if is_script else command
        spawns.append(replace(call, subject=command))
    # multiprocessing starts its workers in a way that neither Python nor libc announces.
    thread = case.process.main_thread
    for child in children:
        spawns.append(Call("spawn", thread, child.start, _command_of(case, child), Stack()))
    return sorted(spawns, key=lambda call: call.time), asked_as


def _was_started_by(child: ProcessRecording, call: Call) -> bool:
    """Without the hooks a child's start is only estimated, and on Windows it can come late."""
    delay = child.start - call.time
    has_its_arguments = bool(call.words[1:]) and call.words[1:] == child.command[1:]
    return 0 <= delay < SAME_SPAWN or (
        has_its_arguments and not child.has_hooks and delay > -SAME_SPAWN
    )


def _command_of(case: Case, child: ProcessRecording) -> str:
    """A worker's command line is multiprocessing's, and says nothing."""
    role = case.graph.roles.get(child.pid)
    is_worker = child.worker or child.was_forked or "multiprocessing." in " ".join(child.command)
    if role:
        is_worker = is_worker or role.kind in HELPER_KINDS
        return role_of(child).name if is_worker else " ".join(child.command)
    return " ".join(child.first_command or child.command)


def _command_waited_for(
    case: Case, piece: Slice, spawns: Sequence[Call], asked_as: dict[ProcessRecording, str]
) -> str:
    child = case.recording.by_pid.get(piece.child)
    if child and child.command:
        return asked_as.get(child) or _command_of(case, child)
    earlier = bisect_right(spawns, piece.end, key=lambda call: call.time)
    return spawns[earlier - 1].subject if earlier else piece.subject or A_CHILD


def _describe(
    case: Case, pieces: Sequence[Slice], spawns: Sequence[Call], commands: dict[Slice, str]
) -> Label:
    by_command = grouped(pieces, commands.get)
    names = list(dict.fromkeys([*by_command, *(call.subject for call in spawns)]))
    way = way_of(case.tree, pieces)
    spawn = next((call for call in spawns if call.subject == names[0]), next(iter(spawns), None))
    # An idle event loop's stack shows who runs the loop, and not who awaits the child.
    is_awaited = spawn is not None and is_in_event_loop(way.stack) and bool(spawn.stack.python)
    if spawn and (is_awaited or not way.stack.python):
        way = way_to_call(case, spawn)
        way.stack = Stack(way.stack.python) if is_awaited else way.stack
    count = len(spawns) or len(names)
    others = f" and {counted(count - 1, 'other child', 'other children')}" if count > 1 else ""
    if way.spread_over:
        others = f" or the like ({counted(count, 'child', 'children')})"

    evidence = []
    cause = cause_in_child(case, by_command.get(names[0], []))
    if cause:
        evidence.append(f"In that child: {cause.title} ({cause.kind}, {duration(cause.ms)}).")
    if len(by_command) > 1:
        evidence += [
            f"{duration(total_ms(waits))}: {short_command(name, WIDTH_IN_EVIDENCE)}"
            for name, waits in list(by_command.items())[:MOST_LINES]
        ]
    title = wording(way.actor, names[0], has_waited=bool(pieces)).title + others
    serial = serial_wording(case, way.actor, pieces) if count > 1 and pieces else None
    return Label(
        "subprocess",
        pieces,
        way,
        *(serial or Wording(title, _advice(way, cause))),
        subject=shortened(names[0], WIDTH_AS_SUBJECT),
        subjects=[shortened(name, WIDTH_AS_SUBJECT) for name in names[:MOST_SUBJECTS]],
        count=count,
        evidence=evidence,
        mechanism=Mechanism.ONE_AFTER_ANOTHER if serial else None,
        child_kind=cause.kind if cause else None,
    )


def wording(actor: str, command: str, has_waited: bool = True) -> Wording:
    verb = "waits for" if has_waited else "starts"
    return Wording(f"{actor} {verb} `{short_command(command, WIDTH_IN_TITLE)}`", ADVICE)


def _advice(way: Way, cause: Finding | None) -> str:
    if cause and cause.mechanism == Mechanism.FULL_PIPE:
        return "The child's pipe is full. Read its output while it runs, as communicate() does."
    if cause and (way.span is None or cause.kind == "hang"):
        return f"The time goes in the child. {cause.advice}"
    return ADVICE
