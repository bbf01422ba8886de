"""Puts edits to own code through the project's checks: its linters, and the tests of `--verify`.

None of this counts against the budget.
"""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from dataclasses import replace
from difflib import SequenceMatcher
from typing import NamedTuple

from importdiag.fixes.change import Change, Edit
from importdiag.fixes.source import Source
from importdiag.model.report import CHECK_FAILS, VERIFY_FAILS
from importdiag.whatif.behaviour import Failure
from importdiag.whatif.linting.review import Reviewer
from importdiag.whatif.runs import Runs
from importdiag.whatif.safety import Safety
from importdiag.whatif.verifying import Verifier


class Reviewed(NamedTuple):
    # As the project's tools leave them.
    edits: list[Edit]
    failure: Failure | None


class Checks:
    def __init__(
        self,
        runs: Runs,
        safety: Safety,
        reviewer: Reviewer,
        verifier: Verifier | None,
        tell: Callable[[str], None],
    ) -> None:
        self._runs, self._safety, self._tell = runs, safety, tell
        self.reviewer, self.verifier = reviewer, verifier
        self._reviewed: dict[tuple[Edit, ...], Reviewed] = {}
        self._verified: dict[tuple[Edit, ...], Failure | None] = {}

    def review(self, change: Change) -> Failure | None:
        """Passes if the project has no linters."""
        key = tuple(change.edits)
        if self.reviewer.tools and key not in self._reviewed:
            self._tell(f"linting: {change.title}")
            self._reviewed[key] = self._review(change)
        return self._reviewed[key].failure if key in self._reviewed else None

    def _review(self, change: Change) -> Reviewed:
        runs = self._runs
        edited = runs.sources.edited(change.edits)
        tidy, complaint = self.reviewer.review(edited)
        if complaint:
            return Reviewed(change.edits, Failure(CHECK_FAILS + complaint))
        if tidy == edited:
            return Reviewed(change.edits, None)
        edits = [it for file in tidy for it in _edits_to(runs.sources.of(file), tidy[file])]
        # Sorting imports changes the order in which they run.
        with runs.without_deadline():
            failure = self._safety.rehearse(runs.variant(replace(change, edits=edits)))
        return Reviewed(change.edits if failure else edits, failure)

    def tidied(self, change: Change) -> Change:
        """As it is to be applied. It runs nothing, so one that was not reviewed stays as it is."""
        reviewed = self._reviewed.get(tuple(change.edits))
        return replace(change, edits=reviewed.edits) if reviewed else change

    def verify(self, change: Change) -> Failure | None:
        """Passes if there is no command to verify with. The change has been reviewed."""
        key = tuple(change.edits)
        if self.verifier and key not in self._verified:
            self._tell(f"verifying: {change.title}")
            timing = self.verifier.run(self._runs.sources.edited(self.tidied(change).edits))
            self._verified[key] = None
            if timing.error:
                self._verified[key] = Failure(VERIFY_FAILS + timing.error, timing.error_type)
        return self._verified.get(key)

    def run_all(self, change: Change) -> Failure | None:
        return self.review(change) or self.verify(change)

    def has_passed(self, change: Change) -> bool:
        """Runs nothing, and so is False for a change that has not had all its checks yet."""
        key = tuple(change.edits)
        is_reviewed = key in self._reviewed or not self.reviewer.tools
        is_verified = key in self._verified or not self.verifier
        return is_reviewed and is_verified and not self.run_all(change)


def _edits_to(source: Source, content: bytes) -> Iterator[Edit]:
    """Those that turn it into that content. The lines that stay keep their own ends."""
    lines = list(io.StringIO(content.decode(source.encoding), newline=""))
    matcher = SequenceMatcher(None, source.lines, lines, autojunk=False)
    for kind, first, end, new_first, new_end in matcher.get_opcodes():
        if kind != "equal":
            text = "".join(lines[new_first:new_end]).replace("\r\n", "\n").replace("\r", "\n")
            yield Edit(source.file, source.line_start(first + 1), source.line_start(end + 1), text)
