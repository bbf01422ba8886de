"""Marks where the interpreter's start-up ends, and where the program's last statement does."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType
    from typing import Any

    from .activity import handlers
    from .boot import builtin
    from .imports import note_site_hook, starting_up
    from .journal import Field, current_frame, python_stack, system, variable, write
    from .memory import note_memory

WAYS_TO_RUN = ("command", "file", "module", "stdin")
references: "list[object]" = []
when_finished: "list[Callable[[], None]]" = []


def mark_finished(*_: object) -> None:
    note_memory()
    write("finished")
    note_allocation_tracing()
    note_lazy_imports()
    for action in when_finished:
        action()


def note_lazy_imports() -> None:
    if getattr(sys, "get_lazy_imports", str)() != "all":
        return
    write("gap", "lazy")
    names = getattr(sys.modules.get("__main__"), "__dict__", {})
    is_statement = sys.argv[:1] == ["-c"]
    if is_statement and any(type(it).__name__ == "lazy_import" for it in list(names.values())):
        write("gap", "never-imported")


def note_allocation_tracing() -> None:
    module = sys.modules.get("_tracemalloc")
    if module is None and ("tracemalloc" in sys._xoptions or variable("PYTHONTRACEMALLOC")):
        module = builtin("_tracemalloc")
    if module is not None and module.is_tracing():
        write("tracemalloc")


def on_exec_during_start_up(arguments: "tuple[Any, ...]") -> None:
    note_site_hook(current_frame())


def on_exec_of_program(arguments: "tuple[Any, ...]") -> None:
    """An atexit handler of ours would run after all the target's. But the program's code object is
    released right after its last statement, and a weak reference tells us when."""
    caller: FrameType | None = current_frame()
    while caller is not None and caller.f_globals is globals():
        caller = caller.f_back
    if caller is None or caller.f_code.co_name == "_run_code":  # That is runpy's, for -m.
        del handlers["exec"]
        if caller is None and arguments[0].co_filename[:1] != "<":
            write("script-compiled", arguments[0].co_filename)
        references.append(builtin("_weakref").ref(arguments[0], mark_finished))


def on_run(arguments: "tuple[Any, ...]") -> None:
    for way in WAYS_TO_RUN:
        handlers.pop(f"cpython.run_{way}", None)
    starting_up.clear()
    handlers["exec"] = on_exec_of_program
    if not arguments or sys.flags.inspect:  # A prompt runs one code object after another.
        del handlers["exec"]
    if sys.version_info >= (3, 10):
        # For when a debugger keeps the code alive. Older versions cannot load atexit twice.
        builtin("atexit").register(mark_finished)
    write("main")
    note_allocation_tracing()


def on_uncaught_exception(arguments: "tuple[Any, ...]") -> None:
    _, kind, error, traceback = arguments
    if python_stack(current_frame()):
        return  # The program called the hook itself, and goes on.
    mark_finished()
    write("error", kind.__name__, str(error)[:2000], raised_at(traceback))
    # For a target of modules, the statement is importdiag's own.
    is_ours = variable("IMPORTDIAG_STATEMENT_OF") == str(system.getppid())
    if is_ours and kind is ModuleNotFoundError and not traceback.tb_next:
        leave_out_traceback()


def leave_out_traceback() -> None:
    """It would only repeat the report's one line. Handlers that run at exit can print again."""
    if sys.version_info >= (3, 10):
        builtin("atexit").register(setattr, sys, "stderr", sys.stderr)
        sys.stderr = None


def raised_at(traceback: "Any", standard: str = "<frozen importlib") -> "Field":
    """The innermost place whose file does not begin with `standard`, or is an installed one."""
    place: Field = ""
    while traceback is not None:
        code = traceback.tb_frame.f_code
        if not code.co_filename.startswith(("<frozen importlib", standard)) or (
            "-packages" in code.co_filename
        ):
            place = (code.co_filename, traceback.tb_lineno or 0, code.co_name)
        traceback = traceback.tb_next
    return place


def watch_lifetime() -> None:
    handlers["exec"] = on_exec_during_start_up
    handlers["sys.excepthook"] = on_uncaught_exception
    for way in WAYS_TO_RUN:
        handlers[f"cpython.run_{way}"] = on_run
