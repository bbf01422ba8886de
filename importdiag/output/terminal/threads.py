"""The threads of a target that was stopped: who waits for whom, and their stacks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rich.text import Text

from importdiag.model.report import Process, Thread, Wait
from importdiag.model.stack import THREAD_RUNNERS
from importdiag.model.units import counted, shortened
from importdiag.output.terminal.screen import arrows, cut_from_left, fitted, line, wrapped
from importdiag.output.text import place
from importdiag.output.verdict import WHO_WAITS, place_of_wait, waits_of

FEW_THREADS, FEW_FRAMES, FEW_WAITS, FEW_CANDIDATES = 3, 5, 6, 3
NAME_WIDTH = 26


def wait_lines(process: Process, width: int, everything: bool) -> Iterator[Text]:
    if not (waits := waits_of(process)):
        return
    chain = [wait for wait in waits if not wait.is_candidate]
    candidates = [it for it in waits if it.is_candidate][: None if everything else FEW_CANDIDATES]
    hidden = [] if everything else chain[FEW_WAITS - 1 : -1]
    room = min(NAME_WIDTH, max(len(wait.name) for wait in waits))
    yield line((WHO_WAITS, "bold"))
    for position, wait in enumerate(chain):
        if hidden and position == FEW_WAITS - 1:
            yield line((f"  and {len(hidden):,} more in turn", "dim"))
        if not FEW_WAITS - 1 <= position < FEW_WAITS - 1 + len(hidden):
            yield from _wait(wait, "↻" if wait.is_in_cycle else " ", room, width)
    if candidates:
        yield line(("  For which thread is not known. It may be:", "dim"))
    for wait in candidates:
        yield from _wait(wait, "?", room, width)
    yield Text()


def _wait(wait: Wait, mark: str, room: int, width: int) -> Iterator[Text]:
    lead = line((f"{mark} ", "bold red"), f"{shortened(wait.name, room):<{room}}  ")
    where = place_of_wait(wait)
    state = f"holds {wait.holds}, {wait.state}" if wait.holds else wait.state
    whole = line(lead, (where, "cyan"), "  " * bool(where), state)
    if len(whole) <= width:
        yield whole
    else:
        yield line(lead, (cut_from_left(where, width - len(lead)), "cyan"))
        yield from wrapped(state, width, " " * len(lead))


def stack_lines(process: Process, width: int, everything: bool) -> Iterator[Text]:
    """The first screen has only the stack of the thread that the chain of waits ends at."""
    if not process.threads:
        return
    if chain := [row.name for row in process.imports if row.error == "unfinished"]:
        yield line(("Importing: ", "bold"), arrows(chain, width - 11))
    waits = [it for finding in process.findings for it in finding.waits if not it.is_candidate]
    main, shown = process.threads[0], process.threads
    if waits and not everything:
        shown = [it for it in shown if it.id == waits[-1].thread and not waits[-1].is_in_cycle]
    # A pool's idle threads all look the same.
    alike: dict[object, list[Thread]] = {}
    for thread in shown:
        alike.setdefault((thread.state, *thread.python, *thread.native), []).append(thread)
    groups = list(alike.values())[: None if everything else FEW_THREADS]
    for thread, *twins in groups:
        name = "Main thread" if thread is main else f"Thread {thread.id} ({thread.name})"
        more = f" and {len(twins)} like it" if twins else ""
        yield fitted(line((f"{name}{more}: ", "bold"), thread.state), width)
        for text, style in _frames(thread, everything):
            yield fitted(line("   ", (text, style)), width)
    if len(process.threads) > sum(map(len, groups)):
        yield line((f"--all shows the stacks of {counted(len(process.threads), 'thread')}.", "dim"))
    yield Text()


def _frames(thread: Thread, everything: bool) -> Sequence[tuple[str, str]]:
    """The first screen leaves out how Python runs a thread, and how it carries out a wait."""
    native = [it for it in thread.native if everything or "python" not in it.rpartition("(")[2]]
    python = [it for it in thread.python if everything or not it.file.endswith(THREAD_RUNNERS)]
    if not everything and len(native) == 1 and thread.state != "running":
        native = []
    most = None if everything else FEW_FRAMES
    frames = (f"{it.function} ({place(it.file, it.line)})" for it in python[:most])
    return [*((it, "magenta") for it in native[:most]), *((it, "blue") for it in frames)]
