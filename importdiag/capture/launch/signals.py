"""Catches Ctrl-C while a target runs, and passes other signals on to it."""

from __future__ import annotations

import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import field
from typing import Any

from importdiag.model.dataclass import dataclass

# The second is Ctrl-Break on Windows.
INTERRUPTS = ("SIGINT", "SIGBREAK")
PASSED_ON = ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")
# Options of Popen that keep Ctrl-C from a child, so that it reaches only us.
OWN_SESSION: dict[str, Any] = {
    "start_new_session": True,
    "creationflags": getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
}


@dataclass
class CaughtSignals:
    # When each Ctrl-C came.
    interrupts: list[int] = field(default_factory=list)
    to_pass_on: list[int] = field(default_factory=list)

    def tells_to_stop(self) -> bool:
        return bool(self.interrupts or self.to_pass_on)


@contextmanager
def catching_signals() -> Iterator[CaughtSignals]:
    caught = CaughtSignals()

    def catch(number: int, frame: object) -> None:
        if signal.Signals(number).name in INTERRUPTS:
            caught.interrupts.append(time.perf_counter_ns())
        else:
            caught.to_pass_on.append(number)

    previous = {}
    if threading.current_thread() is threading.main_thread():
        for name in (*INTERRUPTS, *PASSED_ON):
            number = getattr(signal, name, None)
            # One that is ignored, as under nohup, must stay so for the target to inherit that.
            if number and signal.getsignal(number) not in (signal.SIG_IGN, None):
                previous[number] = signal.signal(number, catch)
    try:
        yield caught
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextmanager
def putting_off_interrupt() -> Iterator[threading.Event]:
    """The first Ctrl-C only sets the event, so that what was measured is still reported."""
    pressed = threading.Event()

    def catch(number: int, frame: object) -> None:
        if pressed.is_set():
            raise KeyboardInterrupt
        pressed.set()

    is_ours_to_catch = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    )
    if is_ours_to_catch:
        signal.signal(signal.SIGINT, catch)
    try:
        yield pressed
    finally:
        if is_ours_to_catch:
            signal.signal(signal.SIGINT, signal.default_int_handler)


def has_terminal() -> bool:
    """Whether we have a controlling terminal, which a target could open as /dev/tty."""
    with suppress(OSError, AttributeError):
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
        return True
    return False


def terminal_signals_our_group() -> bool:
    """Whether a key pressed on the terminal has reached a target in our process group too."""
    with suppress(OSError, AttributeError), open("/dev/tty", "rb", 0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return os.name == "nt"
