"""The files that a command is asked to write."""

from __future__ import annotations

import argparse
import os
from collections.abc import Iterable, Mapping

from importdiag.model.errors import UsageError
from importdiag.output.files import require_writable


def add_formats(parser: argparse.ArgumentParser, formats: Mapping[str, str]) -> None:
    group = parser.add_argument_group("also write (- is standard output)")
    for name, description in formats.items():
        group.add_argument(f"--{name}", metavar="FILE", help=description)


def given(options: argparse.Namespace, formats: Iterable[str]) -> dict[str, str]:
    return {name: path for name in formats if (path := getattr(options, name, None)) is not None}


def requested(options: argparse.Namespace, formats: Mapping[str, str]) -> dict[str, str]:
    """The path for each format that was asked for, once it is known to be writable."""
    return checked(given(options, formats))


def checked(files: dict[str, str]) -> dict[str, str]:
    places = [path if path == "-" else os.path.realpath(path) for path in files.values()]
    for path, real in zip(files.values(), places, strict=True):
        if places.count(real) > 1:
            place = "standard output" if path == "-" else path
            raise UsageError(f"two formats cannot both be written to {place}")
        require_writable(path)
    return files
