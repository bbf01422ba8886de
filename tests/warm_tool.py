"""Runs the command in a fork of a process that has imported it, which saves most of its start.

A fork has its own folder, variables and pipes, and nothing that it caches reaches the next.
"""

import atexit
import gc
import importlib
import io
import json
import os
import pkgutil
import selectors
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress

import importdiag
from importdiag.cli.main import main
from importdiag.model.dataclass import put_off_compiling

# The loader and the interpreter read these as they start, so a fork would not heed them.
READ_AT_START = ("PYTHON", "LD_", "GLIBC_", "LANG", "LC_")
# Only the target's interpreter needs to heed it.
FOR_THE_TARGET = "PYTHONDONTWRITEBYTECODE"
NOT_IMPORTED = ("__main__", "probe", "kit.runtime", "pytest", "magic")
LONGEST_MESSAGE = 2**20


def variables_read_at_start(env):
    return {k: v for k, v in env.items() if k.startswith(READ_AT_START) and k != FOR_THE_TARGET}


class WarmTool:
    def __init__(self, env):
        self._env, self._parent = env, None

    def can_run_with(self, env):
        return variables_read_at_start(env) == variables_read_at_start(self._env)

    def run(self, words, folder, env, timeout):
        """Gives the exit code and the text of both streams. Standard input is an empty pipe."""
        if not self._parent:
            self._start_parent()
        self._channel.settimeout(timeout)
        request = json.dumps([list(map(str, words)), folder, env], default=os.fspath).encode()
        with ExitStack() as ours:
            with ExitStack() as theirs:
                (given, no_input), (out, its_out), (err, its_err) = (os.pipe() for _ in range(3))
                for descriptor in (given, no_input, its_out, its_err):
                    theirs.callback(os.close, descriptor)
                ours.callback(os.close, out), ours.callback(os.close, err)
                socket.send_fds(self._channel, [request], [given, its_out, its_err])
            pid = self._answer()
            try:
                streams = read_to_the_end([out, err], timeout)
                return self._answer(), *streams
            except BaseException:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
                self.close()
                raise

    def close(self):
        if parent := self._parent:
            self._parent = None
            self._channel.close()
            parent.communicate()

    def _start_parent(self):
        self._channel, its_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        # Python sets its streams up for the kind of file that they are at its start.
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with its_end:
            command = [sys.executable, __file__, str(its_end.fileno())]
            self._parent = subprocess.Popen(
                command, env=self._env, pass_fds=[its_end.fileno()], **pipes
            )

    def _answer(self):
        answer = self._channel.recv(LONGEST_MESSAGE)
        assert answer, self._parent.stderr.read().decode()
        return int(answer)


def read_to_the_end(descriptors, timeout):
    deadline = time.monotonic() + timeout
    streams = {descriptor: bytearray() for descriptor in descriptors}
    with selectors.DefaultSelector() as selector:
        for descriptor in descriptors:
            selector.register(descriptor, selectors.EVENT_READ)
        while selector.get_map():
            ready = selector.select(deadline - time.monotonic())
            assert time.monotonic() < deadline, f"the command took over {timeout} s"
            for key, _ in ready:
                streams[key.fd] += (chunk := os.read(key.fd, 2**16))
                if not chunk:
                    selector.unregister(key.fd)
    return [io.TextIOWrapper(io.BytesIO(it), errors="replace").read() for it in streams.values()]


def warm_up():
    put_off_compiling()
    for module in pkgutil.walk_packages(importdiag.__path__, "importdiag."):
        if not any(part in module.name for part in NOT_IMPORTED):
            importlib.import_module(module.name)
    # Otherwise a collection in a fork would copy every page.
    gc.freeze()


def fork_for_each_request(channel):
    """Returns only in a fork, with that request's words."""
    while True:
        request, streams, _, _ = socket.recv_fds(channel, LONGEST_MESSAGE, 3)
        if not request:
            sys.exit()
        pid = os.fork()
        for number, stream in enumerate(streams):
            if not pid:
                os.dup2(stream, number)
            os.close(stream)
        if not pid:
            words, folder, env = json.loads(request)
            os.chdir(folder)
            sys.path[0] = os.getcwd()  # As with -m.
            os.environ.clear()
            os.environ.update(env)
            return words
        channel.send(b"%d" % pid)
        channel.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


if __name__ == "__main__":
    warm_up()
    with socket.socket(fileno=int(sys.argv[1])) as channel:
        words = fork_for_each_request(channel)
    code = main(words)
    sys.stderr.flush()
    # Threads are still awaited, but tearing the modules down would copy most of the parent's pages.
    atexit.register(os._exit, code)
