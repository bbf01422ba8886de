"""Opens a file from anywhere, within limits, and turns it into clean lines."""

from __future__ import annotations

import gzip
import io
import json
import os
import re
import stat
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from typing import IO

from importdiag.model.errors import InputError

MIB = 2**20
# The second is for JSON, and for whatever has to be copied before it is read.
LARGEST_FILE, LARGEST_UNPACKED = 4096 * MIB, 512 * MIB
# A larger copy goes to a temporary file.
MOST_IN_MEMORY = 16 * MIB
LONGEST_LINE, BLOCK = 16 * MIB, MIB // 4
HEAD_BYTES = 4096
# What comes before a byte-order mark, or else before the first word in UTF-16. `tail` leaves no
# mark, and a log may start with anything, such as the NULs of a rotation.
LEAD_IN = re.compile(
    rb"(?=\xef\xbb|\xff\xfe|\xfe\xff|\0\0\xfe\xff)|(?:..)*?(?=(?:[a-z]\0){4}|(?:\0[a-z]){4})|.*",
    re.DOTALL,
)
INVISIBLE = str.maketrans({"\0": None, "\ufeff": None, "\xa0": " "})
COLOUR = re.compile(r"(?:\x1b|\ufffd|␛|\^\[|\\u001b|#033)\[[0-9;?]*[A-Za-z]")


def too_large(what: str, limit: int) -> InputError:
    return InputError(f"{what} is larger than the limit of {limit // MIB:,} MiB")


def spooled(source: IO[bytes] | gzip.GzipFile, what: str) -> IO[bytes]:
    """A copy that can be read twice. A large one is on disk, so refusing it takes no memory."""
    start = source.read(min(MOST_IN_MEMORY, LARGEST_UNPACKED) + 1)
    if len(start) <= min(MOST_IN_MEMORY, LARGEST_UNPACKED):
        return io.BytesIO(start)
    with ExitStack() as on_failure:
        copy = on_failure.enter_context(tempfile.TemporaryFile())
        for chunk in chain([start], iter(partial(source.read, MIB), b"")):
            if copy.tell() + len(chunk) > LARGEST_UNPACKED:
                raise too_large(what, LARGEST_UNPACKED)
            copy.write(chunk)
        on_failure.pop_all()
    return copy


def open_input(name: str) -> IO[bytes]:
    """A file that can be read twice, unpacked if it was gzipped. `-` is standard input."""
    file: IO[bytes]
    if name == "-":
        file = spooled(sys.stdin.buffer, "the input")
    elif not stat.S_ISREG((status := os.stat(name)).st_mode):
        with open(name, "rb") as pipe:
            file = spooled(pipe, "the input")
    elif status.st_size > LARGEST_FILE:
        raise too_large("the file", LARGEST_FILE)
    else:
        file = open(name, "rb")  # noqa: SIM115
    if not head_of(file).startswith(b"\x1f\x8b"):
        return file
    try:
        with file, gzip.GzipFile(fileobj=file) as packed:
            return spooled(packed, "the unpacked file")
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"damaged gzip file: {error}") from None


def head_of(file: IO[bytes]) -> bytes:
    file.seek(0)
    head = file.read(HEAD_BYTES)
    file.seek(0)
    return head


def encoding_of(head: bytes) -> str:
    return json.detect_encoding(LEAD_IN.sub(b"", head, count=1))


@contextmanager
def as_text(file: IO[bytes], newline: str | None = None) -> Iterator[IO[str]]:
    """From the file's start. The file stays open."""
    text = io.TextIOWrapper(file, encoding_of(head_of(file)), "replace", newline)
    try:
        yield text
    finally:
        if not file.closed:
            text.detach()


def blocks_of(file: IO[bytes]) -> Iterator[str]:
    """From the file's start, many whole lines at a time, as they are. This is quick."""
    with as_text(file) as text:
        while block := text.read(min(BLOCK, LONGEST_LINE)):
            rest = "" if block.endswith("\n") else text.readline(LONGEST_LINE)
            if len(block) - block.rfind("\n") - 1 + len(rest) >= LONGEST_LINE:
                raise too_large("a line", LONGEST_LINE)
            yield block + rest


def lines_of(file: IO[bytes]) -> Iterator[str]:
    """From the file's start, without line ends, colour codes or invisible marks."""
    for block in blocks_of(file):
        has_invisible = any(chr(mark) in block for mark in INVISIBLE)
        for line in block.removesuffix("\n").split("\n"):
            yield visible(line) if has_invisible or "[" in line else line


def visible(line: str) -> str:
    """Without colour codes or invisible marks. The plain tests are there for speed."""
    if line.isascii() and line.isprintable() and "[0m" not in line:
        return line
    return COLOUR.sub("", line.translate(INVISIBLE))
