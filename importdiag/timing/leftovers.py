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
        for. One that stays is left alone, unless its sandbox is about to go."""
        is_private = bool(self._sandbox and self._sandbox.is_private)
        if not was_stopped:
            self._wait(family, ignored=_daemons)
            _daemons.update(map(_program_of, family.refresh()))
        elif not is_private:
            for process in self._living(family):
                with suppress(psutil.Error):
                    process.terminate()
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
                is_in_session = os.name == "posix" and os.getsid(pid) == family.root
                if is_in_session or MARK.items() <= psutil.Process(pid).environ().items():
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


def _program_of(process: psutil.Process) -> str:
    return " ".join(command_of(process.pid)[:2])
