"""Stands in, for one run, for the pipe, socket or terminal that is our standard input."""

from __future__ import annotations

import os
import select
import socket
import stat
import struct
import sys
import threading
from contextlib import ExitStack, suppress
from typing import Any

if sys.platform == "win32":
    import _winapi
    import msvcrt
else:
    import fcntl
    import termios

# A longer message of a datagram socket would be cut.
CHUNK, FIRST_BYTES = 1 << 18, 4096
LOOK_UP_S, BRIEF_S = 0.02, 0.004
LOCAL_MODES, CONTROL_KEYS = 3, 6


def stand_in_for(source: int) -> StandIn | None:
    """None for what needs none: /dev/null, a listening socket, or a closed descriptor."""
    with suppress(OSError):
        mode = os.fstat(source).st_mode
        if stat.S_ISFIFO(mode):
            return _Pipe(source)
        if sys.platform != "win32" and os.isatty(source):
            return _Terminal(source)
        if stat.S_ISSOCK(mode) and not _is_listening(source):
            return _Socket(source)
    return None


def _is_listening(source: int) -> bool:
    with suppress(OSError), socket.socket(fileno=os.dup(source)) as real:
        return bool(real.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN))
    return False


class StandIn:
    """One thread feeds it. Another calls `end_run`, which ends that one's waits, then `close`."""

    def __init__(self, source: int, ours: int, theirs: int, is_two_way: bool) -> None:
        self.for_target = theirs
        self._source, self._ours, self._is_two_way = source, ours, is_two_way
        self._open = {ours, theirs}
        self._is_over, self._cleanup = threading.Event(), ExitStack()
        if sys.platform != "win32":
            os.set_blocking(ours, False)

    def take(self) -> bytes | None:
        """The next of the real input, or None once the run is over."""
        while self._wait_for_input():
            with suppress(BlockingIOError):
                return self._read()
        return None

    def give(self, chunk: bytes) -> None:
        if not chunk:
            self._end_input()
        while chunk and not self._is_over.is_set():
            try:
                chunk = chunk[os.write(self._ours, chunk) :]
            except BlockingIOError:
                self._pause([], [self._ours])

    def lend_first_bytes(self) -> bytes:
        """Shows them to the target, and takes them only once it has read some. So an input that it
        never reads is left for whoever comes after us, as in a shell's `while read` loop."""
        shown = self._show_first_bytes() if self._wait_for_input() else 0
        while shown:
            is_over = self._is_over.wait(BRIEF_S)
            (unread,) = struct.unpack("i", fcntl.ioctl(self.for_target, termios.FIONREAD, bytes(4)))
            if unread < shown:
                return os.read(self._source, shown)
            if is_over:
                break
            self._pause([], [], 0)
        return b""

    def serve_until_over(self) -> None:
        while self._is_two_way and (self._pause([], []) or not self._is_over.is_set()):
            pass

    def end_run(self) -> None:
        self._is_over.set()
        if sys.platform == "win32":
            self._close(self.for_target)  # A write that waits for room then fails.

    def close(self) -> None:
        self._cleanup.close()
        for descriptor in list(self._open):
            self._close(descriptor)

    def _close(self, descriptor: int) -> None:
        if descriptor in self._open:
            self._open.remove(descriptor)
            os.close(descriptor)

    def _wait_for_input(self) -> bool:
        while not self._is_over.is_set():
            if self._has_input():
                return not self._is_over.is_set()
        return False

    def _has_input(self) -> bool:
        return self._source in self._pause([self._source], [])

    def _pause(self, reading: list[int], writing: list[int], limit: float = LOOK_UP_S) -> list[int]:
        """Returns what can be read. Meanwhile the target may write to its standard input."""
        ready = select.select(reading + [self._ours] * self._is_two_way, writing, [], limit)[0]
        if self._ours in ready:
            written = os.read(self._ours, CHUNK)
            self._is_two_way = bool(written)
            self._pass_back(written)
        return ready

    def _read(self) -> bytes:
        try:
            return os.read(self._source, CHUNK)
        except BlockingIOError:
            raise
        except OSError:
            return b""

    def _show_first_bytes(self) -> int:
        return 0

    def _pass_back(self, written: bytes) -> None:
        pass

    def _end_input(self) -> None:
        self._is_two_way = False
        self._close(self._ours)


class _Pipe(StandIn):
    def __init__(self, source: int) -> None:
        theirs, ours = os.pipe()
        super().__init__(source, ours, theirs, is_two_way=False)

    def _show_first_bytes(self) -> int:
        with suppress(ImportError, AttributeError):
            if sys.platform == "linux":  # No other system can copy from a pipe.
                from ctypes import CDLL, c_size_t

                return max(
                    0, int(CDLL(None).tee(self._source, self._ours, c_size_t(FIRST_BYTES), 0))
                )
        return 0

    def _has_input(self) -> bool:
        if sys.platform == "win32":
            with suppress(OSError):  # The writer has gone, and a read will say so.
                if not _winapi.PeekNamedPipe(msvcrt.get_osfhandle(self._source))[0]:
                    self._is_over.wait(BRIEF_S)
                    return False
            return True
        return super()._has_input()


class _Socket(StandIn):
    def __init__(self, source: int) -> None:
        self._real = socket.socket(fileno=os.dup(source))
        ours, theirs = socket.socketpair(type=self._real.type)
        super().__init__(source, ours.detach(), theirs.detach(), is_two_way=True)
        self._cleanup.enter_context(self._real)

    def _show_first_bytes(self) -> int:
        is_stream = self._real.type == socket.SOCK_STREAM
        with suppress(OSError):  # The read that follows ends the input.
            first = self._real.recv(FIRST_BYTES if is_stream else CHUNK, socket.MSG_PEEK)
            return os.write(self._ours, first) if first else 0
        return 0

    def _pass_back(self, written: bytes) -> None:
        with suppress(OSError):
            self._real.sendall(written)

    def _end_input(self) -> None:
        with socket.socket(fileno=os.dup(self._ours)) as ours:
            ours.shutdown(socket.SHUT_WR)


class _Terminal(StandIn):
    """The real one echoes and edits lines, in the modes that the target sets on the stand-in. The
    first byte of a chunk tells whether it was typed with line editing and echo on."""

    def __init__(self, source: int) -> None:
        # A descriptor of our own need not block, should the target read /dev/tty first.
        real = os.open(os.ttyname(source), os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        super().__init__(real, *os.openpty(), is_two_way=True)
        self._open.add(real)
        self._usual = self._modes = termios.tcgetattr(real)
        termios.tcsetattr(self.for_target, termios.TCSANOW, self._usual)
        size = fcntl.ioctl(real, termios.TIOCGWINSZ, bytes(8))
        fcntl.ioctl(self.for_target, termios.TIOCSWINSZ, size)
        self._cleanup.callback(lambda: self._set_modes(self._usual))

    def give(self, chunk: bytes) -> None:
        # A change of modes may discard what was typed before it. A key ends this wait.
        while chunk and chunk[0] != self._way_of_typing() and not self._is_over.is_set():
            if self._has_input():
                break
        if len(chunk) != 1:
            super().give(chunk[1:])

    def _way_of_typing(self) -> int:
        modes = termios.tcgetattr(self.for_target)[LOCAL_MODES]
        return bool(modes & termios.ICANON) + 2 * bool(modes & termios.ECHO)

    def _read(self) -> bytes:
        keys = super()._read()
        if not os.isatty(self._source):
            return b""  # It has been hung up.
        if self._modes[LOCAL_MODES] & termios.ICANON and not keys.endswith(b"\n"):
            keys += self._modes[CONTROL_KEYS][termios.VEOF]
        return bytes([self._way_of_typing()]) + keys

    def _has_input(self) -> bool:
        is_typed = self._source in self._pause([self._source], [], BRIEF_S)
        try:
            self._set_modes(termios.tcgetattr(self.for_target))
            # Other modes are a prompt's on /dev/tty, and the keys are for that.
            is_ours = termios.tcgetattr(self._source)[LOCAL_MODES] == self._modes[LOCAL_MODES]
        except termios.error:
            return True
        if is_typed:
            self._is_over.wait(BRIEF_S)
        return is_typed and is_ours and not self._is_in_the_background()

    def _is_in_the_background(self) -> bool:
        with suppress(OSError):  # It fails for a terminal that is not our controlling one.
            return os.tcgetpgrp(self._source) != os.getpgrp()
        return False

    def _set_modes(self, modes: list[Any]) -> None:
        if modes != self._modes and not self._is_in_the_background():
            self._modes = modes
            with suppress(termios.error):
                termios.tcsetattr(self._source, termios.TCSANOW, modes)
