"""Says what a call in someone's strace log was for, from the calls that came before it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from importdiag.analysis.timeline.recent import Recent
from importdiag.analysis.timeline.traced_walks import OPENS, QUOTED
from importdiag.model.stack import role_of_library
from importdiag.model.system_call import SystemCall, unescape
from importdiag.readers.logs import NativeFrame

ON_FILES = re.compile(
    r"open.*|.*stat.*|getdents.*|.*access.*|readlink.*|.*xattr|lseek|close|f?chdir|f.*sync|mkdir.*"
)
SLEEPS = ("nanosleep", "clock_nanosleep", "pause")
POLLS = ("poll", "ppoll", "select", "pselect6", "epoll_wait", "epoll_pwait")
LOCKS = ("futex", "flock", "fcntl", "ioctl", "getrandom")
TRANSFERS = re.compile(r"p?(?:read|write)(?:v|64)?|recv.*|send.*|connect")
STARTS = ("clone", "clone3", "fork", "vfork")
FIRST_DESCRIPTOR = re.compile(r"(?:\[\{fd=|\d+(?:<[^>]*>)?, \[(?=\d))?(\d{1,10})(?:<([^>]*)>)?")
PORT = re.compile(r"sin6?_port=htons\((\d{1,5})\)")
MOST_DESCRIPTORS, LONGEST_SUBJECT = 100_000, 500


class Meaning(NamedTuple):
    """A call's cause in the ledger, and the thing that it acted on."""

    cause: str
    subject: str = ""


ON_A_FILE, SLEEP = Meaning("filesystem"), Meaning("wait", "a sleep")


@lru_cache(1000)
def _is_on_files(name: str) -> bool:
    return bool(ON_FILES.fullmatch(name))


def caller_in(frames: Sequence[NativeFrame]) -> NativeFrame | None:
    """The innermost frame outside the runtimes, among those under the innermost Python frame."""
    for frame in frames:
        if frame.symbol.startswith("_PyEval_EvalFrame"):
            break
        if role_of_library(frame.library) == "library":
            return frame
    return None


class CallMeanings:
    def __init__(self) -> None:
        # By thread and descriptor: the cause of time spent on it, and what it is.
        self._descriptors: Recent[tuple[int | None, str], Meaning] = Recent(MOST_DESCRIPTORS)

    def of(self, call: SystemCall) -> Meaning | None:
        name = call.name
        if _is_on_files(name):
            if name == "close" or name in OPENS:
                self._note_file(call)
            return ON_A_FILE
        if name in ("wait4", "waitid"):
            return Meaning("subprocess", call.result[:LONGEST_SUBJECT])
        if name in SLEEPS or (name in POLLS and call.arguments.startswith(("0,", "NULL", "[]"))):
            return SLEEP
        if name == "connect":
            self._note_peer(call)
        if name in POLLS or TRANSFERS.fullmatch(name):
            return self._descriptor(call) or Meaning("wait", name)
        return Meaning("wait", name) if name in LOCKS else None

    def _descriptor(self, call: SystemCall) -> Meaning | None:
        if not (match := FIRST_DESCRIPTOR.match(call.arguments)):
            return None
        known = self._descriptors.recall((call.thread, match[1]))
        shown = match[2] or ""
        if not known and shown.startswith("/") and not shown.startswith("/dev/"):
            return ON_A_FILE
        return known

    def _note_file(self, call: SystemCall) -> None:
        if call.name == "close":
            self._descriptors.pop((call.thread, call.arguments.partition("<")[0]), None)
        elif not call.error and '"/dev/' not in call.arguments:
            self._descriptors[call.thread, call.result[:20].partition("<")[0]] = ON_A_FILE

    def _note_peer(self, call: SystemCall) -> None:
        descriptor, address = FIRST_DESCRIPTOR.match(call.arguments), QUOTED.search(call.arguments)
        if descriptor and address:
            port = PORT.search(call.arguments)
            peer = unescape(address[1][:LONGEST_SUBJECT]) + (f":{port[1]}" if port else "")
            self._descriptors[call.thread, descriptor[1]] = Meaning("network", peer)
