"""Decides which file an output may replace: an empty one, or an earlier one of its own format,
and never an input. The formats are named as in own_formats.py."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import count

from importdiag.model.errors import UsageError
from importdiag.output.files import is_special, require_writable, write_whole

Content = bytes | Iterable[str]
STANDARD_INPUT = 0


def require_harmless(files: Mapping[str, str], inputs: Iterable[str] = ()) -> None:
    """Called before anything runs, with the path for each format. Raises UsageError.

    `inputs` are the words that may name a file which the command or its target reads.
    """
    places = [path if path == "-" else _place_of(path) for path in files.values()]
    inputs = list(inputs) if files else []
    for (kind, path), place in zip(files.items(), places, strict=True):
        if places.count(place) > 1:
            name = "standard output" if path == "-" else path
            raise UsageError(f"two formats cannot both be written to {name}")
        require_writable(path)
        if path == "-" or is_special(path):
            continue
        if _is_an_input(path, inputs):
            raise UsageError(f"will not write {path}: it is an input of this command")
        if obstacle := _obstacle(kind, path):
            raise UsageError(f"will not replace {path}: {obstacle}. Give another name")


def _place_of(path: str) -> str:
    return os.path.normcase(os.path.realpath(path))


def _is_an_input(path: str, inputs: Iterable[str]) -> bool:
    if not os.path.exists(path):
        # The target may be about to make it. A word such as `report` is more often a subcommand.
        name = os.path.basename(path)
        alike = (word for word in inputs if os.path.basename(word) == name)
        return "." in name and _place_of(path) in map(_place_of, alike)
    status = os.stat(path)
    candidates: list[int | str] = [STANDARD_INPUT, *inputs]
    for candidate in candidates:
        with suppress(OSError, ValueError):
            if os.path.samestat(status, os.stat(candidate)):
                return True
    return False


def _obstacle(kind: str, path: str) -> str | None:
    if path == "-" or is_special(path) or not os.path.exists(path):
        return None
    if os.path.isdir(path):
        return "it is a folder"
    from importdiag.output.own_formats import OWN_FORMATS

    try:
        with open(path, "rb") as file:
            if not file.peek(1):
                # An empty __init__.py is still a part of the program.
                return "it is a Python file" if _place_of(path).endswith(".py") else None
            if OWN_FORMATS[kind].recognises(file):
                return None
    except OSError as error:
        return f"it cannot be read ({error.strerror})"
    return f"it is not {OWN_FORMATS[kind].noun} that importdiag wrote"


def write_output(kind: str, path: str, content: Content) -> None:
    """If another kind of file has come there during the run, this goes beside it, and UsageError
    says so."""
    from importdiag.output.own_formats import OWN_FORMATS

    if not isinstance(content, bytes):
        content = map(OWN_FORMATS[kind].inert, [content] if isinstance(content, str) else content)
    if not (obstacle := _obstacle(kind, path)):
        return write_whole(path, content)
    stem, suffix = os.path.splitext(path)
    names = (f"{stem}.{number}{suffix}" for number in count(1))
    beside = next(name for name in names if not os.path.lexists(name))
    write_whole(beside, content)
    raise UsageError(f"wrote {beside} in place of {path}, which changed during the run: {obstacle}")


def write_outputs(files: Mapping[str, str], render: Callable[[str], Content]) -> None:
    """One that cannot be written does not cost the others."""
    complaints = []
    for kind, path in files.items():
        try:
            write_output(kind, path, render(kind))
        except UsageError as error:
            complaints.append(str(error))
    if complaints:
        raise UsageError("; ".join(complaints))
