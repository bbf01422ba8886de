"""Runs a command once with no collector, and times it from launch to exit."""

from __future__ import annotations

import os
import re
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

from importdiag.capture.launch.guardian import guardian
from importdiag.capture.launch.readiness import Readiness
from importdiag.capture.launch.signals import CaughtSignals
from importdiag.model.dataclass import dataclass
from importdiag.model.target import Settings
from importdiag.model.units import duration, shortened
from importdiag.timing.leftovers import MARK, Leftovers
from importdiag.timing.run_queue import QueueTime, RunQueue

POLL_S, READY_POLL_S = 0.1, 0.004
TAIL_BYTES = 4096
TRACEBACKS_LAST_LINE = re.compile(r"([\w.]*(?:Error|Exception)): ")


class Ended(NamedTuple):
    """The process that was launched, and its two moments by `perf_counter`."""

    pid: int
    began_at: float
    at: float


@dataclass(frozen=True)
class Timing:
    ms: float
    status: Literal["ok", "failed", "timeout", "interrupted"] = "ok"
    error: str | None = None
    # The part of `ms` that its main thread spent waiting for a CPU.
    queued: QueueTime = QueueTime()
    # The class of the exception that ended the run.
    error_type: str | None = None
    # Of a run that was ended once it was ready: the bytes that its largest process had then.
    resident: int = 0
    # Of a run that succeeded and ended by itself.
    ended: Ended | None = None
    # The part of `ms` after the end of the program, where that was marked.
    exit_ms: float | None = None


def time_run(
    arguments: str | Sequence[str],
    environment: Mapping[str, str],
    settings: Settings,
    log: Path,
    limit_s: float,
    caught: CaughtSignals,
    printed: Path | None = None,
    stops_if_refused: bool = False,
    stdin: int | None = subprocess.DEVNULL,
) -> Timing:
    """Standard error goes to `log`, and standard output to `printed`, which may be the same file.

    With `stops_if_refused`, the run fails as soon as its sandbox keeps it from something.
    """
    sandbox, leftovers, has_exited = settings.sandbox, Leftovers(settings), False
    is_joined = bool(settings.until_text) or printed == log
    with (
        open(log, "wb") as output,
        open(os.devnull if is_joined or not printed else printed, "wb") as apart,
        open(log, "rb") as written,
        guardian() as guard,
        Readiness(settings).asking(caught) as readiness,
    ):
        queue, began = RunQueue(), time.perf_counter()
        try:
            child = (sandbox.start if sandbox else subprocess.Popen)(
                arguments,
                env={**environment, **MARK},
                cwd=settings.folder,
                stdin=stdin,
                stdout=output if is_joined else apart,
                stderr=output,
                **guard.apart,
            )
        except (OSError, ValueError) as error:
            return Timing(0, "failed", f"cannot start {arguments[0]}: {error}")
        guard(child.pid)
        leftovers.follow(child.pid)
        began, queued_before_ms = (sandbox and sandbox.set_up) or (began, 0.0)
        ended: list[float] = []

        def wait() -> None:
            # Popen.wait with a timeout polls, which would round the time up by as much as 50 ms.
            queue.read_at_exit(child.pid)
            child.wait()
            ended.append(time.perf_counter())

        family, waiter = leftovers.family, threading.Thread(target=wait, daemon=True)
        waiter.start()
        watch = readiness.text_watcher()
        try:
            while True:
                waiter.join(READY_POLL_S if readiness.is_awaited else POLL_S)
                has_exited = bool(ended)
                whole_ms = 1000 * ((ended[0] if has_exited else time.perf_counter()) - began)
                ms = whole_ms - (sandbox.held_ms if sandbox else 0)
                if caught.tells_to_stop():
                    return Timing(ms, "interrupted")
                if stops_if_refused and sandbox and sandbox.refused:
                    return Timing(ms, "failed")
                if readiness.text:
                    watch(written.read())
                readiness.check_ports(family.members.values())
                if has_exited and readiness.client:
                    readiness.client.give_up(is_patient=True)
                if readiness.ready_at:
                    ms -= max(0.0, whole_ms - (readiness.ready_at / 1e6 - 1000 * began))
                    queued = queue.time_so_far(child.pid, family, queued_before_ms)
                    return Timing(ms, queued=queued, resident=family.largest_resident_set())
                if has_exited:
                    if child.returncode:
                        return _failure(ms, child.returncode, written)
                    if readiness.is_awaited:
                        return Timing(ms, "failed", "it exited before it was ready")
                    queued = queue.time(queued_before_ms)
                    return Timing(ms, queued=queued, ended=Ended(child.pid, began, ended[0]))
                if whole_ms > 1000 * limit_s:
                    doing = "not ready" if readiness.is_awaited else "still running"
                    return Timing(ms, "timeout", f"{doing} after {duration(ms)}")
                family.refresh()
        finally:
            if has_exited and not readiness.is_awaited:
                leftovers.wait()
            else:
                leftovers.stop(child)
            waiter.join()


def _failure(ms: float, code: int, written: BinaryIO) -> Timing:
    written.seek(max(0, written.seek(0, os.SEEK_END) - TAIL_BYTES))
    last = written.read().decode(errors="replace").strip().rpartition("\n")[2]
    how = f"exit code {code}" if code > 0 else f"ended by signal {-code}"
    raised = TRACEBACKS_LAST_LINE.match(last)
    error = f"{shortened(last, 300)} ({how})" if last else how
    return Timing(ms, "failed", error, error_type=raised[1] if raised else None)
