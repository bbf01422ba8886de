"""Has the kernel hold chosen system calls of a process and its descendants until we answer them."""

from __future__ import annotations

import ctypes
import errno
import os
import select
import struct
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from importdiag.capture.host.small_files import read_memory
from importdiag.containment import kernel

ALLOW, NOTIFY, FAIL, KILL_PROCESS = 0x7FFF0000, 0x7FC00000, 0x00050000, 0x80000000
NOT_EQUAL, MASKED_EQUAL, ON_OTHER_ARCHITECTURE = 1, 7, 2
SET_FILTER, NEW_LISTENER, WAIT_KILLABLE = 1, 8, 32
RECEIVE, SEND, ADD_DESCRIPTOR, CONTINUE = 0xC0502100, 0xC0182101, 0x40182103, 1
NOTIFICATION, CURRENT_FOLDER, LONGEST_PATH = struct.Struct("QIIiIQ6Q"), -100, 4096
# MSG_CONFIRM and MSG_DONTROUTE mark the message that hands the listener over. Nobody could answer
# that call yet.
HANDOVER = 0x800 | 0x4


class Rule(NamedTuple):
    # A name, or the number of a call that is newer than libseccomp.
    call: str | int
    # The rule holds only if this argument compares so.
    condition: tuple[int, int, int, int] | None = None
    # The call then fails as it does on an older kernel, and is not held.
    is_missing: bool = False


class Call(NamedTuple):
    thread: int
    name: str
    arguments: tuple[int, ...]

    def integer(self, position: int) -> int:
        return ctypes.c_int(self.arguments[position]).value

    def read(self, address: int, size: int) -> bytes:
        if size and not (data := read_memory(self.thread, address, size)):
            raise OSError(errno.EFAULT, "unreadable")
        return data if size else b""

    def text(self, position: int) -> str:
        address = self.arguments[position]
        return os.fsdecode(self.read(address, LONGEST_PATH).partition(b"\0")[0]) if address else ""

    def absolute(self, path: str, folder: int = CURRENT_FOLDER) -> str:
        """As the calling thread would find it. Links are left for the caller to follow."""
        own = f"/proc/{self.thread}"
        for alias, real in (("/proc/self", ""), ("/proc/thread-self", ""), ("/dev/fd", "/fd")):
            if path.startswith(f"{alias}/"):
                return own + real + path.removeprefix(alias)
        if path in (streams := ("/dev/stdin", "/dev/stdout", "/dev/stderr")):
            return f"{own}/fd/{streams.index(path)}"
        start = f"{own}/cwd" if folder == CURRENT_FOLDER else f"{own}/fd/{folder}"
        return os.path.join(start, path) if path else start


class Opened(NamedTuple):
    """A descriptor of ours that the caller gets as its result."""

    descriptor: int
    closes_on_exec: bool


# None lets the call go ahead. Raising OSError makes it fail.
Answer = int | Opened | None


@cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    return library


def number_of(call: str | int) -> int:
    """Negative for a call that this architecture lacks."""
    return call if isinstance(call, int) else _library().seccomp_syscall_resolve_name(call.encode())


class Filter:
    def __init__(self, rules: Iterable[Rule]) -> None:
        """Raises OSError without libseccomp."""
        library, self.names = _library(), {}
        context = ctypes.c_void_p(library.seccomp_init(ALLOW))
        library.seccomp_attr_set(context, ON_OTHER_ARCHITECTURE, ctypes.c_uint32(KILL_PROCESS))
        for rule in (rule for rule in rules if number_of(rule.call) >= 0):
            self.names[number := number_of(rule.call)] = str(rule.call)
            action = FAIL | errno.ENOSYS if rule.is_missing else NOTIFY
            conditions = [struct.pack("IIQQ", *rule.condition)] if rule.condition else []
            if library.seccomp_rule_add_array(
                context, action, number, len(conditions), b"".join(conditions)
            ):
                raise OSError(errno.EINVAL, "the kernel or libseccomp cannot hold calls")
        with tempfile.TemporaryFile() as file:
            library.seccomp_export_bpf(context, file.fileno())
            file.seek(0)
            self._program = file.read()
        library.seccomp_release(context)

    def install(self) -> int:
        """In the calling process, for good. Returns the listener's descriptor."""
        code = ctypes.create_string_buffer(self._program)
        program = struct.pack("HP", len(self._program) // 8, ctypes.addressof(code))
        kernel.give_up_new_privileges()
        request = ("syscall", number_of("seccomp"), SET_FILTER)
        # From Linux 5.19, a signal need not make a held call fail with EINTR.
        with suppress(OSError):
            return kernel.call(*request, NEW_LISTENER | WAIT_KILLABLE, program)
        return kernel.call(*request, NEW_LISTENER, program)


class Supervisor:
    """Answers held calls from a thread. Once it has stopped, or we are killed, they all fail."""

    def __init__(self, listener: int, held: Filter, answer: Callable[[Call], Answer]) -> None:
        self._listener, self._names, self._answer = listener, held.names, answer
        # About how long callers have waited for us.
        self.busy_ms = 0.0
        self._stop_read, self._stop_write = os.pipe()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        os.close(self._stop_write)
        self._thread.join()
        os.close(self._stop_read)

    def _serve(self) -> None:
        poll = select.poll()
        for descriptor in (self._listener, self._stop_read):
            poll.register(descriptor, select.POLLIN)
        try:
            while poll.poll() == [(self._listener, select.POLLIN)]:
                began = time.thread_time()
                with suppress(OSError):  # The caller may have been killed meanwhile.
                    self._answer_one()
                self.busy_ms += 1000 * (time.thread_time() - began)
        finally:
            os.close(self._listener)

    def _answer_one(self) -> None:
        buffer = ctypes.create_string_buffer(NOTIFICATION.size)
        kernel.call("ioctl", self._listener, RECEIVE, buffer)
        key, thread, _, number, _, _, *arguments = NOTIFICATION.unpack(buffer.raw)
        try:
            answer = self._answer(Call(thread, self._names[number], tuple(arguments)))
            if isinstance(answer, Opened):
                answer = self._hand_over(key, answer)
            response = (0, 0, CONTINUE) if answer is None else (answer, 0, 0)
        except OSError as error:
            response = (0, -(error.errno or errno.EIO), 0)
        kernel.call("ioctl", self._listener, SEND, struct.pack("QqiI", key, *response))

    def _hand_over(self, key: int, opened: Opened) -> int:
        flags = os.O_CLOEXEC * opened.closes_on_exec
        request = struct.pack("QIIII", key, 0, opened.descriptor, 0, flags)
        try:
            return kernel.call("ioctl", self._listener, ADD_DESCRIPTOR, request)
        finally:
            os.close(opened.descriptor)
