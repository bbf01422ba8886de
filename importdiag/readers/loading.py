"""Opens what a user hands to `show` or `load`."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Literal

from importdiag.model.errors import InputError, UsageError
from importdiag.model.json_forms.recording_json import is_recording
from importdiag.model.json_forms.report_json import from_document, outline_from_document
from importdiag.model.recording import Masker
from importdiag.model.report import Report
from importdiag.readers.bundle_file import ZIP_MARKS, report_in_bundle
from importdiag.readers.choosing import processes_named
from importdiag.readers.collectors.records import holds_line_of, joined
from importdiag.readers.importtime_log import check_limits, is_importtime_line, parse_importtime
from importdiag.readers.input_files import (
    HEAD_BYTES,
    MOST_IN_MEMORY,
    blocks_of,
    encoding_of,
    head_of,
    lines_of,
    open_input,
)
from importdiag.readers.job import JobSummary
from importdiag.readers.json_file import read_json
from importdiag.readers.logged_rows import Rows
from importdiag.readers.strace.columns import StraceGrammar

log = logging.getLogger(__name__)

Kind = Literal["bundle", "json", "importtime", "strace"]

MOST_SKIPS_NAMED = 20
# A log may follow this many lines of something else, such as a CI job's set-up.
MOST_LINES_BEFORE_A_LOG = 1_000_000
LINES_THAT_DECIDE, TELLING_CHARACTERS = 10, 10_000
# `strace -ff -o NAME` writes NAME.PID for each process.
PID_SUFFIX = re.compile(r"\.(\d{1,9})$")
# Reports, or else bundles, or else recordings.
FILES_OF_A_JOB = ("*.json", "*.zip", "*.gz")
UNKNOWN = "not a report, a bundle, a recording, an -X importtime log or an strace log"


def load(path: str | os.PathLike[str], *more: str | os.PathLike[str]) -> Report:
    """Reads a report, a recording, a bundle, an importtime log or an strace log, by content.

    The files of `strace -ff` make one report. Any other folder or list of files gives the report
    of the slowest rank, with all of them summarised in its `job`. Raises InputError.
    """
    return load_for([os.fspath(each) for each in (path, *more)], None)


def load_for(names: Sequence[str], process: str | None, mask: Masker | None = None) -> Report:
    """Of a job's reports, it gives the one that has that process, if any does. `mask` is for a
    recording that comes alone."""
    if traces := _strace_set(names):
        return _load_strace_set(traces)
    if len(names) == 1 and not os.path.isdir(names[0]):
        return load_file(names[0], mask=mask)
    if "-" in names:
        raise InputError("standard input cannot be shown together with other files")
    return _load_job([file for name in names for file in _files_in(name)], names, process)


def load_file(name: str, outline: bool = False, mask: Masker | None = None) -> Report:
    """An `outline` may leave out all but what compares ranks."""
    with _opened(name) as file:
        kind = _kind_of(file)
        log.info("reading %s, whose form is %s", name, kind)
        if kind == "importtime":
            return _load_importtime(file)
        if kind == "strace":
            return _load_strace(file)
        with report_in_bundle(file) if kind == "bundle" else file as text:
            document = read_json(text)
        if is_recording(document):
            from importdiag.readers.replay import replay

            return replay(document, mask=mask)
        return outline_from_document(document) if outline else _with_rows(from_document(document))


def _with_rows(report: Report) -> Report:
    """The first release's reports have no breakdown."""
    if not all(process.breakdown for process in report.processes):
        from importdiag.readers.reported_tree import add_breakdowns

        add_breakdowns(report.processes)
        # The file holds the main process's findings twice.
        known = {(it.kind, it.title): it.import_index for it in report.main.findings}
        for finding in report.findings:
            finding.import_index = known.get((finding.kind, finding.title))
    return report


def load_with_own(names: Sequence[str], own: Sequence[str], mask: Masker | None) -> Report:
    """Only a recording can be analysed again."""
    from importdiag.readers.replay import replay

    if len(names) == 1 and not os.path.isdir(names[0]):
        with _opened(names[0]) as file:
            document = read_json(file) if _kind_of(file) == "json" else None
            if document and is_recording(document):
                return replay(document, own, mask)
    raise UsageError(
        "--own needs one recording: run the target again with it, or with --save-recording"
    )


@contextmanager
def _opened(name: str) -> Iterator[IO[bytes]]:
    try:
        with open_input(name) as file:
            yield file
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}") from None
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _kind_of(file: IO[bytes]) -> Kind:
    head = head_of(file)
    if head.startswith(ZIP_MARKS):
        return "bundle"
    text = head.decode(encoding_of(head), "replace").lstrip()
    if not text and len(head) < HEAD_BYTES:
        raise InputError("it is empty; note that -X importtime and strace write to standard error")
    # A log may start with a line of JSON too, as Docker's do.
    first, _, rest = text.replace("\r", "\n").partition("\n")
    is_json_line = first.rstrip().endswith("}") and rest.strip() and '"schema"' not in first
    if text.startswith("{") and not is_json_line:
        return "json"
    # Each can hold lines of the other: strace shows rows being written, on the same stream.
    seen: dict[Kind, int] = {"importtime": 0, "strace": 0}
    grammar = StraceGrammar()
    for number, line in enumerate(joined(lines_of(file))):
        if holds_line_of(line[:TELLING_CHARACTERS], grammar):
            seen["strace"] += 1
        elif is_importtime_line(line[:TELLING_CHARACTERS]):
            seen["importtime"] += 1
        if max(seen.values()) == LINES_THAT_DECIDE or number == MOST_LINES_BEFORE_A_LOG:
            break
    if not any(seen.values()):
        raise InputError(UNKNOWN)
    return max(seen, key=seen.__getitem__)


def _load_importtime(file: IO[bytes]) -> Report:
    from importdiag.readers.importtime_report import report_of_importtime

    check_limits(blocks_of(file))
    with SpooledTemporaryFile(MOST_IN_MEMORY) as names:
        log = parse_importtime(partial(lines_of, file), Rows(names))
        if not log.processes:
            raise InputError("it mentions 'import time:', but has no whole row with times")
        return report_of_importtime(log)


def _load_strace(file: IO[bytes]) -> Report:
    from importdiag.readers.strace.sources import read_trace

    return read_trace(file)


def _strace_set(names: Sequence[str]) -> dict[int, str]:
    """By process id, if the names are those files, their folder or what was given to -o."""
    files = list(names)
    if len(names) == 1:
        given = Path(names[0])
        try:
            if given.is_dir():
                files = [] if any(given.glob("*.json")) else list(map(str, given.iterdir()))
            elif names[0] == "-" or given.exists():
                return {}
            else:
                files = [str(each) for each in given.parent.iterdir() if each.stem == given.name]
        except OSError:
            return {}
    by_pid = {int(pid[1]): file for file in files if (pid := PID_SUFFIX.search(file))}
    if not by_pid or (len(names) > 1 and len(by_pid) < len(names)):
        return {}
    with _opened(by_pid[min(by_pid)]) as first:
        return dict(sorted(by_pid.items())) if _kind_of(first) == "strace" else {}


def _load_strace_set(files: dict[int, str]) -> Report:
    from importdiag.readers.strace.sources import read_trace_files

    return read_trace_files(files, _opened)


def files_read_for(names: Sequence[str]) -> Iterator[str]:
    """The files that those paths stand for."""
    for name in filter(os.path.exists, names):
        yield from _files_in(name)


def _files_in(name: str) -> list[str]:
    if not os.path.exists(name):
        raise InputError(f"{name}: no such file or folder")
    if not os.path.isdir(name):
        return [name]
    found = (sorted(map(str, Path(name).glob(pattern))) for pattern in FILES_OF_A_JOB)
    return next(filter(None, found), [])


def _load_job(files: Sequence[str], given: Sequence[str], process: str | None) -> Report:
    summary, skipped, wanted = JobSummary(), [], set()
    for file in files:
        try:
            outline = load_file(file, outline=True)
            summary.add(file, outline)
            wanted.update([file] if process and processes_named(outline, process) else [])
            del outline  # Otherwise two are in memory at once.
        except InputError as error:
            skipped.append(f"Skipped {error}.")
    slowest = summary.sources_slowest_first()
    for file in sorted(slowest, key=lambda file: file not in wanted):
        try:
            report = load_file(file)
        except InputError as error:
            skipped.append(f"Skipped {error}.")
            summary.remove(file)
            continue
        report.job = summary.job()
        report.focus = report.focus if slowest[file] == report.main.pid else slowest[file]
        report.notes += [*summary.notes(), *skipped[:MOST_SKIPS_NAMED]]
        if len(skipped) > MOST_SKIPS_NAMED:
            report.notes.append(f"Skipped {len(skipped) - MOST_SKIPS_NAMED} more damaged files.")
        return report
    reason = f" ({skipped[0].rstrip('.')})" if skipped else ""
    raise InputError(f"{', '.join(given[:3])}: no readable report{reason}")
