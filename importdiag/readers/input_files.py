"""Opens a file from anywhere, within limits, and turns it into clean lines."""

from __future__ import annotations

import gzip
import io
import json
import os
import re
import stat
import sys
import zlib
from collections.abc import Iterator
from typing import IO

from importdiag.model.errors import InputError

MIB = 2**20
# A log on disk is streamed. Anything else is held in memory.
LARGEST_FILE, LARGEST_IN_MEMORY = 4096 * MIB, 512 * MIB
LONGEST_LINE = 16 * MIB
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


def read_bounded(file: IO[bytes] | gzip.GzipFile, what: str) -> bytes:
    data = io.BytesIO()
    while chunk := file.read(MIB):
        if data.tell() + len(chunk) > LARGEST_IN_MEMORY:
            raise too_large(what, LARGEST_IN_MEMORY)
        data.write(chunk)
    return data.getvalue()


def open_input(name: str) -> IO[bytes]:
    """A file that can be read twice, unpacked if it was gzipped. `-` is standard input."""
    file: IO[bytes]
    if name == "-":
        file = io.BytesIO(read_bounded(sys.stdin.buffer, "the input"))
    elif not stat.S_ISREG((status := os.stat(name)).st_mode):
        with open(name, "rb") as pipe:
            file = io.BytesIO(read_bounded(pipe, "the input"))
    elif status.st_size > LARGEST_FILE:
        raise too_large("the file", LARGEST_FILE)
    else:
        file = open(name, "rb")  # noqa: SIM115
    if not head_of(file).startswith(b"\x1f\x8b"):
        return file
    try:
        with file, gzip.GzipFile(fileobj=file) as packed:
            return io.BytesIO(read_bounded(packed, "the unpacked file"))
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"damaged gzip file: {error}") from None


def head_of(file: IO[bytes]) -> bytes:
    file.seek(0)
    head = file.read(HEAD_BYTES)
    file.seek(0)
    return head


def encoding_of(head: bytes) -> str:
    return json.detect_encoding(LEAD_IN.sub(b"", head, count=1))


def lines_of(file: IO[bytes]) -> Iterator[str]:
    """From the file's start, without line ends, colour codes or invisible marks."""
    text = io.TextIOWrapper(file, encoding_of(head_of(file)), errors="replace")
    try:
        while line := text.readline(LONGEST_LINE):
            if len(line) == LONGEST_LINE:
                raise too_large("a line", LONGEST_LINE)
            if not (line.isascii() and line[:-1].isprintable()) or "[0m" in line:
                line = COLOUR.sub("", line.translate(INVISIBLE))
            yield line.rstrip("\n")
    finally:
        if not file.closed:
            text.detach()
