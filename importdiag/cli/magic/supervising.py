"""Runs the worker for IPython's process, and passes output and interrupts between the two.

Measuring inside a kernel would share its interpreter lock, its heap and its signal handlers, and
the target would write to the server's console. A process in between keeps all of that apart.
"""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from importdiag.capture.launch.guardian import guardian
from importdiag.capture.launch.scratch import scratch_folder
from importdiag.capture.launch.signals import OWN_SESSION
from importdiag.cli import exit_codes
from importdiag.cli.magic.messages import REPLY_FILE, REQUEST_FILE, Reply, Request
from importdiag.cli.magic.relay import Relay
from importdiag.model.errors import UsageError

# importdiag may have been found only by IPython's path, which follows the folder in the arguments.
START_WORKER = f"""
import sys
given = list(filter(None, sys.path))
try:
    sys.path[:] = [*given, *sys.argv[2:]]
    from importdiag.cli.own_libraries import use_own_libraries
    sys.path[:] = given
    use_own_libraries(tuple(sys.argv[2:]))
    from importdiag.cli.magic.worker import main
    main(sys.argv[1])
except KeyboardInterrupt:
    sys.exit({exit_codes.INTERRUPTED})
"""
INTERRUPT = getattr(signal, "CTRL_BREAK_EVENT", signal.SIGINT)


def ask_worker(request: Request) -> Reply:
    if request.options.save_recording == "-":
        raise UsageError("a recording is not text: give --save-recording FILE")
    run_worker = _run_on_terminal if _writes_to_terminal() else _run_relayed
    try:
        with scratch_folder() as folder:
            (folder / REQUEST_FILE).write_bytes(pickle.dumps(request))
            command = [sys.executable, "-c", START_WORKER, str(folder), *map(str, sys.path)]
            return _read_reply(folder, run_worker(command))
    except OSError as error:
        raise UsageError(f"cannot run importdiag: {error}") from None


def _writes_to_terminal() -> bool:
    """Not in a kernel, and not while `%%capture` or the like stands in for the streams."""
    try:
        return sys.stdout.isatty() and (sys.stdout.fileno(), sys.stderr.fileno()) == (1, 2)
    except (OSError, ValueError, AttributeError):
        return False


def _read_reply(folder: Path, exit_code: int) -> Reply:
    try:
        reply: Reply = pickle.loads((folder / REPLY_FILE).read_bytes())
    except (OSError, EOFError, pickle.UnpicklingError):
        if exit_code in (exit_codes.INTERRUPTED, -signal.SIGINT):
            return Reply(error="interrupted before there was a report")
        return Reply(error=f"importdiag ended with code {exit_code} and no report")
    return reply


def _run_on_terminal(command: list[str]) -> int:
    """The worker has the terminal, as on the command line, so Ctrl-C reaches it directly."""
    sys.stdout.flush()
    with _on_interrupt(lambda: None):
        return subprocess.call(command)


def _run_relayed(command: list[str]) -> int:
    # Jupyter may signal the kernel alone or its whole group. In a session of its own, the worker
    # gets each interrupt exactly once, from us. The guardian ends it if the kernel is restarted.
    interrupts: list[int] = []
    with _on_interrupt(lambda: interrupts.append(INTERRUPT)), guardian() as guard:
        worker = subprocess.Popen(
            command,
            bufsize=0,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=_worker_environment(),
            **OWN_SESSION,
        )
        guard(worker.pid)
        assert worker.stdout and worker.stderr
        relay = Relay({worker.stdout: sys.stdout, worker.stderr: sys.stderr})
        try:
            while worker.poll() is None:
                if interrupts:
                    worker.send_signal(interrupts.pop())
                relay.show_next()
        finally:
            worker.kill()
            worker.wait()
            relay.drain()
    return worker.returncode


def _worker_environment() -> dict[str, str]:
    # Into a pipe Python would print only at exit, and nothing at all if the target is stopped.
    environment = {"PYTHONUNBUFFERED": "1", **os.environ}
    # ipykernel sets this for itself. matplotlib refuses it in an environment without IPython.
    if "matplotlib_inline" in environment.get("MPLBACKEND", ""):
        del environment["MPLBACKEND"]
    return environment


@contextmanager
def _on_interrupt(act: Callable[[], None]) -> Iterator[None]:
    """A KeyboardInterrupt could come between any two statements, and lose the report."""
    previous = signal.getsignal(signal.SIGINT)
    is_ours_to_catch = threading.current_thread() is threading.main_thread() and callable(previous)
    if is_ours_to_catch:
        signal.signal(signal.SIGINT, lambda number, frame: act())
    try:
        yield
    finally:
        if is_ours_to_catch:
            signal.signal(signal.SIGINT, previous)
