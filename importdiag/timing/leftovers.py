"""Deals with the processes that outlive a run."""

from __future__ import annotations

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import psutil

from importdiag.capture.watch.family import UNREADABLE, Family, command_of
from importdiag.capture.watch.stopping import Stop, group_of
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
        self._is_private = bool(self._sandbox and self._sandbox.is_private)
        self.family = Family()
        self._group: int | None = None

    def follow(self, root: int) -> None:
        self.family, self._group = Family(root), group_of(root)

    def wait(self) -> None:
        """For a run that has ended. A child may be in the middle of a write, and would slow the
        next run. One that stays is left alone, unless its private files are about to go."""
        deadline = time.monotonic() + GRACE_S
        while (programs := {*map(_program_of, self._living())}) - _daemons:
            if time.monotonic() > deadline:
                _daemons.update(programs)
            time.sleep(POLL_S)
        self._finish()

    def stop(self, root: subprocess.Popen[bytes]) -> None:
        """Nothing is lost by killing a run whose files are private."""
        self._living()
        if not self._is_private:
            Stop(root, self.family, is_urgent=lambda: False).end_all()
        self._finish()

    def _finish(self) -> None:
        if self._is_private:
            self.family.kill()
        if self._sandbox:
            self._sandbox.finish()

    def _living(self) -> list[psutil.Process]:
        # The group's leader may be our own guardian.
        for pid in {*psutil.pids()} - self._earlier - {*self.family.members, self._group}:
            with suppress(*UNREADABLE):
                is_in_group = self._group and group_of(pid) == self._group
                if is_in_group or MARK.items() <= psutil.Process(pid).environ().items():
                    self.family.add(pid)
        return self.family.refresh()


@contextmanager
def seeing_off(settings: Settings) -> Iterator[Settings]:
    """For an observed run that other runs follow. Gives the settings to make it with."""
    leftovers = Leftovers(settings)
    try:
        yield replace(settings, environment={**settings.environment, **MARK})
    finally:
        leftovers.wait()


def _program_of(process: psutil.Process) -> str:
    return " ".join(command_of(process.pid)[:2])
