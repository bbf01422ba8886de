"""Writes output files whole or not at all."""

from __future__ import annotations

import errno
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from importdiag.model.errors import UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TextIO

READER_HAS_GONE = (errno.EPIPE, errno.EINVAL) if sys.platform == "win32" else (errno.EPIPE,)
OWN_STREAMS = {"/dev/stdout": 1, "/dev/stderr": 2} | {
    f"{folder}/{number}": number for folder in ("/dev/fd", "/proc/self/fd") for number in (1, 2)
}


def is_special(path: str) -> bool:
    """A device or a pipe, such as /dev/null, is written to and never replaced."""
    is_ordinary = os.path.isfile(path) or os.path.isdir(path) or not os.path.exists(path)
    return path in OWN_STREAMS or not is_ordinary


def _temporary_beside(path: str) -> str:
    folder, name = os.path.split(os.path.realpath(path))
    return os.path.join(folder, f".{name[:100]}.{os.getpid()}.tmp")


def require_writable(path: str) -> None:
    """Called before the target runs, so that a long run is not lost to a typing mistake."""
    if not path or os.path.isdir(path) or path.endswith(("/", os.sep)):
        raise UsageError(f"cannot write {path!r}: not a file name")
    if path == "-" or is_special(path):
        return
    if os.path.exists(path) and not os.access(path, os.W_OK):
        raise UsageError(f"cannot write {path}: it is read-only")
    try:
        open(_temporary_beside(path), "wb").close()
        os.unlink(_temporary_beside(path))
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def writing_to(stream: TextIO) -> Iterator[None]:
    """A reader that has seen enough, such as `head`, must not change the exit code. Any other
    failure, such as a full disk, raises UsageError."""
    try:
        yield
        stream.flush()
    except (OSError, SystemExit) as error:  # rich turns a broken pipe into an exit.
        # Otherwise Python tries again at exit, and complains.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if isinstance(error, OSError) and error.errno not in READER_HAS_GONE:
            name = "standard error" if stream is sys.stderr else "standard output"
            raise UsageError(f"cannot write to {name}: {error.strerror}") from None


def complain(message: str) -> None:
    """One line on standard error. It may hold a path or a name that the target chose."""
    from importdiag.output.ci_commands import inert_text

    shown = "".join(character if character.isprintable() else "?" for character in message)
    with suppress(UsageError), writing_to(sys.stderr):
        print(inert_text(f"importdiag: {shown}"), file=sys.stderr)


def write_whole(path: str, content: bytes | Iterable[str]) -> None:
    """`-` is standard output. Text may come in pieces."""
    pieces = [content] if isinstance(content, str | bytes) else content
    data = (it.encode("utf-8", "backslashreplace") if isinstance(it, str) else it for it in pieces)
    if path == "-":
        with writing_to(sys.stdout):
            sys.stdout.buffer.writelines(data)
        return
    destination = path if is_special(path) else _temporary_beside(path)
    try:
        # Opening a stream again by its name would empty a log that it is appended to.
        with open(os.dup(OWN_STREAMS[path]) if path in OWN_STREAMS else destination, "wb") as file:
            file.writelines(data)
        if destination != path:
            with suppress(OSError):
                os.chmod(destination, os.stat(path).st_mode)
            os.replace(destination, os.path.realpath(path))
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    finally:
        if destination != path:
            with suppress(OSError):
                os.unlink(destination)
