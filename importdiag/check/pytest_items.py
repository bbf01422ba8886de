"""Budgets as pytest's tests. The plugin imports this only when it is used."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import pytest

from importdiag.check.against.git_trees import copied_trees
from importdiag.check.against.repository import is_in_git
from importdiag.check.budget import Budget, budget_from
from importdiag.check.checking import BudgetCheck
from importdiag.check.files import LOCK_NAME, find_configuration, read_budgets, read_lock
from importdiag.check.formats.masking import public_names
from importdiag.check.formats.text import budget_text
from importdiag.check.lock import LockEntry
from importdiag.check.result import BudgetResult
from importdiag.check.runs import CheckSettings
from importdiag.model.errors import ImportdiagError, UsageError
from importdiag.output.ci_commands import inert_text


class BudgetWarning(UserWarning):
    """A rule was inconclusive, or could not be checked."""


def _check(
    config: pytest.Config,
    budget: Budget,
    project: Path,
    against: str | None,
    python: str = sys.executable,
    lock: Sequence[LockEntry] | None = None,
    name: str | None = None,
    had_lock: bool = False,
) -> BudgetResult:
    """Fails the test if the budget is broken, or could not be checked."""
    ref = None if budget.max_regression is None else against
    with nullcontext() if ref is None else copied_trees(str(project), ref) as trees:
        folders = [str(folder) for folder in config.getini("pythonpath")]
        settings = CheckSettings(
            str(project), python, search_path=folders, trees=trees, lock=lock, had_lock=had_lock
        )
        result = BudgetCheck(budget, settings, name).run()
    is_strict = not config.getoption("importdiag_no_strict")
    if result.verdict in ("fail", "error") or (result.verdict == "unchecked" and is_strict):
        pytest.fail(budget_text(result), pytrace=False)
    return result


class BudgetFixture:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    def __call__(
        self,
        *modules: str,
        against: str | None = None,
        python: str | os.PathLike[str] = sys.executable,
        cwd: str | os.PathLike[str] | None = None,
        **keys: Any,
    ) -> BudgetResult:
        """Takes the keys of a budget. The target runs in `cwd`, or else in pytest's rootdir."""
        __tracebackhide__ = True
        against = against or self._config.getoption("importdiag_against")
        project = Path(cwd or self._config.rootpath)
        try:
            budget = budget_from({"module": list(modules), **keys} if modules else keys)
            result = _check(self._config, budget, project, against, os.fspath(python))
        except UsageError as error:
            # pytest would print the arguments of each frame, and the target's are among them.
            raise UsageError(inert_text(str(error))) from None
        if result.verdict != "pass":
            warnings.warn(BudgetWarning(budget_text(result)), stacklevel=2)
        return result


class BudgetItem(pytest.Item):
    def __init__(
        self, *, budget: Budget, label: str, lock: Sequence[LockEntry] | None, **rest: Any
    ) -> None:
        super().__init__(name=f"importdiag[{label}]", **rest)
        self.budget, self.label, self.lock = budget, label, lock

    def runtest(self) -> None:
        against = self.config.getoption("importdiag_against")
        project, lock = self.path.parent, self.lock
        had_lock = lock is None and is_in_git(project / LOCK_NAME, against)
        result = _check(
            self.config, self.budget, project, against, sys.executable, lock, self.label, had_lock
        )
        if result.verdict != "pass":
            pytest.skip(budget_text(result))

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, ImportdiagError | pytest.fail.Exception):
            return inert_text(str(excinfo.value))
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"import budget {self.name}"


class BudgetsFile(pytest.File):
    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.budgets = read_budgets(self.path)
        self.lock = read_lock(self.path.with_name(LOCK_NAME))

    def collect(self) -> Iterator[BudgetItem]:
        for budget, label in zip(self.budgets, public_names(self.budgets), strict=True):
            yield BudgetItem.from_parent(self, budget=budget, label=label, lock=self.lock)


def collect_budgets(session: pytest.Session) -> list[pytest.Item]:
    try:
        path = find_configuration(session.config.rootpath)
        return list(session.genitems(BudgetsFile.from_parent(session, path=path)))
    except ImportdiagError as error:
        raise pytest.UsageError(f"--importdiag: {error}") from None
