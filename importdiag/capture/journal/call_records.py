"""Takes the records of calls: children, connections, look-ups, sleeps, hooks and listings."""

from __future__ import annotations

import os

from importdiag.capture.journal.stacks import StackDecoder
from importdiag.model.recording import Call, CallKind, Listing, ProcessRecording, Span

# Other threads may have made this many calls between two tries of one.
RECENT_CALLS = 100


class CallRecords:
    def __init__(self, process: ProcessRecording, decoder: StackDecoder) -> None:
        self.process = process
        self.decoder = decoder
        self._listings: dict[int, Listing] = {}
        self._lookups: dict[int, Span] = {}
        self._connections: dict[int, Call] = {}
        self._spawns: dict[int, Call] = {}
        self._failed_spawns: dict[int, Call] = {}

    def _add(
        self, kind: CallKind, time: int, thread: int, subject: str, python: str, native: str
    ) -> Call:
        call = Call(kind, thread, time, subject, self.decoder.stack(python, native))
        self.process.calls.append(call)
        return call

    def _innermost_function(self, python: str) -> str:
        return "".join(frame.function for frame in self.decoder.frames(python)[:1])

    def on_spawn(self, time: int, thread: int, words: list[str], python: str, native: str) -> None:
        """libuv tries each folder of PATH in turn, and those tries are one child."""
        if not native and self._innermost_function(python) == "_posix_spawn":
            return  # `subprocess` has told of this child already.
        failed, calls = self._failed_spawns.pop(thread, None), self.process.calls
        if failed and failed.words == words and failed in calls[-RECENT_CALLS:]:
            del calls[calls.index(failed, -RECENT_CALLS)]
        self._spawns[thread] = self._add("spawn", time, thread, " ".join(words), python, native)
        self._spawns[thread].words = words

    def on_not_spawned(self, time: int, thread: int) -> None:
        if call := self._spawns.pop(thread, None):
            self._failed_spawns[thread] = call

    def on_shell(self, time: int, thread: int, line: str, python: str, native: str) -> None:
        self._add("spawn", time, thread, line, python, native).is_shell_line = True

    def on_connect(
        self, time: int, thread: int, peer: str, inode: int, python: str, native: str
    ) -> None:
        if self._innermost_function(python).endswith("socketpair"):
            return  # On Windows, a pair of sockets is made by connecting to oneself.
        call = self._connections[inode] = self._add("connect", time, thread, peer, python, native)
        call.inode = inode or None
        # An audit event does not say how the call ends.
        call.has_connected = False if self.process.has_hooks else None

    def on_connected(self, time: int, thread: int, inode: int) -> None:
        if call := self._connections.pop(inode, None):
            call.has_connected = True

    def on_sleep(self, time: int, thread: int, subject: str, python: str, native: str) -> None:
        self._add("sleep", time, thread, subject, python, native)

    def on_listen(self, time: int, thread: int, address: str, python: str, native: str) -> None:
        """Without the hooks, binding a socket stands for listening on it."""
        if not self._innermost_function(python).endswith("socketpair"):
            self._add("listen", time, thread, address, python, native)

    def on_ready(self, time: int, thread: int, subject: str, python: str, native: str) -> None:
        self._add("ready", time, thread, subject, python, native)

    def on_hook(self, time: int, thread: int, installer: str, python: str, native: str) -> None:
        self._add("hook", time, thread, installer, python, native)

    def on_resolve(self, time: int, thread: int, host: str, python: str, native: str) -> None:
        self._add("resolve", time, thread, host, python, native)
        if self.process.has_hooks:  # An audit event does not say when the look-up ends.
            self._lookups[thread] = Span("resolve", host, thread, time, time, ended=False)
            self.process.spans.append(self._lookups[thread])

    def on_resolved(self, time: int, thread: int) -> None:
        span = self._lookups.pop(thread)
        span.end, span.ended = time, True

    def on_list(self, time: int, thread: int, folder: str, python: str, native: str) -> None:
        """An audit event tells of a folder, but not of its entries."""
        if folder:
            root, stack = os.path.normpath(folder), self.decoder.stack(python, native)
            self.process.listings.append(Listing(thread, time, time, root, stack, folders=1))

    def on_listing(
        self, time: int, thread: int, root: str, missing: str, python: str, native: str
    ) -> None:
        stack = self.decoder.stack(python, native)
        self._listings[thread] = Listing(thread, time, time, root, stack, missing=missing or None)
        self.process.listings.append(self._listings[thread])

    def on_listed(self, time: int, thread: int, root: str, folders: int, entries: int) -> None:
        listing = self._listings[thread]
        listing.end, listing.root = time, os.path.normpath(root)
        listing.folders += folders
        listing.entries += entries
