"""Takes secrets out of what `check` says, which goes to a CI log, a pull request or a commit.

Users' names and home folders stay, as a path must still lead to its line.
"""

from __future__ import annotations

import os
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from importdiag.check.budget import Budget
from importdiag.check.lock import LockEntry, storable
from importdiag.check.result import BudgetResult
from importdiag.model.report import Report
from importdiag.sharing.redaction import Redaction
from importdiag.sharing.texts import Texts


def public_budget(budget: Budget, redaction: Redaction | None = None) -> Budget:
    """To be shown, and not run. A budget that was given no name is called by its target."""
    redaction = redaction or Redaction()
    target = redaction.masked_target(budget.target)
    until_ok = budget.until_ok and redaction.masked_line(budget.until_ok)
    known = redaction.secret_masker().without_known
    target = replace(
        target, code=target.code and known(target.code), command=list(map(known, target.command))
    )
    name = str(target) if budget.name == str(budget.target) else budget.name
    return replace(budget, name=name, target=target, until_ok=until_ok and known(until_ok))


def public_names(budgets: Sequence[Budget]) -> list[str]:
    """Two that differ only in what is masked are numbered."""
    taken, names = Counter[str](), []
    for name in (public_budget(budget).name for budget in budgets):
        taken[name] += 1
        names.append(f"{name} #{taken[name]}" if taken[name] > 1 else name)
    return names


def named_for_lock(budget: Budget, lock: Sequence[LockEntry], is_updated: bool) -> Budget:
    """For a target from the command line, whose arguments are in no file of the project's. A short
    checksum tells it from another, and is too short to give the arguments away."""
    public, locked = public_budget(budget).name, {entry.budget for entry in lock}
    if public == budget.name or storable(budget.name) in locked:
        return budget
    name = f"{public} #{zlib.crc32(storable(budget.name).encode()) % 2**16:04x}"
    return replace(budget, name=name) if is_updated or storable(name) in locked else budget


def lock_masker(redaction: Redaction, report: Report) -> Callable[[str, str], str]:
    """It takes a section of the lock and an item. A program stays, even if an argument named it."""
    of_places, of_code = (redaction.secret_masker(report, with_given=it) for it in (True, False))

    def masked(section: str, item: str) -> str:
        masker = of_places if section in ("connections", "walks") else of_code
        return item if section == "packages" else masker.masked(item)

    return masked


def mask_result(result: BudgetResult, redaction: Redaction, report: Report, project: str) -> None:
    # Its name and target are public already.
    texts = Texts(result, left_out=("name", "target", "rule"))
    masker = redaction.masker_for(texts.all(), report)

    def masked(text: str) -> str:
        # A runner's folder may look random. Paths are shown and annotated from there on.
        inside = text.removeprefix(os.path.join(project, ""))
        return text.removesuffix(inside) + masker.masked(inside)

    texts.replace({text: masked(text) for text in texts.all()})
