"""Sees the calls that the import system makes through `_call_with_frames_removed`.

Compiling, loading an extension and running a module all go through that helper. It is exchanged for
a twin with the same name, line and globals, so the stack is as it was, frame for frame.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .journal import current_frame, excuse

    # It is given the name of the exception that ended the call, if any.
    AfterCall = Callable[[str], None]
    BeforeCall = Callable[..., "AfterCall | None"]


def watch_helper(bootstrap: "Any", actions: "dict[Any, BeforeCall]") -> None:
    """`actions` has built-in functions for keys. Each action is given that call's arguments."""
    # The twin has the import system's globals, so it gets all of ours from here.
    built_in, action_for, excused = type(len), actions.get, excuse

    def twin(f: "Any", *args: "Any", **kwds: "Any") -> "Any":
        after, failure = None, ""
        try:
            before = action_for(f) if f.__class__ is built_in else None
            after = before and before(*args)
        except Exception as error:
            excused(error)
        try:
            return f(*args, **kwds)
        except BaseException as error:
            failure = type(error).__name__
            raise
        finally:
            try:
                if after:
                    after(failure)
            except Exception as error:
                excused(error)

    original = getattr(bootstrap, "_call_with_frames_removed", None)
    if original is not None:
        bootstrap._call_with_frames_removed = looking_like(
            original, twin, lambda it: it(line_of_caller)
        )


def line_of_caller(*_: object) -> int:
    return current_frame(1).f_lineno


def looking_like(original: "Any", twin: "Any", line_of_call: "Callable[[Any], int]") -> "Any":
    """`line_of_call` tells from which line either of the two makes its call."""
    code, model = twin.__code__, original.__code__
    first_line = code.co_firstlineno + line_of_call(original) - line_of_call(twin)
    names = {it: getattr(model, it) for it in ("co_name", "co_qualname") if hasattr(model, it)}
    code = code.replace(co_filename=model.co_filename, co_firstlineno=first_line, **names)
    return type(twin)(code, original.__globals__, None, twin.__defaults__, twin.__closure__)
