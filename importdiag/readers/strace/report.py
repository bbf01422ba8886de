"""Makes a report of an strace log. Times come from its clock and from -T, never from arguments."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import field
from weakref import WeakKeyDictionary

from importdiag.analysis.labels import fs_walk, network, subprocess, wait
from importdiag.analysis.labels.label import Wording
from importdiag.analysis.syscalls import Tally, ranked, slowest
from importdiag.analysis.timeline.traced_walks import MOST_WALKS, OPENS, QUOTED, TracedWalks
from importdiag.analysis.timeline.walks import Walk
from importdiag.model.dataclass import dataclass
from importdiag.model.kinds import is_worth_showing
from importdiag.model.machine import GPU_NAME_TABLE
from importdiag.model.paths import basename, is_python_program
from importdiag.model.report import (
    CallGroup,
    CallTotal,
    Finding,
    LedgerRow,
    Process,
    Report,
    Side,
    Syscalls,
)
from importdiag.model.system_call import SystemCall, unescape
from importdiag.readers.collectors.prefixes import Label
from importdiag.readers.logged_processes import focus_among, name_processes
from importdiag.readers.logs import NativeFrame
from importdiag.readers.reported_tree import add_breakdowns
from importdiag.readers.strace.meanings import SLEEP, STARTS, CallMeanings, Meaning, caller_in

LIMITS = (
    "An strace log has no Python lines, and tracing slows each call. For modules and true times, "
    "run the same target under importdiag."
)
IN_EVERY_WHOLE_TRACE = ("mmap", "close", "rt_sigaction")
MOST_FRAMES = 12
# These bound the memory that a log of any length takes. What is beyond them is counted together.
MOST_THREADS, MOST_CALL_NAMES, MOST_LIBRARIES, MOST_WAITS = 10_000, 500, 200, 100_000
OTHER_THREADS, OTHER_CALLS, OTHER_LIBRARIES = -1, "other", "other libraries"
OTHER_SUBJECTS = {"network": "other hosts", "subprocess": "", "wait": OTHER_CALLS}
# Matching a quoted text takes many times its size, and only a listing is of use beyond this.
LONGEST_ARGUMENTS = 65_536
# A report quotes far less of a call than this.
LONGEST_QUOTED, LONGEST_NAME = 1000, 255


@dataclass
class _Thread:
    tally: Tally = field(default_factory=Tally)
    program: str | None = None
    # Seconds: in all calls, in those on files, and by cause and subject.
    in_calls: float = 0.0
    on_files: float = 0.0
    waited: float = 0.0
    waits: dict[tuple[str, str], float] = field(default_factory=lambda: defaultdict(float))
    first: float | None = None
    last: float = 0.0
    modules_loaded: int = 0
    exited: bool = False
    # Without -T: a blocking call, which lasted at most until the thread's next.
    blocked: tuple[Meaning, float] | None = None


@dataclass
class _WalkTime:
    thread: int | None
    # The innermost frames of its first listing, and the walker among all of them.
    frames: list[NativeFrame]
    caller: NativeFrame | None
    seconds: float = 0.0
    on_files: float = 0.0
    # At its latest listing: the time, and the thread's `on_files`, `waited` and `modules_loaded`.
    latest: tuple[float, float, float, int] | None = None


class StraceSummary:
    """Takes calls one at a time, so that a log of any length fits in memory."""

    def __init__(self, parse_frames: Callable[[list[str]], list[NativeFrame]]) -> None:
        self._parse_frames = parse_frames
        self._threads: dict[int | None, _Thread] = {}
        self._children: set[str] = set()
        self._libraries: dict[str, Tally] = defaultdict(Tally)
        self._meanings = CallMeanings()
        self._listed, self._opened = TracedWalks(True), TracedWalks(True)
        # Most walks come to nothing, and their times go with them.
        self._walk_times: WeakKeyDictionary[Walk, _WalkTime] = WeakKeyDictionary()
        self._wait_count = 0
        self._names: set[str] = set()
        self._latest: _Thread | None = None
        self._has_durations = self._has_fine_times = False
        self._has_python = self._has_walkers_stack = False

    @property
    def is_empty(self) -> bool:
        return not self._threads

    @property
    def has_python(self) -> bool:
        return self._has_python or any(each.modules_loaded for each in self._threads.values())

    def add(self, call: SystemCall, stack: list[str]) -> None:
        if call.name not in self._names:
            if len(self._names) >= MOST_CALL_NAMES or len(call.name) > LONGEST_NAME:
                call = call._replace(name=OTHER_CALLS)
            self._names.add(call.name)
        if len(call.arguments) > LONGEST_ARGUMENTS and not call.name.startswith("getdents"):
            call = call._replace(arguments=call.arguments[:LONGEST_ARGUMENTS])
        program = _program_of(call) if call.name == "execve" else None
        key = call.thread if call.thread in self._threads else self._admit(call.thread, program)
        thread, frames = self._threads[key], self._parse_frames(stack) if stack else []
        caller = caller_in(frames) if frames else None
        library = self._count(call, thread, caller)
        self._book(call, thread)
        if call.name in STARTS and len(self._children) < 2 * MOST_THREADS:
            self._children.add(call.result[:LONGEST_NAME].partition("<")[0])
        elif program is not None and key != OTHER_THREADS:
            thread.program = program
            self._has_python |= is_python_program(program)
        elif call.name in OPENS and '.pyc"' in call.arguments:
            thread.modules_loaded += 1
        elif call.name == "exit_group":
            thread.exited = True

        for walk in self._walks_of(call, library):
            if (time := self._walk_times.get(walk)) is None:
                time = self._walk_times[walk] = _WalkTime(key, frames[:MOST_FRAMES], caller)
                self._has_walkers_stack |= bool(frames)
            _extend(time, call, thread)

    def _admit(self, thread: int | None, program: str | None) -> int | None:
        """The first Python process is the one to describe, however late it comes."""
        is_first_python = program and not self._has_python and is_python_program(program)
        key = thread if len(self._threads) < MOST_THREADS or is_first_python else OTHER_THREADS
        if key not in self._threads:
            self._threads[key] = _Thread()
        return key

    def _count(self, call: SystemCall, thread: _Thread, caller: NativeFrame | None) -> str | None:
        """Returns the library that it was counted for."""
        if len(call.arguments) + len(call.result) + len(call.error or "") > LONGEST_QUOTED:
            call = call._replace(
                arguments=call.arguments[:LONGEST_QUOTED],
                result=call.result[:LONGEST_QUOTED],
                error=call.error and call.error[:LONGEST_NAME],
            )
        thread.tally.add(call)
        if caller is None:
            return None
        has_room = caller.library in self._libraries or len(self._libraries) < MOST_LIBRARIES
        library = caller.library if has_room else OTHER_LIBRARIES
        self._libraries[library].add(call)
        return library

    def _walks_of(self, call: SystemCall, library: str | None) -> Sequence[Walk]:
        walks = self._listed.add(call, None, library)
        if not self._lists_folders:  # As with -e trace=file: an opened folder is taken as listed.
            self._opened.add(call, None, library)
            if call.name in OPENS and not call.error and "O_DIRECTORY" in call.arguments:
                listing = call._replace(name="getdents64", arguments=call.result)
                walks = self._opened.add(listing, None, library)
        return walks

    @property
    def _lists_folders(self) -> bool:
        return "getdents64" in self._names or "getdents" in self._names

    def _book(self, call: SystemCall, thread: _Thread) -> None:
        meaning, seconds = self._meanings.of(call), call.duration or 0.0
        self._has_durations |= call.duration is not None
        thread.in_calls += seconds
        if meaning and meaning.cause == "filesystem":
            thread.on_files += seconds
        elif meaning and seconds:
            self._add_wait(thread, meaning, seconds)
        if call.time is None:
            return
        self._has_fine_times |= call.time % 1 > 0
        thread.first = call.time if thread.first is None else thread.first
        thread.last = max(thread.last, call.time + seconds)
        self._end_wait(thread, call.time)
        # On standard error, a process loses its id when its last child has gone.
        if call.thread is None and self._latest and not self._latest.exited:
            self._end_wait(self._latest, call.time)
        self._latest = thread
        blocks = meaning and (meaning == SLEEP or meaning.cause in ("subprocess", "network"))
        thread.blocked = (meaning, call.time) if meaning and blocks else None

    def _end_wait(self, thread: _Thread, time: float) -> None:
        if thread.blocked and self._has_fine_times and not self._has_durations:
            self._add_wait(thread, thread.blocked[0], max(0, time - thread.blocked[1]))
        thread.blocked = None

    def _add_wait(self, thread: _Thread, meaning: Meaning, seconds: float) -> None:
        if meaning not in thread.waits:
            self._wait_count += 1
            if self._wait_count > MOST_WAITS and meaning != SLEEP:
                meaning = Meaning(meaning.cause, OTHER_SUBJECTS[meaning.cause])
        thread.waits[meaning] += seconds
        thread.waited += seconds

    def _main_threads(self) -> list[int | None]:
        """The first Python process, or else the first. On standard error it has two names."""
        roots = [each for each in self._threads if str(each) not in self._children]
        first = roots[:2] if None in roots[:1] else roots[:1] or list(self._threads)[:1]
        pythons = [
            each for each, seen in self._threads.items() if is_python_program(seen.program or "")
        ]
        loads_modules = any(self._threads[each].modules_loaded for each in first)
        return first if not pythons or loads_modules or pythons[0] in first else pythons[:1]

    def report(self) -> Report:
        ids = self._main_threads()
        main = [self._threads[each] for each in ids]
        starts = [each.first for each in main if each.first is not None]
        span = max(each.last for each in main) - min(starts) if starts else 0
        walks = {
            walk: self._walk_times[walk]
            for walk in (self._listed if self._lists_folders else self._opened).walks
        }
        waits: dict[tuple[str, str], float] = defaultdict(float)
        for thread in main:
            for (cause, subject), seconds in thread.waits.items():
                waits[cause, self._child(subject) if cause == "subprocess" else subject] += seconds

        by_cause: dict[tuple[Side, str], float] = defaultdict(float)
        by_cause["system", "filesystem"] = sum(each.on_files for each in main)
        for walk, time in walks.items():
            if time.thread in ids:
                by_cause["system", "filesystem"] -= time.on_files
                by_cause[_side(walk, time), "filesystem"] += time.seconds
        for (cause, _), seconds in waits.items():
            by_cause["system", cause] += seconds
        booked = sum(by_cause.values())
        wall = max(span, booked, sum(each.in_calls for each in main))
        by_cause["system", "unattributed"] = wall - booked
        ledger = [LedgerRow(*key, _ms(each)) for key, each in by_cause.items() if _ms(each) > 0]
        wall_ms = round(sum(row.ms for row in ledger), 3)

        program = next((each.program for each in main if each.program), None)
        actor = program or "the process"
        findings = [
            _walk_finding(walk, time, self._threads[time.thread].program or actor)
            for walk, time in walks.items()
        ]
        for (cause, subject), seconds in waits.items():
            if is_worth_showing(_ms(seconds), wall_ms):
                title, advice = _wording(actor, Meaning(cause, subject))
                findings.append(
                    Finding(cause, "system", _ms(seconds), title, subject=subject, advice=advice)
                )
        findings.sort(key=lambda finding: (-finding.ms, -(finding.count or 0)))
        others = {key: each for key, each in self._threads.items() if key not in ids}
        tallies = {_thread_name(key, each.program): each.tally for key, each in others.items()}
        tallies[_thread_name(ids[-1], program)] = Tally.of(each.tally for each in main)
        syscalls = Syscalls("log", True, ranked(tallies), ranked(self._libraries))
        notes = [*self._notes(bool(starts), len(walks)), LIMITS]
        report = _report(ids[-1], wall_ms, ledger, findings, syscalls, notes)
        # A log of only some calls would not show the exit either.
        if self._names.issuperset(IN_EVERY_WHOLE_TRACE) and not any(each.exited for each in main):
            report.status, syscalls.complete = "incomplete", False
            notes.insert(0, "The log ends before the process exits: it was cut off, or killed.")
        return report

    def _child(self, pid: str) -> str:
        child = self._threads.get(int(pid)) if pid.isdigit() and len(pid) < 11 else None
        return (child and child.program) or "a child process"

    def _notes(self, has_times: bool, walks: int) -> Iterator[str]:
        if not (has_times or self._has_durations):
            yield "The log has no times, so it gives only counts. Add -ttt -T to strace."
        elif not has_times:
            yield "The log has no timestamps, so the time between calls is missing. Add -ttt."
        elif not self._has_fine_times:
            yield (
                "The log's timestamps are whole seconds, from -t or from a log collector, so its "
                "times are rough. Use -ttt -T."
            )
        elif not self._has_durations:
            yield "The log has no durations, so a wait is timed up to the next call. Add -T."
        if not self._names.intersection(OPENS) and self._lists_folders:
            yield (
                "The log has no open calls, so a walk cannot be told from the import system's "
                "own search, and without -y it cannot be seen."
            )
        if walks and not self._has_walkers_stack:
            yield "With -k, strace would also name the code that walks."
        if walks == MOST_WALKS:
            yield f"Only the {MOST_WALKS:,} largest walks are listed."
        if OTHER_THREADS in self._threads:
            yield f"Threads and processes after the first {MOST_THREADS:,} are counted together."
        if self._wait_count > MOST_WAITS:
            yield f"Waits for anything but the first {MOST_WAITS:,} subjects are counted together."


def _program_of(call: SystemCall) -> str | None:
    path = None if call.error else QUOTED.match(call.arguments)
    return basename(unescape(path[1]))[:LONGEST_NAME] if path else None


def _extend(time: _WalkTime, call: SystemCall, thread: _Thread) -> None:
    """Between two listings the walk's own code ran, unless the thread went on to import."""
    seconds = call.duration or 0.0
    now = (call.time or 0.0) + seconds
    on_files = elapsed = seconds
    if time.latest and time.latest[3] == thread.modules_loaded:
        on_files = thread.on_files - time.latest[1]
        elapsed = 0 if call.time is None else now - time.latest[0] - thread.waited + time.latest[2]
    time.on_files += on_files
    time.seconds += max(elapsed, on_files)
    time.latest = now, thread.on_files, thread.waited, thread.modules_loaded


def _ms(seconds: float) -> float:
    return round(1000 * seconds, 3)


def _side(walk: Walk, time: _WalkTime) -> Side:
    """Only a stack tells Python from native code."""
    return "native" if walk.library else "python" if time.frames else "system"


def _thread_name(key: int | None, program: str | None) -> str:
    if key == OTHER_THREADS:
        return "(other threads and processes)"
    return f"({program or 'thread'}{'' if key is None else f' {key}'})"


def _wording(actor: str, meaning: Meaning) -> Wording:
    if meaning == SLEEP:
        return wait.sleep_wording(actor)
    if meaning.cause == "network":
        return network.wording(actor, meaning.subject)
    if meaning.cause == "subprocess":
        return subprocess.wording(actor, meaning.subject)
    return wait.call_wording(actor, meaning.subject)


def _walk_finding(walk: Walk, time: _WalkTime, program: str) -> Finding:
    actor = basename(walk.library) if walk.library else program
    caller = time.caller
    # Without stacks, what it looked for can still show that native code walks.
    is_native = bool(walk.library) or basename(walk.missing or "") == GPU_NAME_TABLE
    title, advice = fs_walk.wording(actor, walk, is_native)
    return Finding(
        "fs-walk",
        _side(walk, time),
        _ms(time.seconds),
        title,
        library=walk.library,
        symbol=caller and (caller.symbol or f"{actor}+{caller.offset}"),
        subject=walk.root,
        count=walk.entries or None,
        advice=advice,
        call_path=[frame.symbol for frame in time.frames if frame.symbol][::-1],
        evidence=list(fs_walk.evidence_of(walk, names_missing=True)),
    )


def report_of_sources(summaries: Mapping[Label, StraceSummary]) -> Report:
    """A process for each source. The first that ran Python is the main one."""
    labels = sorted(summaries, key=lambda label: not summaries[label].has_python)
    reports = [summaries[label].report() for label in labels]
    whole = reports[0]
    if len(reports) == 1:
        return whole
    whole.processes = [report.main for report in reports]
    name_processes(whole.processes, labels)
    whole.focus_index = focus_among(whole.processes)
    by_module: list[CallGroup] = []
    by_library: list[CallGroup] = []
    for number, calls in enumerate(filter(None, (report.syscalls for report in reports)), 1):
        # Two containers may well have the same pids. A label may be private, and a number is not.
        for group in (*calls.by_module, *calls.by_library):
            group.name += f" in process {number}" * (number > 1)
        by_module += calls.by_module
        by_library += calls.by_library
    is_complete = all(report.status == "ok" for report in reports)
    whole.status = "ok" if is_complete else "incomplete"
    whole.syscalls = Syscalls("log", is_complete, slowest(by_module), slowest(by_library))
    notes = dict.fromkeys(note for report in reports for note in report.notes if note != LIMITS)
    count = f"The log holds the traces of {len(reports)} sources, each shown as one process."
    whole.notes = [count, *notes, LIMITS]
    return whole


def report_of_table(totals: Sequence[CallTotal]) -> Report:
    """The table of `strace -c`."""
    by_call = sorted(totals, key=lambda total: (-total.ms, -total.calls))
    groups = [CallGroup(each.name, each.calls, each.failures, each.ms, [each]) for each in by_call]
    wall_ms = round(sum(total.ms for total in totals), 3)
    note = (
        "A table from strace -c has only totals: time in the kernel (or in calls, with -w), not "
        "the run's. It names no file, so it cannot show a walk. Use strace -f -ttt -T -y."
    )
    ledger = [LedgerRow("system", "unattributed", wall_ms)]
    return _report(None, wall_ms, ledger, [], Syscalls("log", True, groups), [note])


def _report(
    pid: int | None,
    wall_ms: float,
    ledger: list[LedgerRow],
    findings: list[Finding],
    syscalls: Syscalls,
    notes: list[str],
) -> Report:
    ledger.sort(key=lambda row: -row.ms)
    main = Process(pid, "", wall_ms, ledger=ledger, findings=findings)
    name_processes([main], [()])
    add_breakdowns([main])
    return Report("ok", wall_ms, ledger, findings, [main], notes, syscalls=syscalls)
