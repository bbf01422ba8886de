"""Starts the sampler, and keeps its thread out of a fork and out of the interpreter's exit."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .activity import handlers
    from .boot import builtin
    from .imports import after_import
    from .journal import current_frame, system, thread_id, thread_key, wall_clock, write
    from .lifetime import when_finished
    from .sampler import STARTS_A_THREAD, Sampler, all_frames, has_gil, new_lock
    from .threads import native_ids, when_thread_starts
    from .tripwires import before_calls, replace

# From 3.12, `os.fork` counts the kernel's threads, and warns if there are several.
FORK_WARNS = sys.version_info >= (3, 12)
PAUSE_S, LONGEST_GOODBYE_NS = 0.0001, 200_000_000
# Where the kernel cannot be asked whether a thread has gone.
USUAL_GOODBYE_S = 0.005
# Those of sys.monitoring that no kind of tool is meant to take.
SPARE_TOOLS = (4, 3)


def wait_until_gone(thread: int) -> None:
    never = new_lock()
    never.acquire()
    if sys.platform != "linux":
        never.acquire(True, USUAL_GOODBYE_S)
        return
    deadline = wall_clock() + LONGEST_GOODBYE_NS
    while system.access(f"/proc/self/task/{thread}", 0) and wall_clock() < deadline:
        never.acquire(True, PAUSE_S)


def start_after_the_call(sampler: "Sampler", code: "Any") -> None:
    """Some versions count the threads after the fork's own hooks have run. So the sampler starts
    only at the next instruction of the function that forked."""
    monitoring = vars(sys)["monitoring"]
    tool = next((tool for tool in SPARE_TOOLS if monitoring.get_tool(tool) is None), None)
    if tool is None:
        write("gap", "looks")
        return

    def call_back(callback: "Any") -> None:
        # This is no trace hook of the target's, so it is kept out of the journal.
        event = "sys.monitoring.register_callback"
        handler = handlers.pop(event, None)
        monitoring.register_callback(tool, monitoring.events.INSTRUCTION, callback)
        monitoring.set_local_events(tool, code, monitoring.events.INSTRUCTION if callback else 0)
        if handler:
            handlers[event] = handler

    def on_instruction(*_: object) -> None:
        if monitoring.get_tool(tool):
            call_back(None)
            monitoring.free_tool_id(tool)
            sampler.start()

    monitoring.use_tool_id(tool, "importdiag")
    call_back(on_instruction)


def follow_forks(sampler: "Sampler") -> None:
    def before() -> None:
        if (FORK_WARNS or sys.platform == "darwin") and sampler.is_running:
            sampler.stop()
            wait_until_gone(sampler.thread)

    def resume() -> None:
        caller = current_frame().f_back
        while caller and caller.f_globals is globals():
            caller = caller.f_back
        if FORK_WARNS and caller:
            start_after_the_call(sampler, caller.f_code)
        else:
            sampler.start()

    def in_child() -> None:
        sampler.forget()
        native_ids[thread_key()] = thread_id()
        resume()

    system.register_at_fork(before=before, after_in_parent=resume, after_in_child=in_child)


def hiding_thread(sampler: "Sampler") -> "Any":
    """A program that dumps its threads looks each one up in `threading`, which lacks ours."""

    def wrap(original: "Any") -> "Any":
        def by_thread() -> "Any":
            found = original()
            found.pop(sampler.key, None)
            if original is all_frames:
                found[thread_key()] = current_frame(1)
            return found

        return by_thread

    return wrap


def end_early(sampler: "Sampler | None") -> None:
    if sampler and not sampler.is_over:
        was_running = sampler.is_running
        sampler.end()
        if was_running:
            wait_until_gone(sampler.thread)
        write("gap", "looks")


def start_sampler(has_native_hooks: bool) -> "Sampler | None":
    # With no GIL, 3.13 can crash while another thread's frames are read.
    if not has_gil() and sys.version_info < (3, 14):
        return None
    native_ids[thread_key()] = thread_id()
    sampler = Sampler(tends_journal=not has_native_hooks)
    for name in ("_current_frames", "_current_exceptions"):
        replace(sys, name, hiding_thread(sampler))
    if hasattr(system, "register_at_fork"):
        follow_forks(sampler)
    if sys.version_info >= (3, 10):
        builtin("atexit").register(sampler.end)  # The first to be registered runs last.
    else:
        when_finished.append(sampler.end)
    if sampler.switch_interval:
        handlers.update(dict.fromkeys(STARTS_A_THREAD, sampler.switch_interval.expect_thread))
        # Not every version has those events, and the native hooks do not pass them on.
        when_thread_starts.append(sampler.switch_interval.expect_thread)
    after_import["gc"] = lambda module: replace(
        module, "get_threshold", lambda _: lambda: sampler.threshold_of_target()
    )
    # A sub-interpreter may have a GIL of its own, and ours would not make its frames safe to read.
    for name in ("_interpreters", "_xxsubinterpreters"):
        after_import[name] = lambda module: before_calls(
            module, "create", lambda _: end_early(sampler)
        )
    return sampler if sampler.start() else None
