"""Runs strace: over a second run of the target, or for a short burst during the measured one."""

from __future__ import annotations

import logging
import os
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from importdiag.capture.host.capabilities import capabilities
from importdiag.capture.host.small_files import read_text
from importdiag.capture.launch.guardian import guardian
from importdiag.capture.watch.family import children_of
from importdiag.capture.watch.monitor import Monitor
from importdiag.model.recording import MILLISECOND, ProcessRecording, Recording, Span, Trace
from importdiag.model.system_call import MAY_LIST_A_FOLDER, SystemCall

log = logging.getLogger(__name__)

# `-s 0` leaves out the contents of buffers. The calls that are left out are the observer's own.
OPTIONS = [
    *("-q", "-ttt", "-T", "-y", "-i", "-s", "0", "-e", "signal=none", "-e"),
    "trace=!clock_gettime,gettid,getpid,process_vm_readv,timer_settime,rt_sigreturn,"
    "rt_sigprocmask,rt_sigpending",
]
OBSERVERS_OWN = ('"/proc/self/cwd"', '"/proc/self/fd/', "libimportdiag_")
# A burst follows this much kernel time that the hooks have not explained.
UNEXPLAINED_STRETCH = 2000 * MILLISECOND
BURST, CHECK_INTERVAL = 150 * MILLISECOND, 250 * MILLISECOND
# In that stretch, this share of the samples must be in system calls that bypass libc.
FEWEST_SAMPLES, PAST_LIBC_SHARE = 20, 0.2
RECENT_SAMPLES = RECENT_POLLS = 1000
# A tracer changes nothing about the calls of a walk and of our hooks. Any other is held at its
# start until strace has gone. So no wait is cut short, no program starts without its privileges,
# and no `read` of /proc shows a tracer. That holds from strace's first stop, which comes a moment
# after it has attached. "?" marks those that some processors lack.
HARMLESS_CALLS = (
    "getdents64,?getdents,openat,?open,close,lseek,fcntl,%%stat,%statfs,readlinkat,?readlink,"
    "faccessat,?access,getcwd,chdir,fchdir,%memory,getrusage,pread64,write,rt_sigprocmask,prlimit64"
)
HOLDING = f"inject=!{HARMLESS_CALLS}:delay_enter=5000000"


def why_strace_cannot_run() -> str | None:
    if reason := capabilities().no_strace:
        return reason
    try:
        trial = subprocess.run(
            ["strace", "-o", "/dev/null", "true"], capture_output=True, timeout=10
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"strace did not start ({error})"
    if trial.returncode == 0:
        return None
    return (
        "ptrace was refused; in a container add the SYS_PTRACE capability, "
        "or set kernel.yama.ptrace_scope to 1"
    )


def strace_wrapper(folder: Path) -> list[str]:
    return ["strace", "-f", *OPTIONS, "-o", str(folder / "strace.log")]


def traceable(changes: Mapping[str, str | None]) -> dict[str, str | None]:
    """LeakSanitizer makes a program fail at its exit if it has a tracer."""
    usual = changes.get("LSAN_OPTIONS", os.environ.get("LSAN_OPTIONS"))
    return {**changes, "LSAN_OPTIONS": ":".join(filter(None, [usual, "detect_leaks=0"]))}


def has_outlived_target(folder: Path) -> bool:
    """The wrapper would go on for as long as any daemon that the target has left behind."""
    with suppress(OSError, ValueError, IndexError), open(folder / "strace.log", "rb") as output:
        return not os.path.exists(f"/proc/{int(output.readline().split()[0])}")
    return False


def read_trace(folder: Path, process: ProcessRecording, is_complete: bool) -> Trace:
    from importdiag.capture.watch.strace_output import parse_strace

    def calls() -> Iterator[SystemCall]:
        own = (str(folder), *OBSERVERS_OWN)
        with open(folder / "strace.log", encoding="utf-8", errors="replace") as output:
            for call in parse_strace(output):
                if not any(map(call.arguments.__contains__, own)):
                    yield call

    return Trace(process, calls(), time.time_ns() - time.perf_counter_ns(), is_complete)


def read_burst(folder: Path, recording: Recording) -> Trace | None:
    traced = (process for process in recording.processes if process.was_traced)
    return next((read_trace(folder, process, is_complete=False) for process in traced), None)


class Burst:
    """Attaches once, briefly, to a process that keeps listing folders without libc."""

    def __init__(self, folder: Path, is_allowed: bool) -> None:
        self._folder, self._guarding = folder, ExitStack()
        self._is_allowed = is_allowed and not capabilities().no_strace
        self._strace: subprocess.Popen[bytes] | None = None
        self._process: ProcessRecording | None = None
        self._start = self._end = self._next_check = 0

    def step(self, monitor: Monitor, now: int) -> None:
        if self._strace and now - self._start >= BURST:
            self.stop()
        if not self._is_allowed or self._start or now < self._next_check:
            return
        self._next_check = now + CHECK_INTERVAL
        processes = (each.records.process for each in monitor.followed.values())
        main = next((process for process in processes if process.has_probe), None)
        if main and _only_walks(main, since=now - UNEXPLAINED_STRETCH) and _is_alone(main.pid):
            self._process, self._start = main, now
            log.info("attaching strace to pid %d, whose calls bypass libc", main.pid)
            output = str(self._folder / "strace.log")
            guard = self._guarding.enter_context(guardian())
            self._strace = subprocess.Popen(
                ["strace", *OPTIONS, "-e", HOLDING, "-o", output, "-p", str(main.pid)],
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            guard(self._strace.pid)

    def stop(self) -> None:
        if self._strace:
            self._strace.terminate()
            self._strace.wait()
            self._guarding.close()
            self._strace, self._end = None, time.perf_counter_ns()

    def mark(self) -> None:
        process, output = self._process, self._folder / "strace.log"
        if process and output.exists() and output.stat().st_size:
            end = min(self._end, process.end)
            process.spans.append(Span("traced", "strace", process.main_thread, self._start, end))
        elif process:
            log.info("strace wrote nothing, so it was probably refused")


def _is_alone(pid: int) -> bool:
    """Another thread or a child could look for a tracer meanwhile, or try to become one."""
    status = read_text(f"/proc/{pid}/status")
    return "\nThreads:\t1\n" in status and "\nTracerPid:\t0\n" in status and not children_of(pid)


def _only_walks(process: ProcessRecording, since: int) -> bool:
    if process.start > since or (process.listings and process.listings[-1].end > since):
        return False
    samples = [sample for sample in process.samples[-RECENT_SAMPLES:] if sample.time > since]
    # Attaching would cut a wait such as epoll_wait short, so the thread must be working.
    is_working = not any(
        poll.blocked for poll in process.polls[-RECENT_POLLS:] if poll.time > since
    )
    innermost = [sample.stack.native[:1] for sample in samples if sample.system_call]
    past_libc = sum(address.role == "library" for frames in innermost for address in frames)
    return (
        is_working
        and any(sample.system_call in MAY_LIST_A_FOLDER for sample in samples)
        and len(samples) >= FEWEST_SAMPLES
        and past_libc >= PAST_LIBC_SHARE * len(samples)
    )
