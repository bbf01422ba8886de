"""Explains why a Python import, or a program's start, is slow.

Importing this package loads nothing else, so that `span` is safe to leave in any program.
"""

import os
import sys

__version__ = "0.1.0"
__all__ = [
    "Finding", "ImportdiagError", "InputError", "Progress", "Report", "UsageError", "load",
    "profile", "span",
]  # fmt: skip

TYPE_CHECKING = False
if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from IPython.core.interactiveshell import InteractiveShell

    from importdiag.measuring import profile
    from importdiag.model.errors import ImportdiagError, InputError, UsageError
    from importdiag.model.progress import Progress
    from importdiag.model.report import Finding, Report
    from importdiag.readers.loading import load

_HOMES = {
    "load": "readers.loading",
    "profile": "measuring",
    **dict.fromkeys(("ImportdiagError", "InputError", "UsageError"), "model.errors"),
    **dict.fromkeys(("Finding", "Report"), "model.report"),
    "Progress": "model.progress",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'importdiag' has no attribute {name!r}")
    return getattr(__import__(f"importdiag.{_HOMES[name]}", fromlist=[name]), name)


def __dir__() -> "list[str]":
    return sorted({*globals(), *__all__})


def load_ipython_extension(shell: "InteractiveShell") -> None:
    """IPython calls this for `%load_ext importdiag`."""
    from importdiag.cli.magic.extension import ImportdiagMagics

    shell.register_magics(ImportdiagMagics)


class _Phase:
    def __init__(self, name: str) -> None:
        self.name = name

    def __enter__(self) -> None:
        sys.audit("importdiag.span", True, self.name)

    def __exit__(self, *error: object) -> None:
        sys.audit("importdiag.span", False, self.name)


class _Nothing:
    # Methods written in Python would double the cost. These take any arguments that `with`
    # passes, and give something false, which lets an exception through.
    __enter__ = type(None)
    __exit__ = "".format


_NOTHING: "AbstractContextManager[None]" = _Nothing()  # type: ignore[assignment]
_IS_OBSERVED = "IMPORTDIAG_JOURNAL" in os.environ


def span(name: str) -> "AbstractContextManager[None]":
    """Names a phase of the program in the report. It does nothing outside importdiag."""
    return _Phase(name) if _IS_OBSERVED else _NOTHING
