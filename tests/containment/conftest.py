import math
import os
import socket
import sys
from contextlib import ExitStack

import pytest

from importdiag.capture.launch.scratch import scratch_folder
from importdiag.capture.launch.signals import CaughtSignals
from importdiag.containment import protections
from importdiag.containment.sandbox import Containment
from importdiag.model.target import Settings
from importdiag.timing.timed_run import time_run


class Trials:
    """Runs code in a folder of the user's, as the unchanged side or as a changed one."""

    def __init__(self, folder, scratch, protection, **options):
        self.folder, self._log = folder, scratch / "log"
        self.containment = Containment(scratch, protection, [str(folder)], **options)

    def run(self, code, is_unchanged=False, sandbox=None, **variables):
        """Gives the sandbox, with the run's `output` and `error`. A list is a command."""
        sandbox = sandbox or self.containment.sandbox(is_unchanged)
        command = code if isinstance(code, list) else [sys.executable, "-B", "-c", code]
        settings, log = Settings(folder=str(self.folder), sandbox=sandbox), self._log
        environment = {"PATH": os.environ["PATH"], **variables}
        timing = time_run(command, environment, settings, log, math.inf, CaughtSignals(), log)
        sandbox.output, sandbox.error = log.read_text(), timing.error
        return sandbox


@pytest.fixture
def trials_under(tmp_path):
    def make(name, folder=None, **options):
        protection = getattr(protections, name)
        if name != "AUDIT_HOOK" and (reason := protections.why_unavailable(protection)):
            pytest.skip(reason)
        return Trials(
            folder or tmp_path, stack.enter_context(scratch_folder()), protection, **options
        )

    with ExitStack() as stack:
        yield make


class Server:
    """Something of the user's that listens, such as a database."""

    def __init__(self, address=("127.0.0.1", 0), family=socket.AF_INET, kind=socket.SOCK_STREAM):
        self.socket = socket.socket(family, kind)
        self.socket.bind(address)
        if kind == socket.SOCK_STREAM:
            self.socket.listen()
        self.socket.setblocking(False)
        self.address = self.socket.getsockname()

    def was_reached(self):
        try:
            if self.socket.type == socket.SOCK_STREAM:
                self.socket.accept()[0].close()
            else:
                self.socket.recv(99)
        except BlockingIOError:
            return False
        return True


@pytest.fixture
def server():
    made = []
    yield lambda *arguments, **options: made.append(Server(*arguments, **options)) or made[-1]
    for each in made:
        each.socket.close()
