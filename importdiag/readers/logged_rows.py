"""Holds millions of importtime rows at a few dozen bytes each."""

from __future__ import annotations

import json
from array import array
from typing import IO

from importdiag.model.imports import ImporttimeRow

NO_PARENT = -1
LONGEST_NAME = 500


class Rows:
    """Columns by row number. The names are in a file, as they alone can fill the memory."""

    def __init__(self, names: IO[bytes]) -> None:
        self.depth, self.self_us, self.cumulative_us = array("H"), array("q"), array("q")
        self.parent = array("i")
        # The length of the name in JSON, where one letter can take twelve.
        self.name_size = array("H")
        self._names, self._name_starts = names, array("q", [0])

    def __len__(self) -> int:
        return len(self.depth)

    def add(self, row: ImporttimeRow) -> int:
        """Returns its number. Every row is added before any name is read."""
        name = row.name if len(row.name) <= LONGEST_NAME else row.name[: LONGEST_NAME - 1] + "…"
        written = self._names.write(name.encode("utf-8", "surrogatepass"))
        self._name_starts.append(self._name_starts[-1] + written)
        is_plain = written == len(name) and name.isprintable()
        self.name_size.append(written if is_plain else len(json.dumps(name)))
        self.depth.append(row.depth)
        self.self_us.append(row.self_us)
        self.cumulative_us.append(row.cumulative_us)
        self.parent.append(NO_PARENT)
        return len(self.depth) - 1

    def name(self, number: int) -> str:
        start, end = self._name_starts[number : number + 2]
        self._names.seek(start)
        return self._names.read(end - start).decode("utf-8", "surrogatepass")

    def row(self, number: int) -> ImporttimeRow:
        times = self.self_us[number], self.cumulative_us[number]
        return ImporttimeRow(self.name(number), self.depth[number], *times)
