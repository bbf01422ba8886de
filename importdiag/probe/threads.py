"""Records the names of threads, the errors that end them, and the sleeps of greenlets."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .imports import after_import
    from .journal import Cap, current_frame, python_stack, thread_id, thread_key, wall_clock, write
    from .lifetime import raised_at
    from .tripwires import (
        Ending,
        before_calls,
        before_reads,
        callers_variables,
        when_function_calls,
    )

# A server may start a thread for each request, and a greenlet may sleep in a loop for ever.
names_cap, green_sleeps_cap = Cap("threads", 20_000), Cap("green-sleeps", 5000)
nudges_cap = Cap("wakes", 4000)
# The kernel's number for each thread, by Python's.
native_ids: "dict[int, int]" = {}
when_thread_starts: "list[Callable[[], None]]" = []


def record_with_name(thread: "Any", kind: str) -> None:
    name = getattr(thread, "_name", None)
    if isinstance(name, str) and names_cap.allows_another():
        write(kind, name[:200])


def on_thread_start(thread: "Any") -> None:
    native_ids.pop(thread_key(), None)  # `thread_id` may answer from there.
    native_ids[thread_key()] = thread_id()
    for action in when_thread_starts:
        action()
    record_with_name(thread, "thread-name")


def on_thread_end(thread: "Any") -> None:
    record_with_name(thread, "thread-finished")
    native_ids.pop(thread_key(), None)


def on_thread_error(_: object) -> None:
    kind, _, traceback = sys.exc_info()
    if kind and traceback and kind is not SystemExit and names_cap.allows_another():
        # The outermost frame is threading's own.
        standard = traceback.tb_frame.f_code.co_filename.rpartition("threading.py")[0] or "<frozen"
        write("thread-failed", kind.__name__, raised_at(traceback, standard))


def name_threads(threading: "Any") -> None:
    """A thread calls these just before its function and just after."""
    before_calls(getattr(threading, "Thread", None), "_set_native_id", on_thread_start)
    before_calls(getattr(threading, "Thread", None), "_delete", on_thread_end)
    before_reads(getattr(threading, "Thread", None), "_invoke_excepthook", on_thread_error)


def announce_sleep(_: None) -> None:
    """A sleeping greenlet is on no stack, so nothing else tells of its line."""
    seconds = callers_variables().get("seconds")
    if type(seconds) in (int, float) and 0 < seconds < 1e9 and green_sleeps_cap.allows_another():
        # The first frame is that of `sleep` itself.
        write("green-sleep", int(seconds * 1e9), python_stack(current_frame())[1:])


def announce_nudge(loop: object) -> "Ending | None":
    start = wall_clock()
    return (lambda: write("nudged", start)) if nudges_cap.allows_another() else None


def watch_threads(has_native_hooks: bool) -> None:
    if not has_native_hooks:  # They see the write with which a thread wakes an event loop.
        after_import["asyncio.selector_events"] = lambda module: before_calls(
            module.BaseSelectorEventLoop, "_write_to_self", announce_nudge
        )
        after_import["asyncio.proactor_events"] = lambda module: before_calls(
            module.BaseProactorEventLoop, "_write_to_self", announce_nudge
        )
    after_import["threading"] = name_threads
    after_import["gevent.hub"] = lambda module: when_function_calls(
        module.sleep, "_get_hub_noargs", announce_sleep
    )
    after_import["eventlet.greenthread"] = lambda module: when_function_calls(
        module.sleep, "getcurrent", announce_sleep
    )
