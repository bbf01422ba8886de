"""Runs strace: over a second run of the target, or for a short burst during the measured one."""

from __future__ import annotations

import logging
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from importdiag.capture.host.capabilities import capabilities
from importdiag.capture.watch.monitor import Monitor
from importdiag.model.recording import MILLISECOND, ProcessRecording, Recording, Span, Trace
from importdiag.model.system_call import SystemCall

log = logging.getLogger(__name__)

# `-s 0` leaves out the contents of buffers. The calls that are left out are the observer's own.
OPTIONS = [
    *("-q", "-ttt", "-T", "-y", "-i", "-s", "0", "-e", "signal=none", "-e"),
    "trace=!clock_gettime,gettid,getpid,process_vm_readv,timer_settime,rt_sigreturn",
]
OBSERVERS_OWN = ('"/proc/self/cwd"', '"/proc/self/fd/', "libimportdiag_")
# A burst follows this much kernel time that the hooks have not explained.
UNEXPLAINED_STRETCH = 2000 * MILLISECOND
BURST, CHECK_INTERVAL = 150 * MILLISECOND, 250 * MILLISECOND
# In that stretch, this share of the samples must be in system calls that bypass libc.
FEWEST_SAMPLES, PAST_LIBC_SHARE = 20, 0.2
RECENT_SAMPLES, RECENT_POLLS = 1000, 20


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


def read_trace(
    folder: Path, process: ProcessRecording, is_complete: bool, time_limit_s: float | None = None
) -> Trace:
    from importdiag.capture.watch.strace_output import parse_strace

    def calls() -> Iterator[SystemCall]:
        deadline = None if time_limit_s is None else time.monotonic() + time_limit_s
        own = (str(folder), *OBSERVERS_OWN)
        with open(folder / "strace.log", encoding="utf-8", errors="replace") as output:
            for number, call in enumerate(parse_strace(output)):
                if deadline and number % 4096 == 0 and time.monotonic() > deadline:
                    trace.is_complete = False
                    return
                if not any(map(call.arguments.__contains__, own)):
                    yield call

    trace = Trace(process, calls(), time.time_ns() - time.perf_counter_ns(), is_complete)
    return trace


def read_burst(folder: Path, recording: Recording) -> Trace | None:
    traced = (process for process in recording.processes if process.was_traced)
    return next((read_trace(folder, process, is_complete=False) for process in traced), None)


class Burst:
    """Attaches once, briefly, to a main thread that keeps making calls that bypass libc. That suits
    a target that is too slow to run again, or a command that must not be."""

    def __init__(self, folder: Path, is_allowed: bool) -> None:
        self._folder = folder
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
        if main and _is_busy_in_kernel(main, since=now - UNEXPLAINED_STRETCH):
            self._process, self._start = main, now
            log.info("attaching strace to pid %d, whose calls bypass libc", main.pid)
            output = str(self._folder / "strace.log")
            self._strace = subprocess.Popen(
                ["strace", *OPTIONS, "-o", output, "-p", str(main.pid)],
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )

    def stop(self) -> None:
        if self._strace:
            self._strace.terminate()
            self._strace.wait()
            self._strace, self._end = None, time.perf_counter_ns()

    def mark(self) -> None:
        process, output = self._process, self._folder / "strace.log"
        if process and output.exists() and output.stat().st_size:
            end = min(self._end, process.end)
            process.spans.append(Span("traced", "strace", process.main_thread, self._start, end))
        elif process:
            log.info("strace wrote nothing, so it was probably refused")


def _is_busy_in_kernel(process: ProcessRecording, since: int) -> bool:
    if process.start > since or (process.listings and process.listings[-1].end > since):
        return False
    samples = [sample for sample in process.samples[-RECENT_SAMPLES:] if sample.time > since]
    # Attaching would cut a wait such as epoll_wait short, so the thread must be working.
    is_working = not any(poll.blocked for poll in process.polls[-RECENT_POLLS:])
    innermost = [sample.stack.native[:1] for sample in samples if sample.system_call]
    past_libc = sum(address.role == "library" for frames in innermost for address in frames)
    return (
        is_working
        and len(samples) >= FEWEST_SAMPLES
        and past_libc >= PAST_LIBC_SHARE * len(samples)
    )
