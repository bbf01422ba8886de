"""Name look-ups, connections, and waiting for an answer."""

from __future__ import annotations

import ipaddress
from collections import defaultdict
from collections.abc import Iterator, Sequence

from importdiag.analysis.case import Case
from importdiag.analysis.labels.label import Label, Wording, way_to_call
from importdiag.analysis.timeline.slices import (
    MAJORITY,
    Slice,
    grouped,
    total_ms,
)
from importdiag.analysis.timeline.waits import is_in_event_loop
from importdiag.analysis.tree.way import way_of
from importdiag.model.recording import Call, ImportSpan
from importdiag.model.units import duration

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

    def peer(each: Slice) -> str:
        return names.get(each.subject or "", each.subject or "a socket")

    waits = grouped(pieces, peer)
    attempts: dict[str, list[Call]] = defaultdict(list)
    for call in calls:
        # Looking up an address that is already numeric asks no one.
        if call.kind == "connect" or not _is_numeric(call.subject):
            attempts[names.get(call.subject, call.subject)].append(call)

    # One module's requests make one finding, though each alone may be too quick to show.
    by_module: dict[ImportSpan | None, list[str]] = defaultdict(list)
    for name in {**waits, **attempts}:
        way = (
            way_of(case.tree, waits[name])
            if name in waits
            else way_to_call(case, attempts[name][0])
        )
        by_module[way.span].append(name)
    for peers in by_module.values():
        slices = [each for name in peers for each in waits.get(name, [])]
        yield _describe(case, peers, slices, [call for name in peers for call in attempts[name]])


def _is_numeric(host: str) -> bool:
    try:
        return bool(ipaddress.ip_address(host))
    except ValueError:
        return False


def _names_of_peers(calls: Sequence[Call]) -> dict[str, str]:
    """Joins a look-up with the connection that follows it on the same line, as `host:port`."""
    names: dict[str, str] = {}
    lookups: dict[int, Call] = {}
    for call in calls:
        lookup = lookups.get(call.thread)
        if call.kind == "resolve":
            lookups[call.thread] = call
        elif (
            lookup and lookup.stack.body == call.stack.body and not call.subject.startswith("unix:")
        ):
            # A look-up of an address's name has the port in its subject.
            is_address = ":" in lookup.subject or _is_numeric(lookup.subject)
            is_address = is_address or lookup.subject == "localhost"
            name = (
                call.subject
                if is_address
                else f"{lookup.subject}:{call.subject.rpartition(':')[2]}"
            )
            names[lookup.subject] = names[call.subject] = name
    return names


def _step(each: Slice) -> str:
    if each.phase_kind == "resolve":
        return RESOLVING
    return STEPS.get(each.blocked.call or "", "waiting") if each.blocked else "waiting"


def _timed_out(slices: Sequence[Slice]) -> Iterator[Slice]:
    for blocked, its in grouped(slices, lambda each: each.blocked).items():
        is_in_loop = blocked.time_limit and is_in_event_loop(blocked.stack)
        if is_in_loop and its[-1].end - its[0].start > TIMED_OUT_FROM * (blocked.time_limit or 0):
            yield from its


def _is_of_the_job(case: Case, peer: str) -> bool:
    """As at a barrier, where a rank waits for the others."""
    others = (it for it in case.recording.processes if it is not case.process)
    opened = (call.subject for it in others for call in it.calls if call.kind == "listen")
    is_a_rank = case.process.rank is not None or case.process.worker is not None
    return is_a_rank and peer.rpartition(":")[2] in {it.rpartition(":")[2] for it in opened}


def _describe(case: Case, peers: list[str], slices: list[Slice], calls: list[Call]) -> Label:
    way = way_of(case.tree, slices)
    if calls and not way.stack.python:
        way = way_to_call(case, calls[0])
    steps = grouped(slices, _step)
    connections = sum(call.kind == "connect" for call in calls)
    is_slow = case.is_worth_showing(slices)
    is_lookup = next(iter(steps)) == RESOLVING if is_slow else not connections
    others = f" and {len(peers) - 1} more" if len(peers) > 1 else ""
    verb = "looks up" if is_lookup else "waits for" if is_slow else "connects to"
    advice = ADVICE
    if is_lookup and is_slow:
        hosts = "the hosts file" if case.recording.machine.platform == "win32" else "/etc/hosts"
        advice = f"The name look-up is slow: add the host to {hosts}, or fix the resolver. {advice}"
    elif _is_of_the_job(case, peers[0]):
        advice = "That is another process of this job, so the time goes there. See --process."
    evidence = [", ".join(f"{step} {duration(total_ms(its))}" for step, its in steps.items())]
    if is_slow and total_ms(_timed_out(slices)) > MAJORITY * total_ms(slices):
        verb = "waits for a timer, or in vain for"
        evidence.append("An event loop's timer ended the wait, so the connection may be idle.")
    label = Label(
        "network",
        slices,
        way,
        subject=peers[0],
        count=connections or len(calls) or None,
        title=wording(way.actor, peers[0], verb).title + others,
        remedy=advice,
        evidence=evidence if steps else [],
    )
    label.subjects = peers
    return label
