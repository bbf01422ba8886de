"""Packs a report and its evidence into one zip."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from importdiag.model.imports import HEADER, ImporttimeRow, children_by_parent
from importdiag.model.json_forms.report_json import to_json
from importdiag.model.report import Process, Report
from importdiag.model.units import duration, shortened
from importdiag.output import markdown
from importdiag.output.html import page as html_page
from importdiag.output.text import printable
from importdiag.sharing.redaction import masking_summary

MOST_EVIDENCE_LINES, LONGEST_EVIDENCE_LINE = 500, 300
CAUSES_IN_CALLS = ("filesystem", "network", "subprocess", "wait")


class Member(NamedTuple):
    name: str
    description: str
    content: bytes


def members_of(report: Report, masked: Mapping[str, int] | None) -> list[Member]:
    # A log that was cut short lacks the imports that matter most, and tuna cannot nest it.
    is_own_log = bool(report.importtime_log) and report.status in ("ok", "failed")
    rows = report.importtime_log if is_own_log else _rebuilt_importtime(report.main)
    log = "the interpreter's own log" if is_own_log else "the imports, in that log's format"
    evidence = list(_call_evidence(report))
    if len(evidence) > MOST_EVIDENCE_LINES:
        evidence[MOST_EVIDENCE_LINES:] = ["The rest is in report.json."]
    excerpt = (printable(line)[:LONGEST_EVIDENCE_LINE] for line in evidence)
    texts = [
        (
            "summary.md",
            "paste this into the issue",
            f"{markdown.render(report)}\n{masking_summary(masked)}\n",
        ),
        ("report.html", "open this in a browser", html_page.render(report)),
        ("report.json", "for importdiag show and diff", to_json(report)),
        (
            "importtime.log",
            f"{log}, for tuna",
            "\n".join([HEADER, *map(printable, rows), ""]),
        ),
        ("syscalls.txt", "an excerpt of the system-call evidence", "\n".join([*excerpt, ""])),
    ]
    return [
        Member(name, use, text.encode("utf-8", "backslashreplace")) for name, use, text in texts
    ]


def zipped(members: list[Member]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for member in members:
            # The default date is fixed, so the zip does not give away a time zone.
            entry = zipfile.ZipInfo(member.name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, member.content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _rebuilt_importtime(process: Process) -> list[str]:
    """Children first, as the interpreter prints them."""
    children, lines = children_by_parent(process.imports), []
    stack = [(index, 0) for index in children[None]]
    while stack:
        index, depth = stack.pop()
        row = process.imports[index]
        own, total = round(1000 * row.self_ms), round(1000 * row.total_ms)
        lines.append(str(ImporttimeRow(row.name, depth, own, total)))
        stack += [(child, depth + 1) for child in children[index]]
    return lines[::-1]


def _call_evidence(report: Report) -> Iterator[str]:
    events = [event for event in report.main.events if event.cause in CAUSES_IN_CALLS]
    yield f"The longest waits and walks of the measured run{':' if events else ': none.'}"
    for event in sorted(events, key=lambda each: -each.ms)[:50]:
        details = "".join(f"; {key} {value}" for key, value in event.evidence.items())
        yield f"{duration(event.ms):>9} at {duration(event.start_ms)}: {event.name}{details}"
    yield ""
    if not (syscalls := report.syscalls):
        yield "strace was not used. --syscalls on adds every call, by module and by library."
        return
    yield f"From strace ({syscalls.source}, {'whole' if syscalls.complete else 'partial'}):"
    for group in (*syscalls.by_module[:20], *syscalls.by_library[:10]):
        yield ""
        yield f"{shortened(group.name, 200)}: {group.calls:,} calls, {duration(group.ms)}"
        for total in group.by_call:
            calls = f"{total.name} x{total.calls:,}, {total.failures:,} failed"
            yield f"{duration(total.ms):>9} {calls}"
        for call in group.slowest:
            yield f"{duration(call.ms):>9} {call.text}"
