"""Call stacks, Python and native."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

from importdiag.model.dataclass import dataclass
from importdiag.model.paths import basename, is_python_program

# "runtime" is the C and C++ runtimes. "interpreter" includes its standard extension modules.
Role = Literal["library", "runtime", "interpreter"]
# Stands in for the library of code that a just-in-time compiler made.
GENERATED_CODE = "generated code"
RUNTIME = re.compile(
    r"(ld-linux.*|ld-musl.*|ld-[\d.]+|linux-vdso|libnss_\w+"
    r"|lib(c|m|dl|rt|util|pthread|resolv|stdc\+\+|gcc_s|c\+\+|c\+\+abi)(-[\w.]+)?)\.so"
)
LOADER = re.compile(r"/ld-(linux[^/]*|[\d.]+\.so)$")
# libffi is how the standard ctypes module makes a call.
INTERPRETER = re.compile(r"/lib-dynload/|/libpython\d[^/]*$|/libffi[^/]*$")
THREAD_RUNNERS = (
    "/threading.py", "\\threading.py", "<frozen threading>",
    "/futures/thread.py", "\\futures\\thread.py", "<frozen concurrent.futures.thread>",
)  # fmt: skip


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


def role_of_library(path: str) -> Role:
    """The loader's name for the program itself is empty."""
    if not path or INTERPRETER.search(path) or is_python_program(path):
        return "interpreter"
    return "runtime" if RUNTIME.match(basename(path)) else "library"


class Stack:
    """Both parts are innermost first.

    `python` ends at the body of the module being imported. `native` holds the calls made from the
    innermost Python frame.
    """

    __slots__ = ("body", "foreign", "is_native", "native", "python")

    def __init__(self, python: tuple[Frame, ...] = (), native: tuple[Address, ...] = ()) -> None:
        self.python, self.native = python, native
        # The line of a module's body that started the work.
        self.body = body_of(python)
        # The frames outside the interpreter and the runtimes.
        self.foreign = tuple(address for address in native if address.role == "library")
        self.is_native = bool(self.foreign)


def body_of(python: tuple[Frame, ...]) -> Frame | None:
    """The outermost line in a module's body; in another thread, that of the thread's function."""
    for frame in reversed(python):
        if frame.is_body:
            return frame
    own = (frame for frame in reversed(python) if not frame.file.endswith(THREAD_RUNNERS))
    return next(own, python[-1] if python else None)


NO_STACK = Stack()
