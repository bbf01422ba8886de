"""The fixes that need a person. They cannot be timed, but the diagnosis bounds their saving."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator

from importdiag.fixes.change import Change
from importdiag.fixes.survey import Place
from importdiag.model.paths import absolute_path
from importdiag.model.report import Process

# The kinds of finding that are mended by editing one line. Imports have experiments of their own.
KINDS = ("python-hotspot", "native-call", "wait", "subprocess", "network", "fs-walk")
MOST_LISTED = 3
# A line of a dependency is listed only with this share of the run.
OTHERS_FROM_SHARE = 0.2


def fixes_by_hand(
    process: Process, rewritten: Collection[Place], deferred: Collection[str]
) -> Iterator[Change]:
    """Leaves out the lines that an experiment rewrites, and the modules that one defers."""
    findings = [
        (finding, Place(absolute_path(finding.fix_file, process.folder), finding.fix_line))
        for finding in process.findings
        if finding.kind in KINDS and finding.fix_file and finding.fix_line and not finding.switches
        if finding.module not in deferred
        if finding.fix_in == "project" or finding.ms >= OTHERS_FROM_SHARE * process.wall_ms
    ]
    for finding, place in [each for each in findings if each[1] not in rewritten][:MOST_LISTED]:
        title = (
            f"change {finding.call or 'the line'} at {os.path.basename(place.file)}:{place.line}"
        )
        advice = finding.advice.removesuffix(".")
        yield Change(title, finding.ms, obstacle=f"it needs a person. {advice}")
