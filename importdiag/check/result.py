"""What `check` found. Field names are those of its JSON form."""

from __future__ import annotations

from dataclasses import field
from typing import Literal

from importdiag.model.dataclass import dataclass
from importdiag.model.report import ImportStep

SCHEMA = 1

# "error" is a target that failed. "unchecked" is a rule that lacked what it needs, and "skipped"
# is one that was not asked for.
Verdict = Literal["error", "fail", "unchecked", "inconclusive", "pass", "skipped"]
WORST_FIRST: tuple[Verdict, ...] = ("error", "fail", "unchecked", "inconclusive", "pass", "skipped")
# The rules that compare with an earlier state.
ABOUT_CHANGE = ("max_regression", "lock")


@dataclass
class Problem:
    """One reason why a rule is broken."""

    cause: str
    advice: str
    # The imports that led to it, outermost first.
    import_chain: list[ImportStep] = field(default_factory=list)
    # The last line on the way that is in the project, if there is one.
    file: str | None = None
    line: int | None = None
    # The module that should not be imported, where the advice says whether it can wait.
    module: str | None = None


@dataclass
class RuleResult:
    rule: str
    verdict: Verdict
    summary: str
    problems: list[Problem] = field(default_factory=list)
    limit: float | None = None
    measured: float | None = None
    # A timed rule's interval, and its runs. `baseline_ms` has the ref's half of each pair.
    low: float | None = None
    high: float | None = None
    runs_ms: list[float] = field(default_factory=list)
    baseline_ms: list[float] = field(default_factory=list)


@dataclass
class BudgetResult:
    name: str
    target: str
    verdict: Verdict
    rules: list[RuleResult]
    python: str | None = None
    seconds: float = 0.0
    notes: list[str] = field(default_factory=list)


@dataclass
class CheckResult:
    verdict: Verdict
    budgets: list[BudgetResult]
    schema: int = SCHEMA
    # Whether a rule that was not checked fails the job.
    strict: bool = True


def worst(verdicts: list[Verdict]) -> Verdict:
    return min(verdicts, key=WORST_FIRST.index, default="pass")
