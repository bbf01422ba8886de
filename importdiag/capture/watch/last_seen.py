"""Where each thread was last seen. Ctrl-C reaches a command as soon as it reaches us, so by the
time that its stacks could be read they show only how it reacts."""

from __future__ import annotations

from importdiag.model.recording import ImportSpan, ProcessRecording, ThreadState
from importdiag.model.stack import NO_STACK, Stack


def threads_last_seen(process: ProcessRecording) -> list[ThreadState]:
    """The main thread comes first."""
    living = (
        thread
        for thread, its in process.threads.items()
        if its.start <= process.end and (its.end is None or its.end > process.end)
    )
    return [_last_seen(process, thread) for thread in (process.main_thread, *living)]


def _last_seen(process: ProcessRecording, thread: int) -> ThreadState:
    poll = next((it for it in reversed(process.polls_of(thread)) if it.time <= process.end), None)
    samples = (it for it in reversed(process.samples_of(thread)) if it.time <= process.end)
    sample = next(samples, None)
    blocked = poll.blocked if poll and not (sample and sample.time > poll.time) else None
    time, stack = process.end, NO_STACK
    if poll and blocked:
        time, stack = poll.time, blocked.stack
    elif sample:
        time, stack = sample.time, sample.stack
    # A stack ends at the body of the module being imported. Each open import has the next part.
    spans = (span for span in process.spans if isinstance(span, ImportSpan))
    imports = [it for it in spans if it.thread == thread and it.start <= time <= it.end]
    python = stack.python
    for span in sorted(imports, key=lambda span: -span.start):
        if python[-len(span.asked_by) :] != span.asked_by:
            python += span.asked_by
    return ThreadState(thread, process.thread_name(thread), Stack(python, stack.native), blocked)
