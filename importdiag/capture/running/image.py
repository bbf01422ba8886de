"""The libraries of a running process, and the interpreter among them.

All is read from its memory. Its files may be in a container, or have been replaced by an upgrade.
"""

from __future__ import annotations

import os
import re
import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from importdiag.capture.host.small_files import read_memory, read_text
from importdiag.capture.running.proc_facts import link_of
from importdiag.model.dataclass import dataclass

MAPPING = re.compile(r"^(\w+)-(\w+) ..(.). (\w+) \S+ \d+ +(/.*|\[vdso\])$", re.MULTILINE)
LARGEST_MAPS = 1 << 25
DELETED = " (deleted)"
VDSO = "linux-vdso.so.1"
ELF_64 = b"\x7fELF\x02"
ELF_HEADER = struct.Struct("<5s27xQ16xH")
SEGMENT, DYNAMIC_ENTRY, SYMBOL = map(struct.Struct, ("<IIQQ8xQQ8x", "<qQ", "<I2xHQ8x"))
PT_LOAD, PT_DYNAMIC, PT_GNU_EH_FRAME, EXECUTABLE = 1, 2, 0x6474E550, 1
DT_STRTAB, DT_SYMTAB, DT_STRSZ = 5, 6, 10
LARGEST_READ = 1 << 26
# The text of `sys.version`, which the interpreter has written into a buffer of its own.
VERSION = re.compile(rb"(?<![\d.])(3\.(\d\d?)\.\d+[\w+]*) ([ -~]{0,80})\([ -~]+\) \n?\[")


class Mapping(NamedTuple):
    start: int
    end: int
    offset: int
    is_code: bool


class Segment(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    file_size: int
    size: int


@dataclass(frozen=True)
class LoadedObject:
    path: str
    # Its file has been removed or replaced since.
    is_stale: bool
    is_program: bool
    bias: int
    segments: Sequence[Segment]

    def ranges(self, kind: int, flags: int = 0) -> list[range]:
        its = (it for it in self.segments if it.kind == kind and it.flags & flags == flags)
        return [range(self.bias + it.address, self.bias + it.address + it.size) for it in its]

    @property
    def code(self) -> range:
        parts = self.ranges(PT_LOAD, EXECUTABLE) or [range(0)]
        return range(parts[0].start, parts[-1].stop)

    @property
    def frame_index(self) -> int:
        return next((part.start for part in self.ranges(PT_GNU_EH_FRAME)), 0)


class Interpreter(NamedTuple):
    version: str | None
    # 0 for a version or a build whose frames cannot be read.
    minor: int
    runtime: int
    code_type: int
    evaluator: int


class Image:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.objects: list[LoadedObject] = []
        self._known: dict[tuple[str, int], LoadedObject | None] = {}

    def refresh(self) -> bool:
        """Gives whether the objects have changed. Those of a process that is ending are kept."""
        by_file: dict[str, list[Mapping]] = defaultdict(list)
        listing = read_text(f"/proc/{self.pid}/maps", LARGEST_MAPS, errors="surrogateescape")
        for start, end, mode, offset, path in MAPPING.findall(listing):
            by_file[path].append(
                Mapping(int(start, 16), int(end, 16), int(offset, 16), mode == "x")
            )
        if not by_file:
            return False
        before, self._known = self._known, {}
        for path, mappings in by_file.items():
            has_code = any(mapping.is_code for mapping in mappings)
            for base in (it.start for it in mappings if has_code and not it.offset):
                self._known[path, base] = before.get((path, base)) or self._object(
                    path, base, mappings
                )
        self.objects = list(filter(None, self._known.values()))
        return self._known.keys() != before.keys()

    def _read(self, address: int, size: int) -> bytes:
        return read_memory(self.pid, address, min(size, LARGEST_READ))

    def _rows(self, row: struct.Struct, address: int, size: int) -> Iterator[tuple[int, ...]]:
        data = self._read(address, size)
        return row.iter_unpack(data[: len(data) - len(data) % row.size])

    def _object(self, path: str, base: int, mappings: Sequence[Mapping]) -> LoadedObject | None:
        magic, table, count = ELF_HEADER.unpack(
            self._read(base, ELF_HEADER.size).ljust(ELF_HEADER.size)
        )
        # patchelf moves the table of segments to the end of the file.
        later = (it for it in mappings if it.start >= base and it.offset <= table)
        home = next((it for it in later if table < it.offset + it.end - it.start), None)
        if magic != ELF_64 or home is None:
            return None
        rows = self._rows(SEGMENT, home.start + table - home.offset, count * SEGMENT.size)
        segments = list(map(Segment._make, rows))
        first = next((it for it in segments if it.kind == PT_LOAD), None)
        if first is None:
            return None
        found = LoadedObject(
            VDSO if path == "[vdso]" else path.removesuffix(DELETED),
            path.endswith(DELETED),
            path == link_of(self.pid, "exe"),
            base - (first.address - first.offset),
            segments,
        )
        # A small library's first page is mapped more than once, and any file can be mapped as data.
        is_loaded = any(it.is_code and it.start <= found.code.start < it.end for it in mappings)
        return found if is_loaded else None

    def interpreter(self) -> Interpreter | None:
        """A program that embeds Python may hold its own copy of the library's variables."""
        libraries = (it for it in self.objects if "libpython" in os.path.basename(it.path))
        homes = [*(it for it in self.objects if it.is_program), *libraries]
        names = ("_PyRuntime", "PyCode_Type", "_PyEval_EvalFrameDefault")
        tables = [self._symbols(home, names) for home in homes]
        runtime, code_type, evaluator = (
            next((table[name] for table in tables if name in table), 0) for name in names
        )
        if not code_type:
            return None
        versions = (VERSION.search(self._zeroed_data(home)) for home in reversed(homes))
        if not (version := next(filter(None, versions), None)):
            return Interpreter(None, 0, runtime, code_type, evaluator)
        minor = 0 if b"free-threading" in version[3] else int(version[2])
        return Interpreter(version[1].decode(), minor, runtime, code_type, evaluator)

    def _zeroed_data(self, home: LoadedObject) -> bytes:
        return b"".join(
            self._read(home.bias + it.address + it.file_size, it.size - it.file_size)
            for it in home.segments
            if it.kind == PT_LOAD and it.size > it.file_size
        )

    def _symbols(self, home: LoadedObject, names: Sequence[str]) -> dict[str, int]:
        """The addresses of those that it defines."""
        sections = home.ranges(PT_DYNAMIC)
        rows = (row for it in sections for row in self._rows(DYNAMIC_ENTRY, it.start, len(it)))
        dynamic = {row[0]: row[1] for row in rows}
        # glibc has added the bias to these already, and musl has not.
        strings_at, table_at = (
            address + home.bias * (address < home.bias)
            for address in (dynamic.get(DT_STRTAB, 0), dynamic.get(DT_SYMTAB, 0))
        )
        strings = self._read(strings_at, dynamic.get(DT_STRSZ, 0))
        # One name may also be the end of another.
        wanted = {
            it.start(): name for name in names for it in re.finditer(f"{name}\0".encode(), strings)
        }
        found: dict[str, int] = {}
        # Nothing says how many there are, but nearly each has a name of its own.
        for name_at, section, value in self._rows(
            SYMBOL, table_at, strings.count(0) * 2 * SYMBOL.size
        ):
            if name_at >= len(strings):
                break
            if section and name_at in wanted:
                found.setdefault(wanted[name_at], home.bias + value)
        return found
