"""The report's versioned JSON form."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from importdiag.model.errors import InputError, NewerFormat
from importdiag.model.json_forms.codec import Packer, ShapeError, decode, fields_of
from importdiag.model.report import SCHEMA, Process, Report, RoleKind


def to_json(report: Report) -> str:
    return "".join(json_pieces(report))


def json_pieces(report: Report) -> Iterator[str]:
    """A process at a time, so that the text of a large report is never all in memory."""
    dumps = partial(json.dumps, default=fields_of, separators=(",", ":"))
    for position, (name, value) in enumerate(
        {"schema": report.schema, **fields_of(report)}.items()
    ):
        yield f'{"," if position else "{"}"{name}":'
        if name == "processes":
            yield "["
            yield from ("," * bool(at) + dumps(process) for at, process in enumerate(value))
            yield "]"
        else:
            yield dumps(value)
    yield "}\n"


def parse_json(text: str | bytes, packer: Packer | None = None) -> Any:
    try:
        return json.loads(text, object_hook=packer)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise InputError(f"damaged JSON: {error.msg} at {place}") from None
    except RecursionError:
        raise InputError("the JSON is nested too deeply to be importdiag's") from None
    except ValueError as error:
        raise InputError(f"damaged JSON: {error}") from None


def from_json(text: str | bytes) -> Report:
    return from_document(parse_json(text))


def outline_from_document(document: Any) -> Report:
    """A report with only its outermost imports and no timeline, which is ten times quicker.
    Packed processes stay whole."""
    processes = document.get("processes") if isinstance(document, dict) else None
    for process in processes if isinstance(processes, list) else ():
        if isinstance(process, dict) and isinstance(rows := process.get("imports"), list):
            outermost = [row for row in rows if not isinstance(row, dict) or not row.get("parent")]
            for row in (row for row in outermost if isinstance(row, dict)):
                row.pop("line_index", None)
            process.update(
                imports=outermost,
                libraries=[],
                events=[],
                memory=[],
                lines=[],
                minor_findings=[],
                breakdown=[],
                opened=None,
                included=[],
            )
            document["importtime_log"] = []
    return from_document(document)


def from_document(document: Any) -> Report:
    schema = document.get("schema") if isinstance(document, dict) else None
    if type(schema) is not int or schema < 1:
        raise InputError("not an importdiag report: it has no 'schema' number")
    if schema > SCHEMA:
        raise NewerFormat(
            f"the report has schema {schema}, and this importdiag reads up to {SCHEMA}: upgrade it"
        )
    try:
        report = decode(Report, document)
    except ShapeError as error:
        raise InputError(f"damaged report: {error}") from None
    if not report.processes:
        raise InputError("damaged report: it lists no process")
    for process in report.processes:
        _check_nesting(process)
    if report.main.role_kind is None:
        _fill_in_from_words(report)
    return report


def _check_nesting(process: Process) -> None:
    """A parent comes before its children, which rules out cycles."""
    for index, row in enumerate(process.imports):
        if row.parent_index is not None and not 0 <= row.parent_index < index:
            raise InputError(f"damaged report: the import of {row.name!r} has an impossible parent")
        if row.line_index is not None and not 0 <= row.line_index < len(process.lines):
            raise InputError(f"damaged report: the import of {row.name!r} has an impossible line")


def _fill_in_from_words(report: Report) -> None:
    """The first release's reports have these facts only in their text."""
    findings = [*report.findings, *(report.first_run.findings if report.first_run else ())]
    for process in report.processes:
        findings += process.findings
        if rank := re.fullmatch(r"rank (\d{1,9})", process.role):
            process.role_kind, process.role_number = RoleKind.RANK, int(rank[1])
    for finding in findings:
        if cause := re.match(
            r"(?s)In that child: .* \(([\w-]+), [^(]*$", "".join(finding.evidence[:1])
        ):
            finding.child_kind = cause[1]
    for experiment in report.experiments:
        if raised := re.match(r"([\w.]*(?:Error|Exception)): ", experiment.error or ""):
            experiment.error_type = experiment.error_type or raised[1]
