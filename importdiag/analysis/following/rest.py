"""Tells a process that has finished its start from one that is stuck in it."""

from __future__ import annotations

from importdiag.analysis.case import Case
from importdiag.analysis.following.activity import Activity, activity_in, is_in
from importdiag.analysis.following.candidates import candidates
from importdiag.analysis.following.roles import is_helper
from importdiag.analysis.timeline.slices import Slice


def is_idle_helper(case: Case, piece: Slice) -> bool:
    """Outside its imports, a resource tracker or a fork server waits as it should."""
    return piece.cause == "wait" and not piece.owner and is_helper(case.process)


def at_rest(case: Case) -> bool:
    """It is in no import, its main thread waits to be given something to do, and no other thread
    works. A pool's thread that only watches the workers does not."""
    process = case.process
    if not (process.is_seen_from_outside and process.threads_at_stop) or process.has_open_spans:
        return False
    if not (blocked := process.threads_at_stop[0].blocked) or case.timeline[-1].cause != "wait":
        return False
    is_a_join = is_in(blocked, "threading", "join")
    awaits_an_event = is_in(blocked, "threading", "wait") and not is_a_join
    if not (awaits_an_event or blocked.kind == "input" or activity_in(blocked) == Activity.IDLE):
        return False
    others = candidates(case.threads, process.main_thread, process.start, process.end)
    return all(each.usual.cause == "subprocess" for each in others)
