"""Name look-ups, connections, and waiting for an answer."""

from __future__ import annotations

import ipaddress
from collections import defaultdict
from collections.abc import Iterator, Sequence

from importdiag.analysis.case import Case
from importdiag.analysis.labels.label import Label, Wording, way_to_call
from importdiag.analysis.timeline.slices import Slice, grouped, is_mostly, with_times
from importdiag.analysis.timeline.waits import is_in_event_loop
from importdiag.analysis.tree.way import way_of
from importdiag.model.recording import Call, ImportSpan

STEPS = {"connect": "connecting", "sendto": "sending", "sendmsg": "sending", "write": "sending"}
RESOLVING = "resolving"
# A wait that lasted this share of its time limit was ended by that limit.
TIMED_OUT_FROM = 0.9
ADVICE = "Make the request on first use, or look for the package's offline switch."


def wording(actor: str, peer: str, verb: str = "waits for") -> Wording:
    return Wording(f"{actor} {verb} {peer}", ADVICE)


def labels(case: Case, pieces: list[Slice]) -> Iterator[Label]:
    calls = [call for call in case.process.calls if call.kind in ("connect", "resolve")]
    names = _names_of_peers(calls)
    waits = grouped(pieces, lambda piece: names.get(piece.subject, piece.subject or "a socket"))
    attempts: dict[str, list[Call]] = defaultdict(list)
    for call in calls:
        # Looking up an address that is already numeric asks no one.
        if call.kind == "connect" or not _is_numeric(call.subject):
            attempts[names.get(call.subject, call.subject)].append(call)

    # One module's requests make one finding, though each alone may be too quick to show.
    by_module: dict[ImportSpan | None, list[str]] = defaultdict(list)
    for peer, group in waits.items():
        by_module[way_of(case.tree, group).span].append(peer)
    for peer, (first, *_) in attempts.items():
        if peer not in waits:
            by_module[way_to_call(case, first).span].append(peer)
    for peers in by_module.values():
        waited = [piece for peer in peers for piece in waits.get(peer, [])]
        yield _describe(case, peers, waited, [call for peer in peers for call in attempts[peer]])


def _is_numeric(host: str) -> bool:
    try:
        return bool(ipaddress.ip_address(host))
    except ValueError:
        return False


def _names_of_peers(calls: Sequence[Call]) -> dict[str | None, str]:
    """Joins a look-up with the connection that follows it on the same line, as `host:port`."""
    names: dict[str | None, str] = {}
    lookups: dict[int, Call] = {}
    for call in calls:
        lookup = lookups.get(call.thread)
        if call.kind == "resolve":
            lookups[call.thread] = call
        elif (
            lookup and lookup.stack.body == call.stack.body and not call.subject.startswith("unix:")
        ):
            host, port = lookup.subject, call.subject.rpartition(":")[2]
            # A look-up of an address's name has the port in its subject.
            is_address = ":" in host or _is_numeric(host) or host == "localhost"
            names[host] = names[call.subject] = call.subject if is_address else f"{host}:{port}"
    return names


def _step(piece: Slice) -> str:
    if piece.phase_kind == "resolve":
        return RESOLVING
    return STEPS.get(piece.blocked.call or "", "waiting") if piece.blocked else "waiting"


def _timed_out(pieces: Sequence[Slice]) -> Iterator[Slice]:
    for blocked, wait in grouped(pieces, lambda piece: piece.blocked).items():
        limit = blocked.time_limit if is_in_event_loop(blocked.stack) else None
        if limit and wait[-1].end - wait[0].start > TIMED_OUT_FROM * limit:
            yield from wait


def _is_of_the_job(case: Case, peer: str) -> bool:
    """As at a barrier, where a rank waits for the others."""
    others = (other for other in case.recording.processes if other is not case.process)
    calls = (call for other in others for call in other.calls)
    ports = (call.subject.rpartition(":")[2] for call in calls if call.kind == "listen")
    is_a_rank = case.process.rank is not None or case.process.worker is not None
    return is_a_rank and peer.rpartition(":")[2] in ports


def _describe(case: Case, peers: list[str], pieces: list[Slice], calls: list[Call]) -> Label:
    way = way_of(case.tree, pieces)
    if calls and not way.stack.python:
        way = way_to_call(case, calls[0])
    steps = grouped(pieces, _step)
    connections = sum(call.kind == "connect" for call in calls)
    is_slow = case.is_worth_showing(pieces)
    is_lookup = next(iter(steps)) == RESOLVING if is_slow else not connections
    others = f" and {len(peers) - 1} more" if len(peers) > 1 else ""
    verb = "looks up" if is_lookup else "waits for" if is_slow else "connects to"
    advice = ADVICE
    if is_lookup and is_slow:
        hosts = "the hosts file" if case.recording.machine.platform == "win32" else "/etc/hosts"
        advice = f"The name look-up is slow: add the host to {hosts}, or fix the resolver. {advice}"
    elif _is_of_the_job(case, peers[0]):
        advice = "That is another process of this job, so the time goes there. See --process."
    evidence = [with_times(steps)] if steps else []
    if is_slow and is_mostly(pieces, set(_timed_out(pieces)).__contains__):
        verb = "waits for a timer, or in vain for"
        evidence.append("An event loop's timer ended the wait, so the connection may be idle.")
    return Label(
        "network",
        pieces,
        way,
        wording(way.actor, peers[0], verb).title + others,
        advice,
        subject=peers[0],
        subjects=peers,
        count=connections or len(calls) or None,
        evidence=evidence,
    )
