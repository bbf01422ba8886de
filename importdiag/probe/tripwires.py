"""Tells the probe of a call without standing between the caller and the function.

A wrapper would be one more frame. That moves every warning that counts frames, shows in tracebacks
and brings the recursion limit nearer. A tripwire acts while the function is being looked up, and
has returned by the time that it runs.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from .journal import current_frame, excuse

    Ending = Callable[[], None]
    # It is given the method's instance, if any, and may return what to do after the call.
    Action = Callable[[Any], "Ending | None"]


class Tripwire:
    """Takes the place of a function or a method."""

    def __init__(self, original: "Any", action: "Action" = lambda _: None) -> None:
        self.__wrapped__, self._action = original, action

    def __get__(self, instance: "Any", owner: "Any" = None) -> "Any":
        if instance is None:
            return self.__wrapped__
        return self._trip(instance, self.__wrapped__.__get__(instance, owner))

    @property
    def __call__(self) -> "Any":
        return self._trip(None, None)

    def __getattr__(self, name: str) -> "Any":
        return getattr(object.__getattribute__(self, "__wrapped__"), name)

    def _trip(self, instance: "Any", method: "Any") -> "Any":
        ending = None
        try:
            ending = self._action(instance)
        except Exception as error:
            excuse(error)
        function = method or self.__wrapped__
        return OneCall(function, ending) if ending else function


class OneCall:
    """The interpreter lets go of it as soon as the call is over."""

    def __init__(self, function: "Any", ending: "Ending") -> None:
        self.function, self.ending = function, ending

    @property
    def __call__(self) -> "Any":
        return self.function

    def __del__(self) -> None:
        try:
            self.ending()
        except Exception as error:
            excuse(error)


class AttributeWire:
    """Takes the place of an attribute that each instance has for itself."""

    def __init__(self, name: str, action: "Action") -> None:
        self._name, self._action = name, action

    def __get__(self, instance: "Any", owner: "Any" = None) -> "Any":
        if self._name not in getattr(instance, "__dict__", ()):
            raise AttributeError(self._name)
        try:
            self._action(instance)
        except Exception as error:
            excuse(error)
        return instance.__dict__[self._name]

    def __set__(self, instance: "Any", value: "Any") -> None:
        instance.__dict__[self._name] = value


def callers_variables() -> "Any":
    """For an action: those of the function that is making the call."""
    caller = current_frame(1)
    while caller.f_back and caller.f_globals is globals():
        caller = caller.f_back
    return caller.f_locals


def before_calls(owner: "Any", name: str, action: "Action") -> None:
    if hasattr(owner, name):
        setattr(owner, name, Tripwire(getattr(owner, name), action))


def before_reads(owner: "Any", name: str, action: "Action") -> None:
    if owner and not hasattr(owner, name):
        setattr(owner, name, AttributeWire(name, action))


def when_function_calls(function: "Any", helper: str, action: "Action") -> None:
    """For a public function, which must stay the object that it is. Its code is made to find one of
    its module's helpers under a private name."""
    code, private = getattr(function, "__code__", None), f"_importdiag_{helper}"
    if code is None or helper not in code.co_names or helper not in function.__globals__:
        return

    def with_current_helper(instance: None) -> "Ending | None":
        tripwire.__wrapped__ = function.__globals__[helper]
        return action(instance)

    tripwire = function.__globals__[private] = Tripwire(None, with_current_helper)
    names = tuple([private if name == helper else name for name in code.co_names])
    function.__code__ = code.replace(co_names=names)


def replace(owner: "Any", name: str, wrap: "Callable[[Any], Any]") -> None:
    """Only for a built-in function that runs none of the target's code."""
    original = getattr(owner, name, None)
    if original is not None:
        wrapper = wrap(original)
        for attribute in ("__name__", "__qualname__", "__module__", "__doc__"):
            setattr(wrapper, attribute, getattr(original, attribute))
        wrapper.__wrapped__ = original
        setattr(owner, name, wrapper)
