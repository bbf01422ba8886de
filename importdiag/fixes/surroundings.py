"""Changes around the program: its bytecode, variables, search paths and site hooks."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping

from importdiag.fixes.change import Change
from importdiag.model.paths import absolute_path, search_entry_of
from importdiag.model.report import Finding, Mechanism, Report
from importdiag.model.units import counted

# Python puts these on sys.path itself.
STANDARD_ENTRY = re.compile(r"(python[\d.]+t?(\.zip)?|lib-dynload|(site|dist)-packages)/?$")
OTHER_RUNS = "Another run of the program may need what this one did not."


def changes_around(report: Report, environment: Mapping[str, str]) -> Iterator[Change]:
    """`environment` is the target's."""
    switched = []
    for finding in [*report.findings, *report.main.minor_findings]:
        switches = {k: v for k, v in finding.switches.items() if environment.get(k) != v}
        if switches and switches not in switched:
            switched.append(switches)
            yield set_variables(switches, finding.ms)
    for finding in report.findings:
        # No command compiles a script, or the modules in an archive.
        if finding.kind == "no-bytecode" and finding.command:
            yield _compile(finding.command, finding.ms, environment)
        elif finding.kind == "site-hook" and finding.subject:
            from importdiag.capture.host.distributions import is_of_editable_install

            # Without its editable install, a project could not be imported at all.
            if is_of_editable_install(finding.subject):
                continue
            yield Change(
                f"start without {os.path.basename(finding.subject)}",
                finding.ms,
                ["Whatever it sets up is then missing from every program in this environment."],
                skipped_hooks=[finding.subject],
            )
        elif finding.mechanism == Mechanism.SYS_PATH:
            yield from _shorten_sys_path(finding, report, environment)
        elif finding.mechanism == Mechanism.LIBRARY_PATH:
            yield _shorten_library_path(finding, report, environment)


def set_variables(variables: Mapping[str, str], expected_ms: float) -> Change:
    title = " ".join(f"{name}={value}" for name, value in variables.items())
    return Change(f"set {title}", expected_ms, environment=dict(variables))


def _compile(command: str, ms: float, environment: Mapping[str, str]) -> Change:
    warnings = []
    if not environment.get("PYTHONDONTWRITEBYTECODE"):
        warnings.append(
            "Where Python can write its cache, an ordinary run does this too. The saving is then "
            "that of each fresh copy, such as a new container."
        )
    return Change("compile to bytecode beforehand", ms, warnings, compiled=[command])


def _absolute(entry: str, report: Report) -> str:
    return absolute_path(entry, report.main.folder)


def _shorten_sys_path(
    finding: Finding, report: Report, environment: Mapping[str, str]
) -> Iterator[Change]:
    listed = list(filter(None, environment.get("PYTHONPATH", "").split(os.pathsep)))
    from_variable = {_absolute(entry, report) for entry in listed}
    # The finding looks at slow searches only, and a namespace package matches several entries.
    homes = {
        _absolute(search_entry_of(row.name, row.origin), report)
        for row in report.main.imports
        if row.origin
    }
    idle = [entry for entry in finding.subjects if _absolute(entry, report) not in homes]
    others = [
        entry
        for entry in idle
        if _absolute(entry, report) not in from_variable
        and entry not in ("", report.main.folder)
        and not STANDARD_ENTRY.search(entry)
    ]
    unwanted = {_absolute(entry, report) for entry in idle}
    kept = [entry for entry in listed if _absolute(entry, report) not in unwanted]
    if count := len(listed) - len(kept) + len(others):
        yield Change(
            f"drop {counted(count, 'unused entry', 'unused entries')} from sys.path",
            finding.ms,
            [OTHER_RUNS],
            environment={"PYTHONPATH": os.pathsep.join(kept) or None} if kept != listed else {},
            dropped_entries=others,
        )


def _shorten_library_path(
    finding: Finding, report: Report, environment: Mapping[str, str]
) -> Change:
    used = {
        os.path.dirname(_absolute(library.path, report))
        for process in report.processes
        for library in process.libraries
    }
    listed = list(filter(None, environment.get("LD_LIBRARY_PATH", "").split(os.pathsep)))
    kept = [entry for entry in listed if _absolute(entry, report) in used]
    if kept == listed:
        obstacle = "the command sets that variable itself, so shorten it there"
        return Change("drop unused entries from LD_LIBRARY_PATH", obstacle=obstacle)
    dropped = counted(len(listed) - len(kept), "unused entry", "unused entries")
    return Change(
        f"drop {dropped} from LD_LIBRARY_PATH",
        finding.ms,
        [OTHER_RUNS],
        environment={"LD_LIBRARY_PATH": os.pathsep.join(kept) or None},
    )
