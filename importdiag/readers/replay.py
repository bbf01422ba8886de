"""Makes the report of a saved recording, by analysing it afresh."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any

from importdiag import __version__
from importdiag.analysis.runs import report_of
from importdiag.fixes.candidates import count_candidates
from importdiag.model.errors import InputError
from importdiag.model.json_forms.recording_json import from_document
from importdiag.model.paths import absolute_path
from importdiag.model.recording import Masker
from importdiag.model.report import Report
from importdiag.model.target import OwnName

log = logging.getLogger(__name__)


def replay(document: dict[str, Any], own: Sequence[str] = (), mask: Masker | None = None) -> Report:
    """A folder in `own` is one of the recording's machine, as seen from the target's folder."""
    measurement = from_document(document)
    for recording in filter(None, (measurement.described, measurement.first)):
        if own:
            folder = recording.processes[0].folder
            recording.own = [OwnName(name, [absolute_path(name, folder)]) for name in own]
        if mask:
            mask(recording)
    log.info("analysing a recording made by importdiag %s", measurement.tool_version)
    try:
        report = report_of(measurement)
    except Exception as error:
        # Values that each look right can contradict one another in more ways than are checked.
        log.info("the analysis failed", exc_info=True)
        raise InputError(
            f"the recording cannot be analysed ({type(error).__name__}). If it was not edited, "
            "please report that; -v shows where"
        ) from None
    variables = measurement.environment.variables if measurement.environment else {}
    report.candidates, report.tool_version = count_candidates(report, variables), __version__
    if measurement.tool_version != __version__:
        report.notes.append(
            f"importdiag {measurement.tool_version} recorded this run, and {__version__} "
            "analysed it."
        )
    return report
