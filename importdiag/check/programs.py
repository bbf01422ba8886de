"""Finds the program among a command's Pythons. The first may be a shell line's helper, or uv's."""

from __future__ import annotations

import os

from importdiag.check.problems import programs_imports
from importdiag.model.recording import Recording
from importdiag.model.report import Interpreter, Process, Report


def put_program_first(report: Report, recording: Recording, helpers: set[int]) -> None:
    """Those that no other Python started lose their parent. The largest becomes the main one."""
    first = report.main
    report.processes = [it for it in report.processes if it.pid not in helpers] or [first]
    for process in report.processes:
        if not any(it.is_python for it in recording.ancestors_of(recording.by_pid[process.pid])):
            process.parent_pid = None
    program = max(programs_of(report), key=lambda it: len(programs_imports(it)))
    report.processes.sort(key=lambda it: it is not program)
    if program is not first:
        recorded = recording.by_pid[program.pid]
        report.python = Interpreter(recorded.executable, recorded.python_version)
        report.focus, report.findings = program.pid, program.findings


def file_run_as(module: str, process: Process) -> str | None:
    """The file that `-m` ran."""
    paths = (os.path.join(entry, *module.split(".")) for entry in process.search_path)
    files = (path + ending for path in paths for ending in (f"{os.sep}__main__.py", ".py"))
    return next((it for it in files if os.path.isabs(it) and os.path.isfile(it)), None)


def programs_of(report: Report) -> list[Process]:
    return [it for it in report.processes if it is report.main or it.parent_pid is None]
