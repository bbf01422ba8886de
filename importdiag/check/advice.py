"""Asks the judge of `whatif` whether the imports that break a budget can be put off."""

from __future__ import annotations

import os
from collections.abc import Sequence

from importdiag.check.result import Problem
from importdiag.check.runs import Observed, TargetInTree
from importdiag.fixes.deferring.by_module import ModuleDeferrals
from importdiag.fixes.deferring.planning import Planner, some_of
from importdiag.model.paths import absolute_path
from importdiag.output.text import place
from importdiag.whatif.surveying import surveyed

NOT_KNOWN = "Whether that import can wait is not known: `importdiag whatif` can tell."


def add_advice(problems: Sequence[Problem], side: TargetInTree, run: Observed) -> None:
    """It takes one more run of the target."""
    if not (asking := [it for it in problems if it.module]):
        return
    verdicts: list[str] = []
    with surveyed(run.report, run.recording, side.target, side.settings) as planner:
        if planner and planner.graph.survey.requests:
            verdicts += (_verdict(it, planner) for it in asking)
    if run.report.status == "interrupted":
        raise KeyboardInterrupt
    for problem, verdict in zip(asking, verdicts + [NOT_KNOWN] * len(asking), strict=False):
        problem.advice = f"{problem.advice} {verdict}".strip()


def _verdict(problem: Problem, planner: Planner) -> str:
    """The innermost import of own code is the smallest change, but one further out may be free."""
    project, graph, refusals = planner.project, planner.graph, []
    if problem.module not in graph.self_ms:
        return NOT_KNOWN
    for step in reversed(problem.import_chain):
        if not project.owns(absolute_path(step.file or "", project.folder)):
            continue
        change = ModuleDeferrals(planner).of([step.module], is_asked_for=False)
        if change.obstacle:
            how = "cannot wait" if change.is_futile else "is not safe to put off"
            why = change.obstacle.replace(os.path.join(os.getcwd(), ""), "")
            refusals.append(f"{step.module} {how}: {why}.")
        elif problem.module in graph.avoided(change.bindings):
            places = dict.fromkeys(place(*it.place) for it in sorted(change.bindings))
            if all(map(planner.judge.is_dropped, change.bindings)):
                return f"Nothing uses {step.module}: remove its import at {some_of(places)}."
            return (
                f"{step.module} can wait: move its import from {some_of(places)} to its first use. "
                f"`importdiag whatif --defer {step.module}` gives the edit."
            )
    return refusals[0] if refusals else NOT_KNOWN
