"""Starts the probe, describes the process, and follows it through fork."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .activity import dispatch, handlers, watch_activity
    from .boot import builtin
    from .collector import CollectionTimer
    from .dumps import dump_stacks_on_request
    from .finding import last_path, note_search_path, time_searches
    from .imports import after_import, starting_up, time_imports
    from .journal import journal, system, thread_id, variable, wall_clock, write
    from .lifetime import on_run, watch_lifetime
    from .loaders import kit_reads_ahead, time_loaders, time_zip_imports
    from .memory import memory_gauge, note_memory
    from .sampler_life import end_early, start_sampler
    from .sandboxing import watch_for_sandbox
    from .threads import native_ids, watch_threads
    from .tripwires import before_calls, callers_variables
    from .variables import JOB_VARIABLES, watch_variables

WORKER_NUMBERS = ("worker_id", "rank", "local_rank", "i")
is_worker: "list[bool]" = []


def describe_process(kind: str, abilities: "list[str]") -> None:
    try:
        folder = system.getcwd()
    except OSError:
        folder = ""
    command = getattr(sys, "orig_argv", None) or [sys.executable, *getattr(sys, "argv", [])]
    write(
        kind,
        system.getppid(),
        sys.version.split()[0],
        str(sys.executable),
        [str(word) for word in command],
        folder,
        abilities,
        [(name, variable(name)) for name in JOB_VARIABLES],
        variable("LD_PRELOAD"),
    )
    note_memory()


def describe_worker(process: "Any") -> None:
    """Names a multiprocessing worker by its function, and by the argument that numbers it."""
    target = getattr(process, "_target", None)
    code = getattr(target, "__code__", None)
    arguments = dict(zip(code.co_varnames, process._args)) if code else {}
    numbers = [arguments[name] for name in WORKER_NUMBERS if type(arguments.get(name)) is int]
    function = f"{target.__module__}.{code.co_name}" if code else ""
    write("worker", str(process.name), function, "".join(map(str, numbers[:1])))


def announce_worker(_: None) -> None:
    is_worker.append(True)
    try:  # noqa: SIM105 (contextlib is not loaded)
        describe_worker(callers_variables()["self"])
    except (AttributeError, KeyError, TypeError):
        pass  # A library's own kind of worker.


def note_workers_end(_: None) -> None:
    if is_worker:
        note_memory()
        write("unshared", memory_gauge.unshared_kilobytes())


def watch_workers(util: "Any") -> None:
    """Whatever the start method, a worker calls the first just before its function, and the second
    last of all. A forked one then leaves by `os._exit`, unannounced."""
    before_calls(util, "_close_stdin", announce_worker)
    before_calls(util, "_flush_std_streams", note_workers_end)


def announce_connection(proactor: object) -> None:
    """On Windows, asyncio connects in a way that raises no audit event."""
    variables = callers_variables()
    dispatch("socket.connect", (variables.get("sock"), variables.get("address")))


def hide_own_settings(folder: str) -> None:
    entry = folder + ("\\site" if sys.platform == "win32" else "/site")
    if entry in sys.path:
        sys.path.remove(entry)
    sys.path_importer_cache.pop(entry, None)
    # multiprocessing hands -X options on, and the rows would land in its children's output.
    if sys._xoptions.pop("importdiag", None):
        sys._xoptions.pop("importtime", None)
        arguments = getattr(sys, "orig_argv", [])
        if arguments[1:5] == ["-X", "importtime", "-X", "importdiag"]:
            del arguments[1:5]


def time_phases() -> None:
    time_searches(sys.modules["_frozen_importlib"])
    time_loaders(sys.modules["_frozen_importlib"], sys.modules["_frozen_importlib_external"])


def observe_sub_interpreter(folder: str) -> None:
    """Its imports count. The rest is the process's, and is observed already."""
    hide_own_settings(folder)
    starting_up.clear()
    memory_gauge.adopt_descriptor()
    time_imports(sys.modules["_frozen_importlib"])
    time_phases()


def observe(
    folder: str, began: str, started: "tuple[int, int]", native: "dict[str, Any]"
) -> object:
    """`native` holds what the native hooks provide, if any. Returns the audit events' handlers."""
    reads_stacks, on_fork = native.get("reads_stacks"), native.get("on_fork")
    journal.folder = folder
    if not native and journal.adopt_descriptor():
        observe_sub_interpreter(folder)
        return handlers
    start = started[0] + wall_clock() - builtin("time").perf_counter_ns()
    journal.write_now(began or f"observer\x1f{start}\x1f{started[1]}\x1f{thread_id()}")
    if native:
        journal.close()  # The hooks have a descriptor of their own.
        quicker = ["add", "write", "cpu_clock", "clock_of_search", "note_memory"]
        quicker += ["write_with_stack"] if reads_stacks else []
        globals().update({name: native[name] for name in quicker})
    hide_own_settings(folder)

    abilities = ["stacks"] if reads_stacks else []
    if sys.platform == "win32" and getattr(sys, "_base_executable", "") != sys.executable:
        abilities.append("launcher")
    if time_imports(sys.modules["_frozen_importlib"]):
        abilities.append("imports")
    time_phases()
    after_import["zipimport"] = time_zip_imports
    after_import["multiprocessing.util"] = watch_workers
    after_import["asyncio.windows_events"] = lambda events: before_calls(
        events.IocpProactor, "connect", announce_connection
    )
    watch_threads(has_native_hooks=on_fork is not None)
    collections = None if native else CollectionTimer()
    if collections:
        collections.start()
    else:
        builtin("gc").callbacks.append(native["on_collection"])
    watch_activity(has_native_hooks=on_fork is not None)
    watch_lifetime()
    if on_fork is None:
        sys.addaudithook(dispatch)
    if not reads_stacks and dump_stacks_on_request():
        abilities.append("dumps")

    def in_forked_child() -> None:
        if kit_reads_ahead:
            journal.close()
            write("kit-reader")
            if native:
                native["stop_observing"]()
            return
        if native and not native["is_recording"]():
            return  # A sandbox may end the process for any call that follows.
        journal.close()
        memory_gauge.after_fork()
        last_path.clear()
        if collections:
            collections.ended.clear()
        native_ids.clear()
        describe_process("forked", [ability for ability in abilities if ability != "dumps"])
        if on_fork:
            on_fork()

    if hasattr(system, "register_at_fork"):
        system.register_at_fork(after_in_child=in_forked_child)
    must_look = not reads_stacks or variable("IMPORTDIAG_LOOK")
    sampler = start_sampler(has_native_hooks=on_fork is not None) if must_look else None
    if sampler:
        abilities.append("looks")
    if must_look and sys.platform == "linux":
        watch_for_sandbox(lambda: end_early(sampler), collections)
    for name, action in after_import.items():
        if name in sys.modules:
            action(sys.modules[name])
    note_search_path()
    describe_process("python", abilities)
    watch_variables()
    if native.get("has_begun"):
        on_run(())
    return handlers
