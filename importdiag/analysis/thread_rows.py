"""Every thread's state and stacks, at the moment when the target was stopped."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby

from importdiag.analysis.case import Case
from importdiag.model.blocking import describe_blocked
from importdiag.model.paths import basename
from importdiag.model.report import Thread
from importdiag.model.stack import Address, Stack


def thread_rows(case: Case) -> list[Thread]:
    rows = []
    for thread in case.process.threads_at_stop:
        # A stack that faulthandler wrote comes with no thread id, and so with no state.
        state = "running" if thread.thread else "unknown"
        state = describe_blocked(thread.blocked) if thread.blocked else state
        native = [frame_name(case, address) for address in _telling_frames(thread.stack)]
        recorded = case.process.threads.get(thread.thread)
        name = (recorded and recorded.name) or thread.name
        rows.append(Thread(thread.thread, name, state, list(thread.stack.python), native))
    return rows


def _telling_frames(stack: Stack) -> Iterator[Address]:
    """Of a run of frames in the interpreter or a runtime, the one that was called is enough."""
    for role, run in groupby(stack.native, key=lambda address: address.role):
        addresses = list(run)
        yield from addresses if role == "library" else addresses[-1:]


def frame_name(case: Case, address: Address) -> str:
    machine = case.recording.machine
    name = machine.name_of(address)
    return f"{name} ({basename(address.library)})" if name else machine.symbol(address)
