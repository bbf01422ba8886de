"""Under gevent or eventlet a sleep is a wait of their event loop. This makes it a sleep again."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

from importdiag.analysis.timeline.waits import LOOP_CALLS
from importdiag.model.paths import with_slashes
from importdiag.model.recording import Blocked, GreenSleep, Poll, ProcessRecording

HUBS, HUB_FRAMES = ("/gevent/hub.py", "/eventlet/hubs/hub.py"), 4


def with_green_sleeps(process: ProcessRecording, thread: int) -> list[Poll]:
    is_main = thread == process.main_thread
    polls = _with_greenlets_lines(process) if is_main else process.polls_of(thread)
    to_come = [sleep for sleep in reversed(process.green_sleeps) if sleep.thread == thread]
    if not to_come:
        return polls
    going_on: list[GreenSleep] = []
    stand_ins: dict[GreenSleep, Blocked] = {}
    result = []
    for poll in polls:
        while to_come and to_come[-1].start <= poll.time:
            going_on.append(to_come.pop())
        going_on = [sleep for sleep in going_on if sleep.end >= poll.time]
        if poll.blocked and (sleep := _waited_for(poll.blocked, going_on)):
            asleep = replace(
                poll.blocked, kind="sleep", subject=None, inode=None, stack=sleep.stack
            )
            poll = poll._replace(blocked=stand_ins.setdefault(sleep, asleep))
        result.append(poll)
    return result


def _with_greenlets_lines(process: ProcessRecording) -> list[Poll]:
    """A greenlet that waits for a socket is on no stack either, but was when it connected."""
    polls = process.polls
    connections = {call.inode: call for call in process.calls if call.inode}
    if not connections:
        return polls

    @cache
    def stand_in(blocked: Blocked) -> Blocked:
        call = connections.get(blocked.inode or 0)
        frames = blocked.stack.python[:HUB_FRAMES]
        is_the_hub = any(with_slashes(frame.file).endswith(HUBS) for frame in frames)
        return replace(blocked, stack=call.stack) if call and is_the_hub else blocked

    return [
        poll._replace(blocked=stand_in(poll.blocked)) if poll.blocked else poll for poll in polls
    ]


def _waited_for(blocked: Blocked, sleeps: list[GreenSleep]) -> GreenSleep | None:
    """The program's own sleep is the reason, whatever else is open. That of another greenlet may be
    a heartbeat, and counts only if nothing else is awaited."""
    if _is_in_the_program(blocked) or not (blocked.call in LOOP_CALLS or blocked.kind == "sleep"):
        return None
    own = [sleep for sleep in sleeps if _is_in_the_program(sleep)]
    others = [] if blocked.kind in ("socket", "child", "listening") else sleeps
    return max(own or others, key=lambda sleep: sleep.end - sleep.start, default=None)


def _is_in_the_program(wait: Blocked | GreenSleep) -> bool:
    """Any other greenlet has a stack of its own, with no module's body beneath it."""
    return any(frame.is_body for frame in wait.stack.python)
