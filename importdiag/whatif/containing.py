"""Finds how the runs of a target can be kept from changing anything."""

from __future__ import annotations

from collections.abc import Collection
from functools import partial

from importdiag.containment.protections import CAVEATS, UNGUARDED, protections
from importdiag.containment.sandbox import Containment
from importdiag.fixes.project import Project
from importdiag.model.recording import Recording
from importdiag.whatif.runs import Runs, Stopped
from importdiag.whatif.surveying import MOST_CALLS


def contain_and_rehearse(
    runs: Runs,
    project: Project,
    recording: Recording,
    own: Collection[str] = (),
    outcome: str = "Nothing was tried",
) -> None:
    """Settles on the first protection under which the unchanged target works. Its
    rehearsal observes the `own` files."""
    calls = (call for process in recording.processes for call in process.calls)
    looked_up = {call.subject for call in calls if call.kind == "resolve"}
    report, failures = runs.report, []
    for protection in protections():
        runs.contain(Containment(runs.folder, protection, [project.root], looked_up))
        timing = runs.run(partial(runs.plain.rehearse, own=own, most_calls=MOST_CALLS))
        if timing.status == "ok":
            break
        failures.append(timing)
    else:
        report.status = failures[0].status
        report.notes.append(
            f"{outcome}, as the unchanged target failed in a second run, in which it was "
            f"kept from changing your files: {failures[0].error}."
        )
        raise Stopped
    if not (runs.plain.sandbox and runs.plain.sandbox.was_guarded):
        report.notes.append(f"{outcome}: {UNGUARDED}.")
        raise Stopped
    report.notes += [CAVEATS[protection]] if protection in CAVEATS else []
