"""The words for a process's rows, which add up to its time."""

from __future__ import annotations

from collections.abc import Sequence

from importdiag.model.report import Finding, Process, Row, Step
from importdiag.model.units import counted, duration, share
from importdiag.output.text import place


def is_listed(row: Row) -> bool:
    """What is set aside still gets a full row if there is something to say about it."""
    return not row.aside or row.finding_index is not None


def listed_rows(process: Process) -> list[Row]:
    return [row for row in process.breakdown if is_listed(row)]


def aside_rows(process: Process) -> list[Row]:
    return [row for row in process.breakdown if not is_listed(row)]


def share_of_start(row: Row, process: Process) -> str:
    """A row that is set aside is no part of the start, so it has no share."""
    if row.aside:
        return "aside"
    return share(row.ms, sum(other.ms for other in process.breakdown if not other.aside))


def finding_of(row: Row, process: Process) -> Finding | None:
    """A report from a stranger may point past its findings."""
    index = row.finding_index
    return (
        process.findings[index]
        if index is not None and 0 <= index < len(process.findings)
        else None
    )


def _joined(steps: Sequence[Step]) -> str:
    parts = ((place(step.file, step.line), step.call) for step in steps)
    return " → ".join(" ".join(filter(None, part)) for part in parts)


def way_of(row: Row) -> str:
    """A step that only repeats the row's own place and name is left out."""
    own = (row.file, row.line, row.name)
    return _joined([step for step in row.way if (step.file, step.line, step.call) != own])


def contents_of(row: Row) -> str:
    """The size of a rest, and the costliest imports beneath a row."""
    modules = counted(row.modules, "module") if row.is_rest and row.modules else ""
    imports = ", ".join(f"{package.name} {duration(package.ms)}" for package in row.imports)
    return ", ".join(filter(None, [modules, imports and f"with {imports}"]))


def way_to_opened(opened: Row) -> str:
    return _joined(opened.way) or opened.name
