"""Starts the probe, describes the process, and follows it through fork."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .activity import announcing_connection, dispatch, handlers, watch_activity
    from .boot import builtin
    from .collector import CollectionTimer
    from .imports import after_import, starting_up, time_imports
    from .journal import current_frame, journal, system, thread_id, variable, wall_clock, write
    from .lifetime import on_run, watch_lifetime
    from .loaders import last_path, note_search_path, replace, time_phases, time_zip_imports
    from .memory import memory_gauge, note_memory
    from .ranks import RANK_VARIABLES
    from .sampler_life import start_sampler
    from .threads import watch_threads
    from .variables import watch_variables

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
        [(name, variable(name)) for name in RANK_VARIABLES],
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


def announcing_worker(original: "Any") -> "Any":
    """Whatever the start method, a worker calls this once, just before its function."""

    def close_stdin() -> "Any":
        try:  # noqa: SIM105 (contextlib is not loaded)
            describe_worker(current_frame(1).f_locals["self"])
        except Exception:
            pass
        is_worker.append(True)
        return original()

    return close_stdin


def noting_workers_end(original: "Any") -> "Any":
    """A worker calls this last of all. A forked one then leaves by `os._exit`, unannounced."""

    def flush_std_streams() -> "Any":
        if is_worker:
            note_memory()
            write("unshared", memory_gauge.unshared_kilobytes())
        return original()

    return flush_std_streams


def watch_workers(util: "Any") -> None:
    replace(util, "_close_stdin", announcing_worker)
    replace(util, "_flush_std_streams", noting_workers_end)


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


def dump_stacks_on_request(abilities: "list[str]") -> None:
    """Where stacks cannot be read from outside, faulthandler writes them, even in a deadlock."""
    faulthandler = builtin("faulthandler")
    if hasattr(faulthandler, "register"):
        urgent = builtin("_signal").SIGURG
        faulthandler.register(urgent, journal.open_file("stacks"), all_threads=True)
        abilities.append("dumps")


def observe_sub_interpreter(folder: str) -> None:
    """Its imports count. The rest is the process's, and is observed already."""
    hide_own_settings(folder)
    starting_up.clear()
    memory_gauge.adopt_descriptor()
    time_imports(sys.modules["_frozen_importlib"])
    time_phases(sys.modules["_frozen_importlib"], sys.modules["_frozen_importlib_external"])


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
        quicker = ["add", "write", "cpu_clock", "note_memory"]
        quicker += ["write_with_stack"] if reads_stacks else []
        globals().update({name: native[name] for name in quicker})
    hide_own_settings(folder)

    abilities = ["stacks"] if reads_stacks else []
    if sys.platform == "win32" and getattr(sys, "_base_executable", "") != sys.executable:
        abilities.append("launcher")
    bootstrap = sys.modules["_frozen_importlib"]
    if time_imports(bootstrap):
        abilities.append("imports")
    time_phases(bootstrap, sys.modules["_frozen_importlib_external"])
    after_import["zipimport"] = time_zip_imports
    after_import["multiprocessing.util"] = watch_workers
    after_import["asyncio.windows_events"] = lambda events: replace(
        events.IocpProactor, "connect", announcing_connection
    )
    watch_threads(has_native_hooks=on_fork is not None)
    for name, action in after_import.items():
        if name in sys.modules:
            action(sys.modules[name])
    builtin("gc").callbacks.append(native.get("on_collection") or CollectionTimer())
    watch_activity(has_native_hooks=on_fork is not None)
    watch_lifetime()
    if on_fork is None:
        sys.addaudithook(dispatch)
    if not reads_stacks:
        dump_stacks_on_request(abilities)

    def in_forked_child() -> None:
        journal.close()
        memory_gauge.after_fork()
        last_path.clear()
        describe_process("forked", [ability for ability in abilities if ability != "dumps"])
        if on_fork:
            on_fork()

    if hasattr(system, "register_at_fork"):
        system.register_at_fork(after_in_child=in_forked_child)
    must_look = not reads_stacks or variable("IMPORTDIAG_LOOK")
    if must_look and start_sampler(has_native_hooks=on_fork is not None):
        abilities.append("looks")
    note_search_path()
    describe_process("python", abilities)
    watch_variables()
    if native.get("has_begun"):
        on_run(())
    return handlers
