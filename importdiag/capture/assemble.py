"""Puts together the recording of a run that has ended."""

from __future__ import annotations

import logging
import os
import signal
from collections.abc import Callable
from typing import NamedTuple

from importdiag.capture.host.cpus import clock_tick, cpu_count, cpu_quota
from importdiag.capture.host.file_sizes import file_sizes
from importdiag.capture.host.machine import describe_machine
from importdiag.capture.host.opened_files import describe_opened_files
from importdiag.capture.host.pth_files import mark_site_hooks
from importdiag.capture.journal.importtime import merge_rows
from importdiag.capture.launch.interpreter import checked_interpreter
from importdiag.capture.launch.workspace import plain_environment
from importdiag.capture.launchers import drop_launchers
from importdiag.capture.looks.merging import merge_looks
from importdiag.capture.watch.last_seen import threads_last_seen
from importdiag.capture.watch.monitor import FAMILY_INTERVAL, Followed, Monitor
from importdiag.model.recording import MILLISECOND, ImportSpan, ProcessRecording, Recording, Span
from importdiag.model.report import Status, TargetError
from importdiag.model.target import Settings, Target

log = logging.getLogger(__name__)

# Files are dated by a clock that moves only with the kernel's tick.
FILE_CLOCK_LAG = 10 * MILLISECOND
# A sampler that has been silent for longer is kept out by a call that holds the GIL.
LATELY = 500 * MILLISECOND
# Windows has no signals. A process that it ends for a fault exits with the fault's code.
WINDOWS_FAULTS = range(0xC000_0000, 0xD000_0000)
WINDOWS_FAULT_NAMES = {
    0xC000_0005: "Access violation",
    0xC000_001D: "Illegal instruction",
    0xC000_00FD: "Stack overflow",
    0xC000_0409: "Aborted",
}


class Outcome(NamedTuple):
    launched: int
    end: int
    # Set if importdiag ended the run.
    stopped_as: Status | None
    exit_code: int
    throttled: int
    # Set if the command of `--until-ok` never succeeded.
    unanswered: TargetError | None = None


def assemble(
    target: Target,
    settings: Settings,
    monitor: Monitor,
    outcome: Outcome,
) -> Recording:
    root = drop_launchers(monitor)
    for pid in [pid for pid, each in monitor.followed.items() if each.records.kit.is_reader]:
        del monitor.followed[pid]
        monitor.family.sightings.pop(pid, None)
    if outcome.stopped_as == "interrupted":
        outcome = _before_any_reaction(outcome, monitor)
    for each in monitor.followed.values():
        _set_lifetime(each, outcome, is_root=each is root)
    for each in monitor.followed.values():
        each.records.threads.merge_own_polls()
        child = each.records.process
        saw_calls = bool(each.watcher and each.watcher.sees_calls)
        children_at = _children_at(monitor, child)
        if not child.has_looks:
            each.records.waits.add_missed_waits(children_at)
        merge_looks(each.records.looks, saw_calls, clock_tick(), children_at)
        each.records.kit.set_own_work_apart()
        was_cut_short = (
            outcome.stopped_as in ("interrupted", "timeout") and child.end == outcome.end
        )
        # The sampler's looks tell which thread has which stack, and faulthandler's dump does not.
        looked_lately = any(it.time > child.end - LATELY for it in each.records.looks.rounds[-1:])
        if was_cut_short and child.has_probe and (not child.threads_at_stop or looked_lately):
            child.threads_at_stop = threads_last_seen(child)
        if outcome.stopped_as == "ok" and child.end == outcome.end:
            child.finished = None  # Its threads were still starting the server.
        _add_ending(each, monitor, outcome, is_root=each is root)
        if child.is_python and (parent := monitor.followed.get(child.parent_pid or 0)):
            parent.records.process.python_children.append(child.pid)
    followed = sorted(monitor.followed.values(), key=lambda each: each.records.process.start)
    pythons = (each for each in followed if each.records.process.is_python)
    main = next(pythons, root)
    process = main.records.process
    merge_rows(process, main.records.row_times, main.records.times_imports)
    mark_site_hooks(process)
    if monitor.has_lost_records:
        process.gaps.append("lost")
        has_end = process.finished or outcome.stopped_as or _is_crash(outcome.exit_code)
        if process.has_probe and not (has_end or main.records.silent_since):
            _mark_as_lost(process, since=main.records.last_time)
    process.gaps += ["unknown-importer"] * (not main.records.times_imports)
    _add_unpacking(main, monitor.followed.get(process.parent_pid or 0))

    status = outcome.stopped_as or _status_of(outcome.exit_code)
    if status == "ok" and outcome.unanswered:
        status = "failed"
    if status == "crashed":
        process.error = _crash_error(outcome.exit_code)
    processes = [process, *(each.records.process for each in followed if each is not main)]
    if not settings.sandbox:  # What contained code makes is never in our view of the files.
        describe_opened_files(processes)
    addresses = (address for each in followed for address in each.records.decoder.addresses)
    for each in followed:
        _log_collectors(each)
    recording = Recording(
        target=target,
        status=status,
        exit_code=None if outcome.stopped_as else outcome.exit_code,
        processes=processes,
        machine=describe_machine(processes, addresses),
        launched=outcome.launched,
        cpu_count=cpu_count(),
        cpu_quota=cpu_quota(),
        throttled=outcome.throttled,
        sees_blocked_calls=bool(main.watcher and main.watcher.sees_calls),
        own=list(settings.own),
        until_text=settings.until_text,
        until_port=settings.until_port,
        until_ok=settings.until_ok,
        unanswered=outcome.unanswered,
        python_option=settings.python and checked_interpreter(settings.python),
    )
    if process.has_probe and not settings.sandbox:
        recording.machine.sizes = file_sizes(processes)
    if (settings.until_text or settings.until_port) and not outcome.stopped_as:
        recording.notes.append("The target exited before it was ready, so --until never applied.")
    if status == "failed":
        from importdiag.capture.host.missing_modules import explain_missing_module

        explain_missing_module(recording, plain_environment(settings.environment).get("PATH"))
    return recording


def _add_ending(each: Followed, monitor: Monitor, outcome: Outcome, is_root: bool) -> None:
    process = each.records.process
    parent = monitor.followed.get(process.parent_pid or 0)
    code = parent.records.waits.exit_codes.get(process.pid, process.exit_code) if parent else None
    was_stopped = outcome.stopped_as and process.end == outcome.end
    process.exit_code = None if is_root or was_stopped else code
    if process.exit_code and _is_crash(process.exit_code):
        others = (other for other in monitor.followed.values() if other is not each)
        sent = process.pid, -process.exit_code
        if not any(sent in other.records.waits.signalled for other in others):
            process.error = _crash_error(process.exit_code)


def _children_at(monitor: Monitor, parent: ProcessRecording) -> Callable[[int], list[int]]:
    """One that wrote no journal is known only from the times at which it was seen."""
    lives = {
        pid: (seen.first - FAMILY_INTERVAL, seen.last + FAMILY_INTERVAL)
        for pid, seen in monitor.family.sightings.items()
        if parent.has_looks and seen.parent == parent.pid
    }
    for each in monitor.followed.values() if parent.is_python else ():
        if (child := each.records.process).parent_pid == parent.pid:
            lives[child.pid] = child.start, child.end
    return lambda time: [pid for pid, (start, end) in lives.items() if start <= time <= end]


def _mark_as_lost(process: ProcessRecording, since: int) -> None:
    """The import that was running when the records stopped must not get the rest of the run."""
    since = min(since, process.end)
    for span in process.spans:
        if not span.ended:
            span.end = max(span.start, since)
    process.spans.append(Span("lost", "", process.main_thread, since, process.end))


def _add_unpacking(main: Followed, parent: Followed | None) -> None:
    """A one-file build writes Python to disk and starts itself again. That is its start too."""
    process, written = main.records.process, main.records.python_written
    starter = parent.records.process if parent else None
    if starter and written and not starter.is_python and written > starter.start - FILE_CLOCK_LAG:
        folder = os.path.dirname(process.late_python or "")
        process.spans.append(
            Span("unpack", folder, process.main_thread, starter.start, process.start)
        )
        process.start = starter.start


def _log_collectors(followed: Followed) -> None:
    records, process = followed.records, followed.records.process

    def say(collector: str, what: str) -> None:
        log.info("pid %d: %s: %s", process.pid, collector, what)

    say("journal", f"{process.record_count} records, {process.unreadable_records} unreadable")
    if not process.is_python:
        return
    imports = sum(isinstance(span, ImportSpan) and span.seen_by_probe for span in process.spans)
    if not process.has_probe:
        say("probe", "it never started")
    elif not records.times_imports:
        say("probe", "the import system is of an unknown kind, so a plain finder took over")
    else:
        way = "the native hooks" if process.has_hooks else "PYTHONPATH"
        say("probe", f"{imports} imports on Python {process.python_version}, started by {way}")
    say("files", f"{len(process.opens)} opens of data files")
    if process.importtime:
        say("importtime", f"{len(process.importtime)} rows, through the native hooks")
    if process.has_hooks:
        say("auditor", f"{len(process.libraries)} libraries")
        say(
            "libc hooks", f"{len(process.calls)} calls, {len(process.listings)} batches of listings"
        )
        lacking = "" if process.has_stacks else "; Python's stacks failed their check at start-up"
        timer = f"by signal {records.sample_signal}" if records.sample_signal else "with no timer"
        say("sampler", f"{len(list(process.all_samples()))} samples, {timer}{lacking}")
        say("threads", f"{len(process.threads)} besides the main one, {len(process.wakes)} wakes")
    if process.has_looks:
        say("portable sampler", f"{len(records.looks.rounds)} looks at every thread")
    if followed.watcher:
        blocked = sum(poll.blocked is not None for poll in process.polls)
        blind = "" if followed.watcher.sees_calls else "; it could not see in which call"
        say("watcher", f"{len(process.polls)} polls, {blocked} found it blocked{blind}")
    else:
        say("watcher", "it did not run, as the process had ended")


def _before_any_reaction(outcome: Outcome, monitor: Monitor) -> Outcome:
    """A command gets Ctrl-C when we do, and on a busy machine it unwinds before we notice."""
    processes = [each.records.process for each in monitor.followed.values()]
    # Our own polls stop when the signal comes, though we may take its time only later.
    polls = (poll.time for each in processes for poll in each.polls if poll.time <= outcome.end)
    end = max(polls, default=outcome.end)
    for process in processes:
        reactions = [
            span.end
            for span in process.spans
            if isinstance(span, ImportSpan) and span.error == "KeyboardInterrupt"
        ]
        if process.finished and process.error and process.error.type == "KeyboardInterrupt":
            reactions.append(process.finished)
        if reactions:
            first = min(reactions)
            last = next((poll for poll in reversed(process.polls) if poll.time < first), None)
            end = min(end, last.time if last and last.blocked else first - 1)
    for process in processes:
        if process.finished and process.finished > end:
            process.finished = process.error = None
    return outcome._replace(end=end)


def _status_of(exit_code: int) -> Status:
    return "ok" if exit_code == 0 else "crashed" if _is_crash(exit_code) else "failed"


def _is_crash(exit_code: int) -> bool:
    return exit_code < 0 or exit_code in WINDOWS_FAULTS


def _crash_error(exit_code: int) -> TargetError:
    if (number := -exit_code) < 0:
        return TargetError(f"exception 0x{exit_code:X}", WINDOWS_FAULT_NAMES.get(exit_code, ""))
    try:
        return TargetError(signal.Signals(number).name, signal.strsignal(number) or "")
    except ValueError:
        return TargetError(f"signal {number}")


def _set_lifetime(each: Followed, outcome: Outcome, is_root: bool) -> None:
    records, process = each.records, each.records.process
    clock = process.cpu_clocks[process.main_thread]
    if is_root and records.programs_run <= 1:
        process.start = outcome.launched
        clock.append((process.start, 0))
    elif clock and not (records.programs_run or process.was_forked):
        # Without the auditor its first record comes late, but it has mostly been running so far.
        first_time, first_cpu = min(clock)
        process.start = max(outcome.launched, first_time - first_cpu)
        clock.append((process.start, 0))
    process.start = process.start or records.first_seen or outcome.end
    process.end = max(process.start, min(each.ended or outcome.end, outcome.end))
    _close_spans(process)
    if records.silent_since:
        _mark_as_lost(process, records.silent_since)


def _close_spans(process: ProcessRecording) -> None:
    process.spans = [span for span in process.spans if span.start <= process.end]
    for span in process.spans:
        if not span.ended or span.end > process.end:
            span.end, span.ended = process.end, False
