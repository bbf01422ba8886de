"""Sleeps, locks, other threads and devices."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from importdiag.analysis.blame import Site, claim, site_of, site_of_call
from importdiag.analysis.case import Case, Claim, grouped, heaviest
from importdiag.analysis.ledger.timeline import Slice, total_ms
from importdiag.analysis.ledger.waits import is_for_the_gil, is_in_event_loop
from importdiag.analysis.ledger.walks import system_call_of
from importdiag.analysis.other_threads import other_threads_doing, thread_evidence
from importdiag.model.blocking import describe_blocked
from importdiag.model.recording import ImportSpan


def find(case: Case) -> Iterator[Claim]:
    def reason(each: Slice) -> tuple[str, str | None, ImportSpan | None]:
        kind = each.blocked.kind if each.blocked else "device" if each.sample else "other"
        # A driver has several device files, and one start-up goes through them all.
        return kind, None if kind == "device" else each.subject, each.owner

    groups = grouped(case.with_cause("wait"), reason)
    # The same short wait in many modules is one finding.
    small = [each for its in groups.values() if not case.is_worth_showing(its) for each in its]
    for (kind, subject), slices in grouped(small, lambda each: reason(each)[:2]).items():
        if case.is_worth_showing(slices):
            for each in slices:
                groups.pop(reason(each), None)
            groups[kind, subject, slices[0].owner] = slices
    for (kind, _, _), slices in groups.items():
        # Any program stops for a lock now and then. That is no finding, however small.
        if kind in ("sleep", "file-lock") or case.is_worth_showing(slices):
            yield _describe(case, kind, slices)

    # A sleep that was too short to be caught from outside.
    sleeps = (site_of_call(case, call) for call in case.process.calls if call.kind == "sleep")
    for site in {site.owner: site for site in sleeps}.values():
        if not any(each.owner is site.owner and each.blocked for each in case.timeline):
            yield claim(case, "wait", [], site, title=f"{site.actor} sleeps", advice=NO_SLEEP)


NO_SLEEP = "Remove the sleep, or move it to first use."
PIPE_WRITES = ("write", "writev", "sendto", "sendmsg")


def _describe(case: Case, kind: str, slices: list[Slice]) -> Claim:
    site, subject = site_of(slices), heaviest(slices, lambda each: each.subject)
    call = heaviest(slices, system_call_of)
    turns = len({each.blocked for each in slices if each.blocked})
    evidence = [f"In {call}."] if call else []

    if kind == "lock" and not subject:
        title, advice = _wait_for_thread(case, site, slices)
        evidence += thread_evidence(case, slices)
    elif kind == "device":
        title = f"{site.actor} waits for the device {subject or 'driver'}"
        advice = "Open the device on first use."
        if "nvidia" in (subject or ""):
            advice += (
                " Persistence mode (nvidia-smi -pm 1) keeps the driver ready between programs."
            )
    elif kind == "listening":
        title = f"{site.actor} is idle, listening on {subject}"
        advice = "Start-up was over by then. End the measurement there with --until-port."
        if site.owner:
            advice = "Run the server or its event loop after the import, not in it."
    elif kind == "stopped":
        title = f"{site.actor} is stopped by a signal"
        advice = "Find who sent it. SIGCONT resumes it."
    elif kind == "file-lock" or (subject and kind in ("sleep", "lock")):
        title = f"{site.actor} waits for {'the lock on ' if kind == 'file-lock' else ''}{subject}"
        advice = (
            f"Find the process that holds it: fuser -v {subject}"
            if kind == "file-lock"
            else "It keeps checking that path. Delete it if it is a stale lock, or supply it."
        )
    elif kind == "pipe" and not subject and is_in_event_loop(site.stack):
        title = f"{site.actor} waits in an event loop, for a timer or a thread"
        advice = "Remove the sleep or the time-out, or run the loop on first use."
    elif kind == "sleep":
        # Only the sleeps that a poll caught are counted.
        title, advice = f"{site.actor} sleeps" + " again and again" * (turns > 1), NO_SLEEP
        if peers := _retried_connections(case, site, slices):
            title, subject = f"{site.actor} sleeps between attempts to reach {peers[0]}", peers[0]
            advice = "Start that service first, or make the connection on first use."
    elif blocked := heaviest(slices, lambda each: each.blocked if kind != "other" else None):
        title = f"{site.actor} is {describe_blocked(blocked)}"
        advice = "Find what should write to it, or give the program its input."
        if call in PIPE_WRITES:
            advice = "The pipe is full. Have its reader read sooner, or write less."
    elif subject:
        title = f"{site.actor} waits for an event from {subject}"
        advice = "Find what should send it, or shorten the time limit."
    else:
        title = f"{site.actor} is blocked" + (
            f" in {call}" if call else ", on something that was not seen"
        )
        advice = "The evidence is too thin to say why. On Linux, --syscalls on shows the calls."
    return claim(
        case,
        "wait",
        slices,
        site,
        subject=subject or call,
        count=turns or None,
        title=title,
        advice=advice,
        evidence=evidence,
    )


def _wait_for_thread(case: Case, site: Site, slices: list[Slice]) -> tuple[str, str]:
    """The title and the advice."""
    doing = other_threads_doing(case, slices)
    other = ", ".join(["another thread", *doing[:1]])
    for_the_gil = (each for each in slices if is_for_the_gil(each.stack, case.recording.machine))
    if total_ms(for_the_gil) > total_ms(slices) / 2:
        advice = "Start that thread after the imports, or move its work to a process."
        return f"{site.actor} waits for the GIL, held by {other}", advice
    if heaviest(slices, lambda each: each.stage) == "shutdown":
        advice = "Make it a daemon thread, or stop it before the program ends."
        return f"exit waits for {other}", advice
    if case.process.most_threads == 1 and not doing:
        advice = "No other thread could release it. Remove the wait, or shorten it."
        return f"{site.actor} waits on a lock or an event", advice
    advice = "Do not wait for that thread at start; join it when its result is first needed."
    return f"{site.actor} waits for {other}", advice


def _retried_connections(case: Case, site: Site, slices: Sequence[Slice]) -> list[str]:
    """The peers that were tried more than once, between the sleeps or by their line."""
    thread = case.process.main_thread
    calls = [c for c in case.process.calls if c.kind == "connect" and c.thread == thread]
    between = [call.subject for call in calls if slices[0].start < call.time < slices[-1].end]
    tries = Counter(call.subject for call in calls)
    on_line = [call.subject for call in calls if call.stack.body == site.stack.body]
    return [peer for peer in [*between, *on_line] if tries[peer] > 1]
