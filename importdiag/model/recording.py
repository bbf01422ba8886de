"""What the collectors saw in one run. Times are nanoseconds on one monotonic clock."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import field
from functools import cached_property
from itertools import chain
from typing import Literal, NamedTuple

from importdiag.model.dataclass import dataclass
from importdiag.model.environment import Environment
from importdiag.model.imports import ImporttimeRow
from importdiag.model.machine import Machine
from importdiag.model.report import MAIN_THREAD, Run, Status, Syscalls, TargetError
from importdiag.model.stack import NO_STACK, Address, Frame, Stack
from importdiag.model.system_call import SystemCall
from importdiag.model.target import OwnName, Target

MILLISECOND = 1_000_000
# Of the launchers' variables, the one that counts only the ranks of its own node.
LOCAL_RANK = "LOCAL_RANK"

SpanKind = Literal[
    "import", "find", "finder", "bytecode", "compile", "extension-load", "extension-init",
    "search", "map", "relocate", "constructors", "gc", "resolve", "site-hook", "phase",
    "observer", "traced", "start-up", "unpack", "lost", "read-ahead",
]  # fmt: skip


class SearchPath(tuple[str, ...]):
    """The entries of `sys.path` at one time. It has a type of its own so as to be saved once."""


NO_SEARCH_PATH = SearchPath()


@dataclass(slots=True, eq=False)
class Span:
    """A stretch of one thread's time. One that never ended lasts until the process did."""

    kind: SpanKind
    name: str
    thread: int
    start: int
    end: int
    ended: bool = True


@dataclass(slots=True, eq=False)
class ImportSpan(Span):
    # The line that asked for it, then its callers out to a module's body.
    asked_by: tuple[Frame, ...] = ()
    origin: str | None = None
    error: str | None = None
    # The cumulative time in the `-X importtime` row for the same import.
    importtime: int | None = None
    seen_by_probe: bool = True
    by_hand: bool = False


@dataclass(slots=True, eq=False)
class FindSpan(Span):
    origin: str | None = None
    by_finder: tuple[tuple[str, int], ...] = ()
    # `sys.path` as it was then; empty for a submodule, which is looked up in its package.
    search_path: SearchPath = NO_SEARCH_PATH
    # The class of the loader that was found, unless it is one of Python's own.
    loader: str | None = None


@dataclass(slots=True, eq=False)
class CompileSpan(Span):
    cache: str = ""
    cache_was_stale: bool = False
    may_write_cache: bool = True


@dataclass(slots=True, eq=False)
class LoadedLibrary:
    path: str
    thread: int
    start: int
    load_address: int = 0
    loaded_by: Stack = NO_STACK
    tries_in_library_path: int = 0
    relocation_weight: int = 0
    shares_relocation: bool = False
    constructor_count: int = 0
    # The constructors slow enough to be worth a name, with their durations.
    constructors: list[tuple[Address, int]] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class LibrarySpan(Span):
    library: LoadedLibrary | None = None


@dataclass(slots=True, eq=False)
class Sample:
    """Where the thread was when its CPU timer fired."""

    time: int
    stack: Stack
    # The system call that had just returned; "?" if its number could not be read.
    system_call: str | None = None
    path: str | None = None
    in_callback: bool = False
    hook: Address | None = None


BlockKind = Literal[
    "sleep", "lock", "file-lock", "file", "page-fault", "socket", "listening", "pipe", "child",
    "device", "input", "stopped", "other",
]  # fmt: skip


# What a wait on a lock is for. "lock" is one of Python's, and "mutex" a native one.
Awaited = Literal["thread", "future", "lock", "gil", "mutex"]
# The holder of a lock whose owner is none of the living threads.
NO_THREAD = -1


@dataclass(slots=True, eq=False)
class Blocked:
    """One blocking call, as seen from outside."""

    kind: BlockKind
    call: str | None = None
    subject: str | None = None
    inode: int | None = None
    # Whether a wait on a lock gives up by itself.
    has_time_limit: bool = False
    # How long an event loop's wait may last.
    time_limit: int | None = None
    stack: Stack = NO_STACK
    # The children that could end the wait.
    children: tuple[int, ...] = ()
    last_path: str | None = None
    paths_asked: int = 0
    children_polled: int = 0
    # These four are looked for only in a long wait. `holder` is the thread that has what it awaits,
    # or the process that has the file locked, and `peers` are those at the descriptor's other end.
    awaits: Awaited | None = None
    holder: int | None = None
    peers: tuple[int, ...] = ()
    # The module whose import it waits for.
    module_lock: str | None = None
    # Set where no native stack can tell that the lock is the GIL.
    is_for_the_gil: bool = False
    # Only in a recording that has no `threads`: a few looks at them during a wait on a lock.
    other_threads: list[ThreadState] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class ThreadState:
    thread: int
    name: str
    stack: Stack
    blocked: Blocked | None


class Poll(NamedTuple):
    """A thread's counters, read from outside. They are -1 where the kernel has none."""

    time: int
    cpu: int
    queued: int
    switches: int
    blocked: Blocked | None
    # The switches that it asked for, by blocking.
    sleeps: int = -1
    bytes_read: int = -1


@dataclass(slots=True, eq=False)
class ThreadRecording:
    """A thread other than the main one."""

    start: int
    # None while it lives.
    end: int | None = None
    # When its function returned.
    finished: int | None = None
    name: str | None = None
    is_python: bool = False
    creator: int | None = None
    # The exception that ended it, without its message.
    error: TargetError | None = None
    samples: list[Sample] = field(default_factory=list)
    polls: list[Poll] = field(default_factory=list)


class Wake(NamedTuple):
    """`waker` ended a wait on a lock that `waiter` was in from `start` to `end`. With no waiter,
    it made the kind of write that wakes an event loop, in that time."""

    waker: int
    waiter: int | None
    start: int
    end: int


class Message(NamedTuple):
    """A thread wrote to a descriptor, or posted a semaphore that another process waited on."""

    time: int
    thread: int


class GreenSleep(NamedTuple):
    """A sleep of gevent's or eventlet's, which their event loop carries out."""

    thread: int
    start: int
    end: int
    stack: Stack


# "ready" is the printing of the text that `--until` awaits.
CallKind = Literal[
    "spawn", "connect", "listen", "ready", "resolve", "sleep", "dlopen", "hook", "list",
]  # fmt: skip


@dataclass(slots=True, eq=False)
class Call:
    kind: CallKind
    thread: int
    time: int
    subject: str
    stack: Stack
    # The socket of a `connect`.
    inode: int | None = None
    # Whether a `spawn` hands its subject to the shell.
    is_shell_line: bool = False
    # Whether a `connect` succeeded. None if that was not observed.
    has_connected: bool | None = None
    # What the subject of a `spawn` is joined from, unless it is a shell line.
    words: list[str] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class Listing:
    """A batch of folders listed under one root. From outside, one folder that was found open."""

    thread: int
    start: int
    end: int
    root: str
    stack: Stack
    folders: int = 0
    entries: int = 0
    # A file that was looked for just before, and not found.
    missing: str | None = None


@dataclass(slots=True, eq=False)
class FileOpen:
    """One successful open of a data file. Modules, bytecode and libraries are left out."""

    thread: int
    time: int
    # Absolute.
    path: str
    stack: Stack = NO_STACK
    is_write: bool = False
    # Of a write: its folder no longer existed once the run had ended.
    is_folder_gone: bool = False
    # Of a file that was read more than once: its size in bytes, once the run had ended.
    size: int | None = None


PathUseKind = Literal["read", "list", "look"]


class PathUse(NamedTuple):
    """The first time that a path was read, listed or otherwise asked about. The import system's
    looks and reads for a module are left out."""

    time: int
    how: PathUseKind
    # Absolute.
    path: str


class MemoryUse(NamedTuple):
    """A process's resident set in bytes, and the part of it that no file backs."""

    time: int
    # The thread that read it, just before an import of its own began or ended. 0 from outside.
    thread: int
    resident: int
    anonymous: int

    @property
    def tells_files_apart(self) -> bool:
        """A sandbox such as gVisor counts every page as anonymous."""
        return self.anonymous < self.resident


class Worker(NamedTuple):
    name: str
    function: str
    number: int | None


@dataclass(eq=False)
class KitRecording:
    """What a kit told of itself."""

    folder: str | None = None
    # By the name of each source module: "packed", "stale" or "absent".
    modules: dict[str, str] = field(default_factory=dict)
    # Why it could not be used.
    off: str | None = None


@dataclass(eq=False)
class ProcessRecording:
    pid: int
    start: int = 0
    end: int = 0
    parent_pid: int | None = None
    command: list[str] = field(default_factory=list)
    # What its parent asked for. A shell or a launcher may have replaced itself since.
    first_command: list[str] = field(default_factory=list)
    is_python: bool = False
    has_probe: bool = False
    has_hooks: bool = False
    has_stacks: bool = False
    # The probe's own sampler ran, as no other collector could read its stacks or name its waits.
    has_looks: bool = False
    # It was running already, so all that is known of it comes from looks at its stacks.
    is_seen_from_outside: bool = False
    was_forked: bool = False
    python_version: str | None = None
    executable: str | None = None
    folder: str | None = None
    script: str | None = None
    search_path: SearchPath = NO_SEARCH_PATH
    rank: int | None = None
    # The launchers' variables that it started with, the innermost launcher's first.
    rank_variables: dict[str, int] = field(default_factory=dict)
    # How many ranks the launcher that gave `rank` has.
    job_size: int | None = None
    # The interpreter's library, if the program loaded it by itself.
    late_python: str | None = None
    worker: Worker | None = None
    preloaded: list[str] = field(default_factory=list)
    traces_allocations: bool = False
    python_children: list[int] = field(default_factory=list)
    # When the program's own first statement ran, and when its last had.
    main_start: int | None = None
    finished: int | None = None
    # The exception that ended it, or a signal that no other process of the job had sent.
    error: TargetError | None = None
    # Of a child. It is negative for a signal.
    exit_code: int | None = None

    main_thread: int = 0
    spans: list[Span] = field(default_factory=list)
    # By thread: pairs of a time and the CPU time used by then.
    cpu_clocks: dict[int, list[tuple[int, int]]] = field(default_factory=lambda: defaultdict(list))
    libraries: list[LoadedLibrary] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    listings: list[Listing] = field(default_factory=list)
    opens: list[FileOpen] = field(default_factory=list)
    paths_used: list[PathUse] = field(default_factory=list)
    # The kinds of which there were more than that holds.
    capped_uses: list[PathUseKind] = field(default_factory=list)
    kit: KitRecording | None = None
    importtime: list[ImporttimeRow] = field(default_factory=list)
    sampling_cost: int = 0
    record_count: int = 0
    unreadable_records: int = 0
    # What the collectors had to leave out, by the names in analysis/gaps.py.
    gaps: list[str] = field(default_factory=list)

    polls: list[Poll] = field(default_factory=list)
    memory: list[tuple[int, int]] = field(default_factory=list)
    # The probe's readings, and the watcher's latest.
    memory_steps: list[MemoryUse] = field(default_factory=list)
    memory_last_seen: MemoryUse | None = None
    # In bytes: what a fork was last found to share with its parent, and the most that was its own.
    inherited_memory: int | None = None
    most_private: int | None = None
    most_threads: int = 1
    major_faults: int = 0
    kernel_cpu: int = 0
    bytes_read: int = 0
    # Every thread, at the moment when the target was stopped.
    threads_at_stop: list[ThreadState] = field(default_factory=list)

    # `samples` and `polls` above are the main thread's.
    threads: dict[int, ThreadRecording] = field(default_factory=dict)
    wakes: list[Wake] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    green_sleeps: list[GreenSleep] = field(default_factory=list)

    def samples_of(self, thread: int) -> list[Sample]:
        other = self.threads.get(thread)
        return self.samples if thread == self.main_thread else other.samples if other else []

    def polls_of(self, thread: int) -> list[Poll]:
        other = self.threads.get(thread)
        return self.polls if thread == self.main_thread else other.polls if other else []

    def note_private(self, use: MemoryUse) -> None:
        """Pages of files never count, as any other process can share them. Those that a fork shares
        with its parent count for the parent, so that a job's figures can be added up."""
        is_known = self.inherited_memory is not None or not self.was_forked
        if is_known and use.tells_files_apart and not self.finished:
            self.note_unshared(use.anonymous - (self.inherited_memory or 0))

    def note_unshared(self, size: int) -> None:
        self.most_private = max(self.most_private or 0, size)

    def was_packed(self, module: str | None) -> bool:
        return self.kit is not None and self.kit.modules.get(module or "") == "packed"

    def all_samples(self) -> Iterator[Sample]:
        return chain(self.samples, *(thread.samples for thread in self.threads.values()))

    def all_polls(self) -> Iterator[Poll]:
        return chain(self.polls, *(thread.polls for thread in self.threads.values()))

    def thread_name(self, thread: int) -> str:
        other = self.threads.get(thread)
        return MAIN_THREAD if thread == self.main_thread else (other and other.name) or str(thread)

    @property
    def is_instrumented(self) -> bool:
        """Whether its imports were seen."""
        return self.has_probe or self.is_seen_from_outside

    @cached_property
    def variables(self) -> set[tuple[str, str]]:
        """Each name and value that its environment has had, if that was asked for. Some are secret,
        so this is no field, and is never saved."""
        return set()

    @cached_property
    def has_open_spans(self) -> bool:
        return not all(span.ended for span in self.spans)

    @property
    def was_traced(self) -> bool:
        """Whether strace was attached to it for a moment."""
        return any(span.kind == "traced" for span in self.spans)


@dataclass(eq=False)
class Trace:
    """One process's system calls, with the recording that they are to be lined up with."""

    process: ProcessRecording
    # Read from the log as they are asked for, so only once, and only while the run's folder exists.
    calls: Iterator[SystemCall]
    # What to subtract from the log's times, in nanoseconds, to get the recording's.
    clock_offset: int
    is_complete: bool


@dataclass
class TracedWalk:
    root: str
    folders: int
    entries: int
    module: str | None
    library: str | None
    # A file that was looked for just before, and not found.
    missing: str | None


@dataclass
class TraceSummary:
    """What is kept of a trace, whose calls can number millions."""

    syscalls: Syscalls
    walks: list[TracedWalk]


@dataclass(eq=False)
class Recording:
    """All that the analysis of one run reads."""

    target: Target
    status: Status
    exit_code: int | None
    # The main process comes first. Those that are not Python are here too.
    processes: list[ProcessRecording]
    machine: Machine
    # Of a process that was running already, this is long before its `start`.
    launched: int
    notes: list[str] = field(default_factory=list)
    cpu_count: int = 1
    cpu_quota: float | None = None
    throttled: int = 0
    sees_blocked_calls: bool = False
    # From a burst of strace during this run, or from a second run.
    trace: TraceSummary | None = None
    # What `--own` named, and what ended the run.
    own: list[OwnName] = field(default_factory=list)
    until_text: str | None = None
    until_port: int | None = None
    until_ok: str | None = None
    # How long that command took with no server, and how its last attempt ended if none succeeded.
    attempt_time: int = 0
    unanswered: TargetError | None = None
    python_option: str | None = None

    @cached_property
    def by_pid(self) -> dict[int | None, ProcessRecording]:
        return {process.pid: process for process in self.processes}

    def ancestors_of(self, process: ProcessRecording) -> list[ProcessRecording]:
        """Its parent comes first."""
        line = [process]
        while (parent := self.by_pid.get(line[-1].parent_pid)) and parent not in line:
            line.append(parent)
        return line[1:]


# Changes a recording before it is analysed.
Masker = Callable[[Recording], None]


@dataclass(eq=False)
class Measurement:
    """The recordings behind one report, and what else it says. `--save-recording` saves this."""

    described: Recording
    # The first of several runs, if that is not the one described.
    first: Recording | None = None
    runs: list[Run] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Ctrl-C came after the described run had ended.
    was_interrupted: bool = False
    environment: Environment | None = None
    host: str | None = None
    tool_version: str | None = None
