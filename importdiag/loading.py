"""Opens what a user hands to `show` or `load`."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from importdiag.analysis.job import JobSummary
from importdiag.model.errors import InputError
from importdiag.model.report import Report
from importdiag.model.report_json import from_json, outline_from_json

MOST_SKIPS_NAMED = 20


def load(path: str | os.PathLike[str], *more: str | os.PathLike[str]) -> Report:
    """Reads a saved report. A folder or several files give the report of the slowest rank, with
    all of them summarised in its `job`. Raises InputError."""
    names = [os.fspath(each) for each in (path, *more)]
    if len(names) == 1 and not os.path.isdir(names[0]):
        return load_file(names[0])
    return _load_job([file for name in names for file in _files_in(name)], names)


def load_file(name: str) -> Report:
    try:
        return from_json(sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes())
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _files_in(name: str) -> list[str]:
    if name != "-" and not os.path.exists(name):
        raise InputError(f"{name}: no such file or folder")
    return sorted(map(str, Path(name).glob("*.json"))) if os.path.isdir(name) else [name]


def _load_job(files: Sequence[str], given: Sequence[str]) -> Report:
    summary, skipped = JobSummary(), []
    for file in files:
        try:
            summary.add(file, outline_from_json(Path(file).read_bytes()))
        except (OSError, InputError) as error:
            skipped.append(f"Skipped {file}: {getattr(error, 'strerror', None) or error}.")
    for file in summary.sources_slowest_first():
        try:
            report = load_file(file)
        except InputError as error:
            skipped.append(f"Skipped {error}.")
            summary.remove(file)
            continue
        report.job = summary.job()
        report.notes += skipped[:MOST_SKIPS_NAMED]
        if len(skipped) > MOST_SKIPS_NAMED:
            report.notes.append(f"Skipped {len(skipped) - MOST_SKIPS_NAMED} more damaged files.")
        return report
    reason = f" ({skipped[0].rstrip('.')})" if skipped else ""
    raise InputError(f"{', '.join(given[:3])}: no readable report{reason}")
