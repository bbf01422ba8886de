"""Call stacks, Python and native."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

# "runtime" is the C and C++ runtimes. "interpreter" includes its standard extension modules.
Role = Literal["library", "runtime", "interpreter"]


@dataclass(frozen=True, slots=True)
class Frame:
    file: str
    line: int
    function: str

    @property
    def is_body(self) -> bool:
        return self.function == "<module>"


class Address(NamedTuple):
    """A native function, by its offset in a library."""

    library: str
    offset: int
    role: Role = "library"


@dataclass(frozen=True, slots=True, eq=False)
class Stack:
    """Both parts are innermost first.

    `python` ends at the body of the module being imported. `native` holds the calls made from the
    innermost Python frame.
    """

    python: tuple[Frame, ...] = ()
    native: tuple[Address, ...] = ()

    @property
    def body(self) -> Frame | None:
        """The line of a module's body that started the work."""
        bodies = (frame for frame in reversed(self.python) if frame.is_body)
        return next(bodies, self.python[-1] if self.python else None)

    @property
    def foreign(self) -> list[Address]:
        """The frames outside the interpreter and the runtimes."""
        return [address for address in self.native if address.role == "library"]

    @property
    def is_native(self) -> bool:
        return any(address.role == "library" for address in self.native)


NO_STACK = Stack()
