"""Which files a process used, from its imports, its libraries and the paths that it recorded."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import Literal, NamedTuple

from importdiag.model.paths import absolute_path
from importdiag.model.recording import CompileSpan, ImportSpan, ProcessRecording, Recording


class FileUse(NamedTuple):
    # Absolute. After a "look" it need not exist, and a module's may lead into an archive.
    path: str
    how: Literal["module", "library", "read", "list", "look"]
    module: str | None = None


def file_of(origin: str | None, process: ProcessRecording) -> str | None:
    """None for an origin such as "frozen" or "<string>"."""
    if not origin or "." not in origin or origin[0] == "<":
        return None
    is_plain = origin[0] == "/" and "/." not in origin
    return origin if is_plain else absolute_path(origin, process.folder)


def timed_uses(process: ProcessRecording) -> list[tuple[int, FileUse]]:
    """Each comes once, with the time of its first use. An extension counts only as a module."""
    first: dict[FileUse, int] = {}
    for span in process.spans:
        if isinstance(span, ImportSpan) and (path := file_of(span.origin, process)):
            first.setdefault(FileUse(path, "module", span.name), span.start)
    known = {use.path for use in first}
    for library in process.libraries:
        path = file_of(library.path, process)
        if path and path not in known and "libimportdiag_" not in path:
            first.setdefault(FileUse(path, "library"), library.start)
    known.update(use.path for use in process.paths_used if use.how != "look")
    for time, how, path in process.paths_used:
        if how != "look" or path not in known:
            first.setdefault(FileUse(path, how), time)
    return sorted(((time, use) for use, time in first.items()), key=itemgetter(0))


def uses_of(recording: Recording) -> list[FileUse]:
    """Each distinct use by any process, in the order of first use."""
    uses = (use for process in recording.processes for use in timed_uses(process))
    return list(dict.fromkeys(use for _, use in sorted(uses, key=itemgetter(0))))


def files_read(process: ProcessRecording, uses: Iterable[tuple[int, FileUse]]) -> Iterator[str]:
    """For a module, that is its bytecode, or its source if it was compiled. For one that a kit
    served, it is neither."""
    spans = (span for span in process.spans if isinstance(span, CompileSpan))
    compiled = {file_of(span.name, process) for span in spans}
    tag = cache_tag(process)
    for _, (path, how, module) in uses:
        if process.kit and process.was_packed(module):
            continue
        if how == "module" and path not in compiled:
            yield bytecode_of(path, tag) if path.endswith(".py") else path
        elif how not in ("list", "look"):
            yield path


def cache_tag(process: ProcessRecording) -> str:
    return "cpython-" + "".join((process.python_version or "").split(".")[:2])


def bytecode_of(source: str, tag: str) -> str:
    """Where Python keeps it by default."""
    slash = "/" if source[0] == "/" else "\\"
    folder, _, name = source.rpartition(slash)
    return f"{folder}{slash}__pycache__{slash}{name[:-3]}.{tag}.pyc"
