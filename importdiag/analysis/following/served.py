"""Waits that are for a child though no call says so: it serves the parent, or becomes ready."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from importdiag.analysis.following.activity import Activity, activity_at
from importdiag.analysis.timeline.slices import Slice
from importdiag.analysis.timeline.waits import LOOP_CALLS
from importdiag.model.recording import Call, ProcessRecording, Recording

THIS_HOST = ("127.", "[::1]", "[::ffff:127.", "0.0.0.0", "[::]", "unix:")


class Ready(NamedTuple):
    process: ProcessRecording
    thread: int
    time: int


class _Server(NamedTuple):
    process: ProcessRecording
    listens_from: int
    first_asked: int


def who_made_it_ready(recording: Recording) -> Ready | None:
    """The first to print the text or open the port. A launcher may only have passed the text on."""
    if recording.status != "ok" or recording.exit_code is not None:
        return None

    def ends_the_run(call: Call) -> bool:
        is_the_port = call.kind == "listen" and _endpoint(call.subject) == str(recording.until_port)
        return is_the_port or call.kind == "ready"

    calls = [(it, call) for it in recording.processes for call in it.calls if ends_the_run(call)]
    first = min(calls, key=lambda pair: pair[1].time, default=None)
    return Ready(first[0], first[1].thread, first[1].time) if first else None


def descendants(recording: Recording, process: ProcessRecording) -> Iterator[ProcessRecording]:
    return (it for it in recording.processes if process in recording.ancestors_of(it))


def book_waits_for_children(
    recording: Recording, process: ProcessRecording, timeline: Sequence[Slice], ready: Ready | None
) -> None:
    if process.is_seen_from_outside and _has_launched_ranks(recording, process):
        # From outside, it cannot be seen what a launcher asks about between its sleeps.
        for piece in timeline:
            if piece.blocked and piece.blocked.kind == "sleep" and not piece.subject:
                piece.cause = "subprocess"
    servers = _servers(recording, process)
    is_below = ready and process in recording.ancestors_of(ready.process)
    if not (servers or is_below):
        return
    for piece in timeline:
        if not piece.blocked or piece.cause not in ("wait", "network", "subprocess"):
            continue
        child = ready.process if ready and is_below else None
        if not (child and child.start <= piece.start) or _is_a_request(piece):
            child = None if piece.cause == "subprocess" else _server_for(piece, servers)
        if child:
            piece.cause, piece.subject, piece.child = "subprocess", None, child.pid


def _has_launched_ranks(recording: Recording, process: ProcessRecording) -> bool:
    given = (recording.by_pid[pid].rank_variables for pid in process.python_children)
    return any(variables and variables != process.rank_variables for variables in given)


def book_noticing(timeline: Sequence[Slice], ready: Ready) -> None:
    """A server is idle from the moment that it is ready until we have noticed."""
    for piece in timeline:
        if piece.blocked and piece.blocked.kind == "listening" and piece.start >= ready.time:
            piece.side, piece.cause, piece.subject = "system", "observer", None


def _is_a_request(piece: Slice) -> bool:
    return piece.cause == "network" and not (piece.blocked and piece.blocked.call in LOOP_CALLS)


def _endpoint(address: str | None) -> str | None:
    """What names a server on this host: its port, or its socket's path."""
    if not (address and address.startswith(THIS_HOST)):
        return None
    return address if address.startswith("unix:") else address.rpartition(":")[2]


def _first_times(calls: Iterable[Call], kind: str) -> dict[str, int]:
    pairs = ((_endpoint(call.subject), call.time) for call in calls if call.kind == kind)
    return {endpoint: time for endpoint, time in reversed(list(pairs)) if endpoint}


def _servers(recording: Recording, process: ProcessRecording) -> dict[str, _Server]:
    asked = _first_times(process.calls, "connect")
    return {
        endpoint: _Server(child, time, asked[endpoint])
        for child in (descendants(recording, process) if asked else ())
        for endpoint, time in _first_times(child.calls, "listen").items()
        # A fork server's socket only starts workers, which the parent then waits for directly.
        if endpoint in asked and "multiprocessing.forkserver" not in " ".join(child.command)
    }


def _server_for(piece: Slice, servers: dict[str, _Server]) -> ProcessRecording | None:
    if piece.cause == "network":
        server = servers.get(_endpoint(piece.subject) or "")
        return server.process if server else None
    is_loop = piece.blocked is not None and piece.blocked.call in LOOP_CALLS
    for child, listens_from, first_asked in servers.values():
        if not max(child.start, first_asked) <= piece.end <= child.end:
            continue
        # A library such as ZeroMQ keeps the socket to itself, and the event loop waits on that.
        is_answering = is_loop and activity_at(child, piece.start) > Activity.IDLE
        if piece.start < listens_from or is_answering:
            return child
    return None
