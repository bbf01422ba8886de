"""One thread's time, from start to end, in slices that each have exactly one side and cause."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import field
from typing import Literal, TypeVar

from importdiag.analysis.timeline.nesting import Position, segments
from importdiag.analysis.timeline.thread_states import State, Stretch, thread_states
from importdiag.analysis.timeline.waits import Wait, explain_waits
from importdiag.model.dataclass import dataclass
from importdiag.model.paths import below_standard_library
from importdiag.model.recording import (
    MILLISECOND,
    Blocked,
    Call,
    ImportSpan,
    Poll,
    ProcessRecording,
    Sample,
    Span,
)
from importdiag.model.report import WAITING_FOR_A_CPU, LedgerRow, Side
from importdiag.model.stack import NO_STACK, Frame, Stack
from importdiag.model.units import duration

Stage = Literal["start-up", "program", "shutdown"]
Key = TypeVar("Key", bound=Hashable)

PHASES: dict[str, tuple[Side, str]] = {
    "find": ("python", "find"),
    "finder": ("python", "find"),
    "bytecode": ("python", "bytecode"),
    "compile": ("python", "compile"),
    "gc": ("python", "gc"),
    "search": ("native", "link"),
    "map": ("native", "link"),
    "relocate": ("native", "link"),
    "constructors": ("native", "constructor"),
    "extension-load": ("native", "constructor"),
    "extension-init": ("native", "constructor"),
    "resolve": ("python", "network"),
    "observer": ("system", "observer"),
    "start-up": ("python", "interpreter"),
    "lost": ("system", "unattributed"),
    "unpack": ("native", "filesystem"),
    "read-ahead": ("python", "filesystem"),
}
ASIDE_BY_CAUSE = {
    "scheduler": WAITING_FOR_A_CPU,
    "observer": "observer",
    "gc": "garbage collection",
    "interpreter": "interpreter",
}
ASIDE_BY_STAGE = {"start-up": "interpreter", "shutdown": "exit"}
# These run across the others rather than within them.
OVERLAYS = ("phase", "traced")
FILE_CALLS = frozenset((
    "open", "openat", "openat2", "stat", "lstat", "fstat", "newfstatat", "statx", "access",
    "faccessat", "faccessat2", "readlink", "readlinkat", "getdents", "getdents64", "statfs",
    "mkdir", "mkdirat", "unlink", "unlinkat", "rename", "renameat", "fsync", "fdatasync",
))  # fmt: skip
CTYPES = ("ctypes/__init__.py", "ctypes\\__init__.py")
# Any module may meet these waits without asking for them.
AMBIENT_WAITS = ("file", "page-fault")
WAITS_AFTER_CALL = {"spawn": ("child", "pipe"), "connect": ("socket",), "sleep": ("sleep",)}
# How much CPU time of another module a sample may speak for.
SAMPLE_REACH = 25 * MILLISECOND
# A finding names one part of its time, such as a function, only if that has over this share of it.
MAJORITY = 0.5
MOST_LINES = 5


@dataclass(slots=True, eq=False)
class Slice:
    start: int
    end: int
    state: State
    stage: Stage
    owner: ImportSpan | None
    phase: Span | None
    site_hook: Span | None
    blocked: Blocked | None
    side: Side = "system"
    cause: str = "unattributed"
    subject: str | None = None
    stack: Stack = NO_STACK
    sample: Sample | None = None
    # The import that `stack` was taken in. A module too quick to be sampled borrows one.
    stack_owner: ImportSpan | None = None
    thread: int = 0
    # The wait of another thread's that this work stands in for.
    waiter: Slice | None = None
    # Set where the time was a wait for the GIL. It is `thread` itself if this is the holder's work.
    gil_holder: int | None = None
    # The thread that a polling loop was for, if that one was done already.
    overslept: int | None = None
    # The child that it waited for.
    child: int | None = None
    # These are read many times, so they are worked out once. To change the start, the end or the
    # phase, use `replace`.
    length: int = field(init=False)
    phase_kind: str | None = field(init=False)

    def __post_init__(self) -> None:
        self.length = self.end - self.start
        self.phase_kind = self.phase.kind if self.phase else None


def phase_name(piece: Slice) -> str | None:
    return piece.phase.name if piece.phase else None


def to_ms(nanoseconds: float) -> float:
    """To the microsecond. Rounding to a number of digits is several times slower."""
    return round(nanoseconds / 1000) / 1000


def total_ms(slices: Iterable[Slice]) -> float:
    return sum([piece.length for piece in slices]) / MILLISECOND


def grouped(slices: Iterable[Slice], key: Callable[[Slice], Key | None]) -> dict[Key, list[Slice]]:
    """Costliest group first. Slices whose key is None are left out."""
    groups: dict[Key, list[Slice]] = defaultdict(list)
    for piece in slices:
        if (name := key(piece)) is not None:
            groups[name].append(piece)
    if len(groups) < 2:
        return dict(groups)
    return dict(sorted(groups.items(), key=lambda item: -total_ms(item[1])))


def heaviest(slices: Iterable[Slice], key: Callable[[Slice], Key | None]) -> Key | None:
    return next(iter(grouped(slices, key)), None)


def is_mostly(slices: Collection[Slice], holds: Callable[[Slice], object]) -> bool:
    return total_ms(filter(holds, slices)) > MAJORITY * total_ms(slices)


def with_times(groups: Mapping[str, list[Slice]], most: int | None = None) -> str:
    """The first few groups on one line, as in "read 3 ms, write 2 ms"."""
    first = list(groups)[:most]
    return ", ".join(f"{name} {duration(total_ms(groups[name]))}" for name in first)


def time_lines(groups: Mapping[str, list[Slice]]) -> list[str]:
    """For names that are too long to share a line."""
    return [f"{duration(total_ms(groups[name]))}: {name}" for name in list(groups)[:MOST_LINES]]


def aside_of(piece: Slice) -> str:
    """The name of its row, if it is not a part of the program's own start."""
    by_stage = None if piece.cause in ("scheduler", "observer") else ASIDE_BY_STAGE.get(piece.stage)
    return by_stage or ASIDE_BY_CAUSE.get(piece.cause, "")


def ledger_of(slices: Iterable[Slice]) -> list[LedgerRow]:
    totals: dict[tuple[Side, str], int] = defaultdict(int)
    for piece in slices:
        totals[piece.side, piece.cause] += piece.length
    ranked = sorted(totals.items(), key=lambda item: -item[1])
    return [LedgerRow(side, cause, to_ms(ns)) for (side, cause), ns in ranked]


def frames_in_phase(process: ProcessRecording, piece: Slice) -> tuple[Frame, ...]:
    """Finding and reading a module get no samples here, but a hook may be at work in them."""
    if piece.stack.python or not piece.phase:
        return piece.stack.python
    samples = process.samples_of(piece.thread)
    position = bisect_left(samples, piece.end, key=lambda sample: sample.time)
    nearest = reversed(samples[max(0, position - 1) : position + 1])
    within = (sample for sample in nearest if piece.phase.start <= sample.time <= piece.phase.end)
    return next((sample.stack.python for sample in within), ())


def program_start(process: ProcessRecording) -> int:
    """An embedded interpreter announces no program, so the end of `site` stands in."""
    site = (span.end for span in process.spans if span.kind == "import" and span.name == "site")
    return process.main_start or next(site, process.end)


def _lifetime(process: ProcessRecording, thread: int, spans: Sequence[Span]) -> tuple[int, int]:
    if thread == process.main_thread:
        return process.start, process.end
    times = [time for span in spans for time in (span.start, span.end)]
    if recorded := process.threads.get(thread):
        times += recorded.start, recorded.end or process.end
    return max(process.start, min(times, default=0)), min(process.end, max(times, default=0))


def build_timeline(
    process: ProcessRecording, thread: int, spans: Sequence[Span], polls: Sequence[Poll]
) -> list[Slice]:
    start, end = _lifetime(process, thread, spans)
    if end < start:
        return []
    clock = process.cpu_clocks.get(thread, [])
    last_record = max(clock, default=(start, 0))
    if thread in process.threads and not (polls and polls[-1].time > last_record[0]):
        # Of hundreds of threads, many are never polled. One that ran would have been sampled.
        clock = [*clock, last_record, (end, last_record[1])]
    looks = {sample.time for sample in process.samples_of(thread)} if process.has_looks else ()
    states = thread_states(start, end, clock, polls, looks)
    places = segments((span for span in spans if span.kind not in OVERLAYS), start, end)
    finished = process.finished if thread == process.main_thread and process.finished else end
    slices = list(_intersect(thread, states, places, program_start(process), finished))

    _settle_guesses(slices, [call for call in process.calls if call.thread == thread])
    _attach_samples(slices, process.samples_of(thread))
    waits = explain_waits(process, polls)
    for piece in slices:
        _attribute(piece, waits, process.is_instrumented)
    for burst in (span for span in spans if span.kind == "traced"):
        for piece in slices:
            if burst.start <= piece.start < burst.end:
                piece.side, piece.cause = "system", "observer"
    return slices


def _intersect(
    thread: int,
    states: Iterator[Stretch],
    places: Iterator[tuple[int, Position]],
    begun: int,
    finished: int,
) -> Iterator[Slice]:
    place_end, place = -1, Position()
    for start, end, state, blocked in states:
        while start < end:
            while place_end <= start:
                place_end, place = next(places)
            stop = min(end, place_end)
            stage: Stage = (
                "start-up" if start < begun else "program" if start < finished else "shutdown"
            )
            yield Slice(
                start, stop, state, stage, *place, blocked, stack_owner=place.owner, thread=thread
            )
            start = stop


def _settle_guesses(slices: list[Slice], calls: Sequence[Call]) -> None:
    """A neighbour's wait explains a gap only in a module that is known to wait in that way.
    Otherwise an innocent module would be said to start a child, and break a budget."""
    caught = (piece for piece in slices if piece.state == "blocked")
    known: set[object] = {(piece.owner, piece.blocked.kind) for piece in caught if piece.blocked}
    for call in calls:
        position = bisect_left(slices, call.time, key=lambda piece: piece.end)
        for piece in slices[position : position + 1]:
            known.update((piece.owner, kind) for kind in WAITS_AFTER_CALL.get(call.kind, ()))
    for piece in slices:
        if piece.state in ("unseen", "reading") and piece.blocked:
            if piece.blocked.kind in AMBIENT_WAITS or (piece.owner, piece.blocked.kind) in known:
                piece.state = "blocked"
            else:
                piece.blocked = None


def _attach_samples(slices: list[Slice], samples: Sequence[Sample]) -> None:
    """A sample stands for the CPU time before it, within its own kind of work. So a mechanism that
    is spread over a thousand quick modules adds up, though most of them are never sampled."""
    by_time = {sample.time: sample for sample in samples}
    pools: dict[object, list[Slice]] = defaultdict(list)
    for piece in slices:
        is_sampled = not piece.phase or PHASES[piece.phase.kind][1] == "constructor"
        if is_sampled and piece.state == "running":
            pools[piece.phase or (piece.stage, piece.site_hook)].append(piece)
    for pool in pools.values():
        for piece in pool:
            piece.sample = by_time.get(piece.end)
        for group in _groups_that_share_samples(pool):
            _spread(reversed(group), is_backwards=True)
            _spread(group, is_backwards=False)
        for piece in pool:
            piece.stack = piece.sample.stack if piece.sample else NO_STACK
    if any(sample.in_callback for sample in samples):
        _attach_callbacks(slices, by_time)


def _attach_callbacks(slices: list[Slice], by_time: dict[int, Sample]) -> None:
    """The import system is Python code too, so a trace hook is called while it works."""
    importing = (piece for piece in slices if piece.phase_kind in ("find", "finder", "bytecode"))
    pool = [piece for piece in importing if piece.state == "running"]
    for piece in pool:
        piece.sample = by_time.get(piece.end)
    _spread(reversed(pool), is_backwards=True)
    for piece in pool:
        if not (piece.sample and piece.sample.in_callback):
            piece.sample, piece.stack_owner = None, piece.owner


def _groups_that_share_samples(pool: list[Slice]) -> Iterable[list[Slice]]:
    """A module that is slow enough to be sure of a sample keeps its own. If it lent them, its work
    would be said to take longer than the module did."""
    own_time: dict[ImportSpan | None, int] = defaultdict(int)
    for piece in pool:
        own_time[piece.owner] += piece.length
    sampled = [piece.owner for piece in pool if piece.sample]
    interval = sum(own_time.values()) / max(1, len(sampled))
    slow = {owner for owner in sampled if own_time[owner] >= interval}
    groups: dict[object, list[Slice]] = defaultdict(list)
    for piece in pool:
        groups[piece.owner if piece.owner in slow else "quick"].append(piece)
    return groups.values()


def _spread(pool: Iterable[Slice], is_backwards: bool) -> None:
    source: Slice | None = None
    distance = 0
    for piece in pool:
        if piece.sample:
            # A native call lifts the signal mask that it set. Python code may do so from any line.
            was_masked = piece.sample.system_call == "rt_sigprocmask"
            source, distance = piece, 0
            if was_masked and piece.length > SAMPLE_REACH and not piece.sample.stack.is_native:
                source = piece.sample = None
        elif source:
            distance += piece.length
            if distance <= SAMPLE_REACH or (is_backwards and piece.owner is source.stack_owner):
                piece.sample, piece.stack_owner = source.sample, source.stack_owner


def _attribute(piece: Slice, waits: dict[Blocked, Wait], is_instrumented: bool) -> None:
    phase_side, phase_cause = PHASES[piece.phase.kind] if piece.phase else (None, None)
    if piece.blocked:
        piece.stack = piece.blocked.stack
    side: Side = "native" if phase_side == "native" or piece.stack.is_native else "python"

    if piece.phase_kind == "unpack":
        cause = "filesystem"
    elif piece.state in ("queued", "stolen"):
        side, cause = "system", "scheduler"
    elif phase_cause == "observer":
        side, cause = "system", "observer"
    elif piece.phase_kind == "read-ahead":
        side, cause = "python", "filesystem"
    elif piece.phase and phase_cause == "network":
        cause, piece.subject = "network", piece.phase.name
    elif piece.blocked:
        cause, piece.subject = waits[piece.blocked]
    elif piece.state == "reading":
        cause = "filesystem"
    elif piece.stage == "shutdown" and phase_cause in (None, "gc") and piece.state != "blocked":
        cause = "shutdown"
    elif piece.state == "blocked":
        cause = "wait"
    elif (
        piece.state == "unseen"
        or piece.phase_kind == "lost"
        or not (is_instrumented or phase_cause)
    ):
        side, cause = "system", "unattributed"
    elif piece.stage == "start-up" and not piece.site_hook and phase_side != "native":
        side, cause = "python", "interpreter"
    elif in_kernel := _cause_in_kernel(piece):
        cause, piece.subject = in_kernel, piece.sample.path if piece.sample else None
    elif phase_cause == "constructor" and _extension_calls_python(piece):
        side, cause = "native" if piece.stack.is_native else "python", "code"
    else:
        cause = phase_cause or "code"
    piece.side, piece.cause = side, cause


def _cause_in_kernel(piece: Slice) -> str | None:
    sample = piece.sample
    call, path = (sample.system_call, sample.path or "") if sample else (None, "")
    if call is None:
        return None
    if path.startswith("/dev/") and not path.startswith(("/dev/shm/", "/dev/pts/", "/dev/null")):
        return "wait"  # A driver may spin in the kernel rather than sleep.
    if call in FILE_CALLS or (call in ("read", "pread64", "write", "?") and path.startswith("/")):
        return "filesystem"
    return "subprocess" if call in ("fork", "vfork") and piece.stack_owner is piece.owner else None


def _extension_calls_python(piece: Slice) -> bool:
    """While an extension initialises, the innermost Python frame is the line that imports it."""
    asked_by, frames = piece.owner.asked_by if piece.owner else (), piece.stack.python
    if piece.phase_kind == "constructors" or not (asked_by and frames):
        return False
    if below_standard_library(frames[0].file) in CTYPES:
        return False  # It is no extension, but a library that ctypes loads.
    return frames[0].function not in (asked_by[0].function, "import_module")
