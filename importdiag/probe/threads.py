"""Records the names of threads, and the sleeps of greenlets."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .imports import after_import
    from .journal import Cap, thread_id, wall_clock, write, write_with_stack
    from .loaders import replace, thread_key

# A server may start a thread for each request, and a greenlet may sleep in a loop for ever.
names_cap, green_sleeps_cap = Cap("threads", 20_000), Cap("green-sleeps", 5000)
nudges_cap = Cap("wakes", 4000)
# The kernel's number for each thread, by Python's.
native_ids: "dict[int, int]" = {}


def record_with_name(thread_class: "Any", method_name: str, kind: str) -> None:
    def recording(original: "Any") -> "Any":
        def method(self: "Any") -> "Any":
            name = getattr(self, "_name", None)
            if kind == "thread-name":
                native_ids[thread_key()] = thread_id()
            else:
                native_ids.pop(thread_key(), None)
            if isinstance(name, str) and names_cap.allows_another():
                write(kind, name[:200])
            return original(self)

        return method

    replace(thread_class, method_name, recording)


def name_threads(threading: "Any") -> None:
    """A thread calls these just before its function and just after, so neither is beneath it."""
    record_with_name(getattr(threading, "Thread", None), "_set_native_id", "thread-name")
    record_with_name(getattr(threading, "Thread", None), "_delete", "thread-finished")


def announcing_sleep(original: "Any") -> "Any":
    """A sleeping greenlet is on no stack, so nothing else tells of its line."""

    def sleep(seconds: "Any" = 0, *others: "Any", **options: "Any") -> "Any":
        is_real = type(seconds) in (int, float) and 0 < seconds < 1e9
        if is_real and green_sleeps_cap.allows_another():
            write_with_stack("green-sleep", int(seconds * 1e9))
        return original(seconds, *others, **options)

    return sleep


def announcing_nudge(original: "Any") -> "Any":
    def write_to_self(self: "Any") -> "Any":
        start = wall_clock()
        original(self)
        if nudges_cap.allows_another():
            write("nudged", start)

    return write_to_self


def watch_threads(has_native_hooks: bool) -> None:
    if not has_native_hooks:  # They see the write with which a thread wakes an event loop.
        after_import["asyncio.selector_events"] = lambda module: replace(
            module.BaseSelectorEventLoop, "_write_to_self", announcing_nudge
        )
        after_import["asyncio.proactor_events"] = lambda module: replace(
            module.BaseProactorEventLoop, "_write_to_self", announcing_nudge
        )
    after_import["threading"] = name_threads
    for name in ("gevent.hub", "eventlet.greenthread"):
        after_import[name] = lambda module: replace(module, "sleep", announcing_sleep)
