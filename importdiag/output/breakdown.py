"""The words for a process's rows, which add up to its time."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TypeVar

from importdiag.model.report import Finding, Import, Process, Row
from importdiag.model.units import counted, duration, share
from importdiag.output.text import place, steps_of

Item = TypeVar("Item")


def is_listed(row: Row) -> bool:
    """What is set aside still gets a full row if there is something to say about it."""
    return not row.aside or row.finding_index is not None


def listed_rows(process: Process) -> list[Row]:
    """What is left over comes last, unless it is lost in rounding."""
    least_ms = 0.005 * start_ms(process)
    rows = (
        it for it in process.breakdown if is_listed(it) and (it.ms >= least_ms or not it.is_rest)
    )
    return sorted(rows, key=lambda row: row.is_rest)


def aside_rows(process: Process) -> list[Row]:
    return [row for row in process.breakdown if not is_listed(row)]


def share_of_start(row: Row, process: Process) -> str:
    """A row that is set aside is no part of the start, so it has no share."""
    if row.aside:
        return "aside"
    return share(row.ms, start_ms(process))


def start_ms(process: Process) -> float:
    return sum(row.ms for row in process.breakdown if not row.aside)


def _at(rows: Sequence[Item], index: int | None) -> Item | None:
    """A report from a stranger may point past its own lists."""
    return rows[index] if index is not None and 0 <= index < len(rows) else None


def finding_of(row: Row, process: Process) -> Finding | None:
    return _at(process.findings, row.finding_index)


def import_of(part: Row | Finding, process: Process) -> Import | None:
    return _at(process.imports, part.import_index)


def place_of(row: Row, process: Process) -> str:
    """A log has no lines, but it has the importer."""
    imported = import_of(row, process)
    if row.file or row.is_rest or imported is None:
        return place(row.file, row.line)
    return f"from {imported.parent}" if imported.parent else ""


def way_of(row: Row) -> str:
    """A step that only repeats the row's own place and name is left out."""
    own = (row.file, row.line, row.name)
    return " → ".join(steps_of([it for it in row.way if (it.file, it.line, it.call) != own]))


def contents_of(row: Row, width: int = sys.maxsize) -> str:
    """The size of a rest, or as many of the costliest imports beneath a row as fit."""
    if row.is_rest:
        return counted(row.modules, "module") if row.modules else ""
    named = [f"{package.name} {duration(package.ms)}" for package in row.imports]
    texts = [f"with {', '.join(named[:most])}" for most in range(len(named), 0, -1)]
    return next((text for text in texts if len(text) <= width), "".join(texts[-1:]))


def childrens_rows(row: Row) -> list[str]:
    """A child's only row would repeat its finding."""
    rows = (
        f"{duration(it.ms)} {it.name} {place(it.file, it.line)}".rstrip() for it in row.children
    )
    return [f"└ {text}" for text in rows] if row.children[1:] else []


def opened_row(process: Process) -> Row | None:
    """The statement that was measured has all the time, which says nothing."""
    opened = process.opened
    return opened if opened and any(not step.file.startswith("<") for step in opened.way) else None


def way_to_opened(opened: Row) -> str:
    return " → ".join(steps_of(opened.way))
