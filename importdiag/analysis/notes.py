"""What a reader must know about the limits of one run's evidence."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from importdiag.analysis.events import MOST_EVENTS
from importdiag.analysis.gaps import gap_named, gaps_in
from importdiag.analysis.waits.roles import Role, endings_of
from importdiag.analysis.waits.uv_helpers import program_behind_uv
from importdiag.model.kinds import is_worth_showing
from importdiag.model.recording import MILLISECOND, Recording
from importdiag.model.report import Process
from importdiag.model.units import counted, duration

# The two timers differ on an import by more than both of these.
DIFFERENT_MS, DIFFERENT_SHARE = 1, 0.02
# That gets a note on more imports than both of these.
FEW_APART, APART_SHARE = 3, 0.05
MOST_PIDS = 5
# Fewer are all listed, though one may have ended since it was last polled.
MANY_THREADS = 255


def notes_on(
    recording: Recording, processes: Sequence[Process], roles: dict[int, Role]
) -> Iterator[str]:
    main, described = recording.processes[0], processes[0]
    killed = [it for it in recording.processes[1:] if it.error and (it.exit_code or 0) < 0]
    for ending in endings_of((it for it in killed if it.pid in roles), roles):
        yield f"During the run, {ending}."
    if main.is_seen_from_outside:
        yield from _on_a_window(recording, described)
        return
    unreadable = sum(process.unreadable_records for process in recording.processes)
    for name in gaps_in(recording):
        yield gap_named(name).note
        if name == "lost" and unreadable:
            yield f"{counted(unreadable, 'record')} of the collectors could not be read; see -v."
    if not main.is_python:
        yield "The command never started Python, so there were no imports to measure."
        return
    if silent := [process for process in processes if not process.instrumented]:
        pids = _some_pids(process.pid for process in silent)
        yield (
            f"{counted(len(silent), 'Python process', 'Python processes')} could not be "
            f"instrumented (pid {pids}). That happens if one is stopped as it starts, below "
            "CPython 3.8, with a cleared environment, and, without the native hooks, under -I, -E, "
            "-S or a new PYTHONPATH."
        )
    yield from _on_stacks(recording)
    if main.traces_allocations:
        yield "tracemalloc was on, which can make every import several times slower."
    if not main.has_stacks and (hook := next((c for c in main.calls if c.kind == "hook"), None)):
        yield (
            f"The target called {hook.subject}. Without native stacks, what such a hook costs is "
            "counted as the traced code's own time."
        )
    if any(len(process.events) == MOST_EVENTS for process in processes):
        yield f"The timeline holds only the {MOST_EVENTS:,} longest events of a process."
    if any(process.was_traced for process in recording.processes):
        yield "strace was attached for a moment. That time is in the ledger as observer."
    wrapper_ms = (main.start - recording.launched) / MILLISECOND
    if is_worth_showing(wrapper_ms, described.wall_ms):
        yield f"The command took {duration(wrapper_ms)} more, before it started Python."
    later_ms = (max(other.end for other in recording.processes) - main.end) / MILLISECOND
    rest = [other for other in processes[1:] if other.start_ms + other.wall_ms > described.wall_ms]
    if rest and is_worth_showing(later_ms, described.wall_ms) and not program_behind_uv(recording):
        slowest = max(rest, key=lambda other: other.wall_ms)
        cause = "".join(f": {finding.title}" for finding in slowest.findings[:1])
        yield (
            f"This is only the command's first Python. It ran on for {duration(later_ms)}, of "
            f"which `{slowest.role}` took {duration(slowest.wall_ms)}{cause}."
        )
    compared = [row for row in described.imports if row.importtime_ms is not None]
    apart = [row for row in compared if _differs(row.total_ms, row.importtime_ms or 0)]
    if len(apart) > max(FEW_APART, APART_SHARE * len(compared)):
        yield (
            f"-X importtime disagrees with the probe on {len(apart)} of {len(compared)} imports, "
            "so single modules' times are less sure than usual. Threads or a busy machine do that."
        )


def _on_a_window(recording: Recording, described: Process) -> Iterator[str]:
    main = recording.processes[0]
    age = duration((main.start - recording.launched) / MILLISECOND)
    covered = f"This covers only the {duration(described.wall_ms)} for which it was watched"
    later = "It runs on" if main.threads_at_stop else "Then Python ended, with an unknown exit code"
    yield f"{covered}, not the {age} before. {later}."
    living = 1 + sum(thread.end is None for thread in main.threads.values())
    if MANY_THREADS < len(main.threads_at_stop) < living:
        yield f"Of {living:,} threads, some that only wait on a lock are left out."
    pythons = [process for process in recording.processes if process.is_python]
    watched = [python for python in pythons if python.is_seen_from_outside]
    if pids := _some_pids(python.pid for python in pythons if not python.is_seen_from_outside):
        yield f"A Python child could not be read (pid {pids}). Give its id to --pid to learn why."
    if pids := _some_pids(python.pid for python in watched if not python.has_stacks):
        yield (
            f"Python's stacks could not be read (pid {pids}), so there are no lines or imports. "
            "That needs CPython 3.8 to 3.15, in a build that is neither free-threaded nor debug."
        )


def _some_pids(pids: Iterable[int | None]) -> str:
    return ", ".join(map(str, islice(pids, MOST_PIDS)))


def _on_stacks(recording: Recording) -> Iterator[str]:
    main = recording.processes[0]
    if not main.has_probe:
        return
    if not (main.has_stacks or main.has_looks) and main.has_hooks:
        yield (
            "Python's stacks could not be read, so findings have no line. Use a regular build of "
            "CPython 3.8 to 3.15, and allow process_vm_readv in the container's seccomp profile."
        )
    elif main.has_hooks and not main.has_stacks:
        yield (
            "Lines come from the portable sampler, and native callers may be missing. The hooks "
            "need process_vm_readv, and a build of CPython that is neither free-threaded nor debug."
        )
    if recording.sees_blocked_calls:
        return
    needs = "Linux's /proc/PID/syscall, and kernel.yama.ptrace_scope no higher than 1"
    if not main.has_looks:
        yield f"Blocked time is shown without what it waited for. That needs {needs}."
    elif recording.machine.platform == "linux":
        yield f"Waits are named by their Python calls. Seeing the kernel's needs {needs}."


def _differs(ours: float, theirs: float) -> bool:
    return abs(ours - theirs) > max(DIFFERENT_MS, DIFFERENT_SHARE * theirs)
