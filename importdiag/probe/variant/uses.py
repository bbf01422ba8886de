"""Notes each use of a name that the user's own modules import. Follows effects.py; never timed.

Only code that mentions such a name is traced, and only until it has used them all.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# A traced loop runs some thirty times slower. After this many steps of one function, all its
# names count as used, and it is let go.
MOST_STEPS = 300_000
LOADS = ("LOAD_NAME", "LOAD_GLOBAL", "LOAD_FROM_DICT_OR_GLOBALS")
ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD")
STORES = ("STORE_NAME", "STORE_GLOBAL")


def bindings_in(instructions: "Any") -> "Any":
    """The line, the module as written, the attribute and the bound name of each import."""
    line, module, attribute, is_from, previous = 0, None, "", False, None
    for step in instructions:
        positions = getattr(step, "positions", None)
        line = (positions.lineno if positions else step.starts_line) or line
        if step.opname == "IMPORT_NAME":
            module, attribute, is_from = step.argval, "", isinstance(previous, tuple)
        elif step.opname == "IMPORT_FROM":
            attribute = step.argval if is_from else ""
        elif step.opname in STORES and module is not None:
            yield line, module, attribute, step.argval
        elif step.opname not in ("EXTENDED_ARG", "SWAP", "ROT_TWO", "POP_TOP"):
            module, previous = None, step.argval


def loads_in(instructions: "Any", names: "set[str]") -> "dict[int, list[str]]":
    """By offset, each of those names that is read, with the attributes that follow it."""
    loads = {}
    chain: list[str] = []
    prefixes = []
    by_string: tuple[str, ...] = ()
    for step in instructions:
        # As in globals()["name"].
        by_string = ("LOAD_CONST",) if step.argval == "globals" else by_string
        if step.opname == "EXTENDED_ARG":
            prefixes.append(step.offset)
            continue
        if step.opname in LOADS + by_string and step.argval in names:
            chain = [step.argval]
            # Some versions report a prefixed instruction at its prefix, and some at itself.
            loads.update(dict.fromkeys([*prefixes, step.offset], chain))
        elif step.opname in ATTRIBUTES and chain:
            chain.append(step.argval)
        else:
            chain = []
        prefixes = []
    return loads


def with_lines(on_step: "Any", on_line: "Any") -> "Any":
    """A frame has one tracer, and effects.py needs the lines of a module's body."""

    def on_event(frame: "Any", event: str, argument: "Any") -> "Any":
        if event == "line":
            frame.f_trace_lines = on_line(frame.f_lineno)
        elif on_step:
            on_step(frame, event, argument)
        return on_event

    return on_event


def start(home: str, plan: "dict[str, Any]") -> None:
    write, origin, own = plan["write"], plan["origin"], set(plan["own"])
    instructions_of = plan["import_unnoticed"]("dis").get_instructions
    module_type = type(sys)
    # By module name: its file, and the names that it imports.
    homes: dict[str, tuple[str, set[str]]] = {}
    # By the id of a code object, which is kept so that the id stays its own.
    loads_by_code: dict[int, tuple[Any, dict[int, list[str]]]] = {}
    tracers: dict[tuple[int, str], Any] = {}
    # Uses count for the module that is being imported, so each gets its own tracers.
    importing = ["__main__"]
    # Each traced call costs some ten times its usual. When these are spent, tracing pauses until
    # the next import begins or ends.
    calls_left = plan["most_calls"]

    def watch_attributes(module: "Any", file: str, names: "set[str]") -> None:
        noted = set()

        def get(self: "Any", name: str) -> "Any":
            if name in names and (name, importing[-1]) not in noted:
                where = origin(sys._getframe(1))
                write("use", *where, file, name)
                if not where[-1]:
                    noted.add((name, importing[-1]))
            elif name == "__dict__" and "observer" not in plan:
                write("namespace", sys._getframe(1).f_code.co_filename, file)
            return module_type.__getattribute__(self, name)

        def reduce(self: "Any") -> "Any":
            """cloudpickle knows a module by its exact class, and pickles it by name."""
            return eval, (f"__import__('importlib').import_module({self.__name__!r})",)

        members = {"__getattribute__": get, "__reduce__": reduce, "__slots__": ()}
        members["__module__"] = "builtins"
        module.__class__ = type("module", (module_type,), members)

    def enter_body(frame: "Any", name: str) -> None:
        code = frame.f_code
        file = code.co_filename
        if file == "<string>":
            if file not in own or name != "__main__" or name in homes:
                return
        elif (file := os.path.abspath(file)) not in own:
            return
        instructions, names = list(instructions_of(code)), set()
        for row in bindings_in(instructions):
            write("binding", file, *row)
            names.add(row[-1])
        homes[name] = file, names
        loads_by_code[id(code)] = code, loads_in(instructions, names)
        if names and type(sys.modules.get(name)) is module_type:
            watch_attributes(sys.modules[name], file, names)

    def tracer_of(code: "Any", file: str, names: "set[str]") -> "Any":
        if id(code) not in loads_by_code:
            is_apart = names.isdisjoint(code.co_names) and "globals" not in code.co_names
            loads_by_code[id(code)] = (
                code,
                loads_in(() if is_apart else instructions_of(code), names),
            )
            write("call", file, code.co_firstlineno)
        pending = dict(loads_by_code[id(code)][1])
        key, steps = (id(code), importing[-1]), 0

        def on_step(frame: "Any", event: str, argument: "Any") -> "Any":
            nonlocal steps
            steps += 1
            if steps > MOST_STEPS:
                used = list(pending)
            elif event == "opcode" and frame.f_lasti in pending:
                used = [frame.f_lasti]
            else:
                return on_step
            for offset in used:
                write("use", *origin(frame), file, ".".join(pending.pop(offset)))
            if not pending:
                tracers[key], frame.f_trace_opcodes = None, False
            return on_step

        return on_step if pending else None

    def on_call(frame: "Any", event: str, argument: "Any") -> "Any":
        nonlocal calls_left
        calls_left -= 1
        if calls_left < 0:
            write("paused")
            sys.settrace(None)
            return None
        name = frame.f_globals.get("__name__")
        code, on_step, on_line = frame.f_code, None, None
        if code.co_name == "<module>":
            enter_body(frame, name)
            on_line = plan["line_tracer"](frame) if "observer" in plan else None
        if name in homes:
            key = id(code), importing[-1]
            if key not in tracers:
                tracers[key] = tracer_of(code, *homes[name])
            on_step = tracers[key]
        if not (on_step or on_line):
            return None
        # From 3.13, opcodes are reported only if the frame has its tracer first.
        frame.f_trace = tracer = with_lines(on_step, on_line) if on_line else on_step
        frame.f_trace_lines, frame.f_trace_opcodes = bool(on_line), bool(on_step)
        return tracer

    def trace_threads() -> None:
        if hasattr(threading := sys.modules.get("threading"), "settrace"):
            threading.settrace(on_call)  # type: ignore[union-attr]

    def resume() -> None:
        nonlocal calls_left
        was_paused, calls_left = calls_left < 0, plan["most_calls"]
        if was_paused:
            sys.settrace(on_call)

    def load_noted(spec: "Any") -> "Any":
        importing.append(spec.name)
        resume()
        try:
            return load(spec)
        finally:
            importing.remove(spec.name)
            resume()
            if spec.name == "threading":
                trace_threads()

    def check_tracer() -> None:
        if sys.gettrace() is not on_call and calls_left >= 0:
            write("displaced")

    bootstrap = vars(sys.modules["_frozen_importlib"])
    load, bootstrap["_load_unlocked"] = bootstrap["_load_unlocked"], load_noted
    __import__("atexit").register(check_tracer)
    trace_threads()
    # 3.12 reports opcodes only if some frame had asked for them before this call.
    sys._getframe().f_trace_opcodes = True
    sys.settrace(on_call)
