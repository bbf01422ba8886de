"""Parses a report or a recording, if it will fit in memory."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

from importdiag.model.errors import InputError
from importdiag.model.json_forms.codec import Packer, unpacked
from importdiag.model.json_forms.report_json import parse_json
from importdiag.readers import input_files
from importdiag.readers.input_files import MIB, as_text, too_large
from importdiag.readers.json_memory import SAMPLE, estimated_bytes

MOST_MEMORY = 1800 * MIB
# A smaller file fits in memory whatever it holds, and is parsed quicker without packing.
LARGE_FROM = 4 * MIB
MOST_SAMPLES, SHORTEST_BLOCK = 1000, 16 * SAMPLE


def read_json(file: IO[bytes]) -> Any:
    """The objects beneath the top level of a large file are packed, for the codec to unpack."""
    size = file.seek(0, os.SEEK_END)
    if size > input_files.LARGEST_UNPACKED:
        raise too_large("the JSON", input_files.LARGEST_UNPACKED)
    block_size = max(SHORTEST_BLOCK, size // MOST_SAMPLES)
    if size < LARGE_FROM:
        return parse_json("".join(_blocks(file, block_size)))
    _check_memory(_blocks(file, block_size))
    return unpacked(parse_json("".join(_blocks(file, block_size)), Packer()))


def _blocks(file: IO[bytes], size: int) -> Iterator[str]:
    with as_text(file, newline="") as text:
        yield from iter(partial(text.read, size), "")


def _check_memory(blocks: Iterator[str]) -> None:
    samples, letters, bytes_per_letter = [], 0, 1
    for block in blocks:
        # A last, short block stands for less than the others.
        samples += [block[:SAMPLE]] if len(block) >= SHORTEST_BLOCK else []
        letters += len(block)
        if not block.isascii():
            is_widest = len(block.encode("utf-16-le", "replace")) > 2 * len(block)
            bytes_per_letter = max(bytes_per_letter, 4 if is_widest else 2)
    if (needed := estimated_bytes(samples, letters, bytes_per_letter)) > MOST_MEMORY:
        raise InputError(
            f"the JSON has so many values that they would take about {needed // MIB:,} MiB of "
            f"memory, more than the limit of {MOST_MEMORY // MIB:,} MiB"
        )
