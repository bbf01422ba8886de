"""Stands back before a target on Linux shuts itself in.

`unshare` and `setns` fail in a process of several threads, so the sampler must end first. A seccomp
filter may kill for any call that the target itself would not make. No event announces either, so
the probe goes by the functions that are looked up through ctypes, or that a new library refers to.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .activity import decoded, handlers
    from .boot import builtin
    from .collector import CollectionTimer
    from .journal import cpu_clock, pass_on_unless_ours, system, thread_id, thread_key, wall_clock
    from .loaders import before_extension
    from .memory import memory_gauge
    from .threads import native_ids
    from .tripwires import before_calls

NEED_ONE_THREAD = ("unshare", "setns")
INSTALLS_A_FILTER = "seccomp_load"
# Libraries call these for much else, so there they count only beside a filter's usual last rule.
MAY_INSTALL_A_FILTER = ("prctl", "syscall")
# "Return, and allow the call". A compiler may store it in parts, but the verdict alone is found by
# chance in a large file.
ALLOWING_RULE, ALLOWING_VERDICT = b"\6\0\0\0\0\0\xff\x7f", b"\0\0\xff\x7f"
# A library's names are near its start, and its constants mostly are.
HEAD_SIZE, REST_SIZE = 1 << 16, 1 << 20


def functions_that_matter(file: "Any") -> "list[str]":
    head = file.read(HEAD_SIZE)
    names = (*NEED_ONE_THREAD, INSTALLS_A_FILTER, *MAY_INSTALL_A_FILTER)
    found = [name for name in names if b"\0%s\0" % name.encode() in head]
    sure = [name for name in found if name not in MAY_INSTALL_A_FILTER]
    if found == sure:
        return sure
    rest = file.read(REST_SIZE)
    return found if (ALLOWING_RULE if rest else ALLOWING_VERDICT) in head + rest else sure


def make_only_an_imports_calls(collections: "CollectionTimer") -> None:
    """From now on the probe only writes, seeks and looks at files, as the import system does. CPU
    time is taken to pass as wall time does, and the watcher's polls tell of waits."""
    collections.stop()
    memory_gauge.works = False
    handlers.pop("open", None)
    handlers.pop("os.listdir", None)
    asked_id, behind = thread_id, wall_clock() - cpu_clock()
    globals().update(
        cpu_clock=lambda: wall_clock() - behind,
        thread_id=lambda: native_ids.get(thread_key()) or asked_id(),
    )


def watch_for_sandbox(
    end_sampler: "Callable[[], None]", collections: "CollectionTimer | None"
) -> None:
    """`collections` is None where the native hooks make the probe's calls."""
    timers, open_file = [collections] if collections else [], builtin("_io").FileIO

    def on_function(name: object) -> None:
        if name in (*NEED_ONE_THREAD, INSTALLS_A_FILTER, *MAY_INSTALL_A_FILTER):
            end_sampler()
            if timers and name not in NEED_ONE_THREAD:
                make_only_an_imports_calls(timers.pop())

    def on_library(path: str) -> None:
        # The C library defines them all.
        if "/" not in path or path.rpartition("/")[2].startswith(("libc.", "libc-", "ld-")):
            return
        try:
            with open_file(path) as file:
                names = functions_that_matter(file)
        except (OSError, ValueError) as error:
            pass_on_unless_ours(error)
            return
        for name in names:
            on_function(name)

    record_dlopen = handlers.get("ctypes.dlopen")

    def on_dlopen(arguments: "tuple[Any, ...]") -> None:
        on_library(decoded(arguments[0] or ""))
        if record_dlopen:
            record_dlopen(arguments)

    handlers["ctypes.dlopen"] = on_dlopen
    handlers["ctypes.dlsym"] = lambda arguments: on_function(arguments[1])
    before_extension.append(on_library)
    for module in (system, sys.modules.get("os")):
        for name in NEED_ONE_THREAD:
            before_calls(module, name, lambda _: end_sampler())
