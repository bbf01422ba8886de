"""Deals with the processes that outlive a run."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import psutil

from importdiag.capture.watch.family import UNREADABLE, Family, command_of
from importdiag.model.target import Settings

# A child that has detached itself is nobody's descendant, so it is known by this variable.
MARK = {"IMPORTDIAG_RUN": f"{os.getpid()}-{time.time_ns()}"}
GRACE_S, POLL_S = 3.0, 0.005

# The programs that have outlasted the grace. Waiting for them in every run would eat the budget.
_daemons: set[str] = set()


class Leftovers:
    """Make it just before the run, whose environment must hold the mark."""

    def __init__(self, settings: Settings) -> None:
        self._sandbox, self._earlier = settings.sandbox, set(psutil.pids())

    def see_off(self, family: Family, was_stopped: bool) -> None:
        """A child may be in the middle of a write, and would slow the next run, so it is waited
        for. One that stays is left alone, unless the run was stopped or is private."""
        is_private = bool(self._sandbox and self._sandbox.is_private)
        if was_stopped and not is_private:
            _terminate(it for it in self._living(family) if _is_in_session(it.pid, family.root))
        if not (was_stopped and is_private):
            self._wait(family, ignored=_daemons)
            _daemons.update(map(_program_of, family.refresh()))
        if was_stopped and not is_private:
            _terminate(family.refresh())
            self._wait(family, ignored=())
        if was_stopped or is_private:
            self._living(family)
            family.kill()
        if self._sandbox:
            self._sandbox.finish()

    def _wait(self, family: Family, ignored: Iterable[str]) -> None:
        deadline = time.monotonic() + GRACE_S
        while time.monotonic() < deadline and {*map(_program_of, self._living(family))} - {
            *ignored
        }:
            time.sleep(POLL_S)

    def _living(self, family: Family) -> list[psutil.Process]:
        for pid in set(psutil.pids()) - self._earlier - family.members.keys():
            with suppress(*UNREADABLE):
                if (
                    _is_in_session(pid, family.root)
                    or MARK.items() <= psutil.Process(pid).environ().items()
                ):
                    family.add(pid)
        return family.refresh()


@contextmanager
def seeing_off(settings: Settings) -> Iterator[Settings]:
    """For an observed run that other runs follow. Gives the settings to make it with."""
    leftovers, was_stopped = Leftovers(settings), True
    try:
        yield replace(settings, environment={**settings.environment, **MARK})
        was_stopped = False
    finally:
        leftovers.see_off(Family(), was_stopped)


def _is_in_session(pid: int, leader: int) -> bool:
    """Where there are no sessions, only the leader is known not to have detached itself."""
    with suppress(OSError, AttributeError):
        return os.getsid(pid) == leader
    return pid == leader


def _terminate(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.terminate()


def _program_of(process: psutil.Process) -> str:
    return " ".join(command_of(process.pid)[:2])
