"""`dataclass`, which can put off compiling each method until it is first used.

The standard one compiles three to six methods for every class as its module loads. For our hundred
classes that was a quarter of a run's fixed cost, and most of those methods are never called.
"""

from __future__ import annotations

import dataclasses
from functools import partial
from typing import TYPE_CHECKING, Any

__all__ = ["dataclass", "put_off_compiling"]

_puts_off = False


def put_off_compiling() -> None:
    """For the command's own process. A program that uses our classes gets standard ones, as
    `unittest.mock` and the like can tell them apart."""
    global _puts_off
    _puts_off = True


class _OnFirstUse:
    """Stands in for a method, and then puts the standard one in its place."""

    def __init__(self, owner: type, name: str, is_frozen: bool) -> None:
        self._owner, self._name, self._is_frozen = owner, name, is_frozen

    def __get__(self, instance: object, kind: type | None = None) -> Any:
        owner, name = self._owner, self._name
        # A subclass with no fields of its own gets methods that serve its base as well.
        names = {each: getattr(owner, each) for each in ("__doc__", "__module__", "__qualname__")}
        twin: type = dataclasses.dataclass(
            init=name == "__init__",
            repr=name == "__repr__",
            eq=name in ("__eq__", "__hash__"),
            frozen=self._is_frozen,
        )(type(owner.__name__, (owner,), names | {"__slots__": ()}))
        setattr(owner, name, method := vars(twin)[name])
        return method.__get__(instance, kind)


def _dataclass(
    kind: Any = None, /, *, eq: bool = True, frozen: bool = False, slots: bool = False
) -> Any:
    if kind is None:
        return partial(_dataclass, eq=eq, frozen=frozen, slots=slots)
    if not _puts_off:
        return dataclasses.dataclass(kind, eq=eq, frozen=frozen, slots=slots)
    # Without one, a docstring would be made from the signature.
    kind.__doc__ = kind.__doc__ or kind.__name__
    kind = dataclasses.dataclass(kind, init=False, repr=False, eq=False, frozen=frozen, slots=slots)
    options = kind.__dataclass_params__
    options.init, options.repr, options.eq = True, True, eq
    for name in ("__init__", "__repr__", *["__eq__"] * eq):
        if name not in vars(kind):
            setattr(kind, name, _OnFirstUse(kind, name, frozen))
    if eq:
        kind.__hash__ = _OnFirstUse(kind, "__hash__", frozen) if frozen else None
    return kind


if TYPE_CHECKING:
    from dataclasses import dataclass
else:
    dataclass = _dataclass
