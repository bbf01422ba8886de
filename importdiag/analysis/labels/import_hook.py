"""A third party's finder or loader, which works before or after each module's body."""

from __future__ import annotations

from collections.abc import Iterator

from importdiag.analysis.case import Case
from importdiag.analysis.labels.label import MOST_SUBJECTS, Label, main_causes
from importdiag.analysis.timeline.slices import Slice, grouped, is_mostly, with_times
from importdiag.analysis.tree.way import way_of
from importdiag.model.imports import package_of
from importdiag.model.recording import FindSpan
from importdiag.model.units import counted

MOST_NAMED = 3


def labels(case: Case, pieces: list[Slice]) -> Iterator[Label]:
    for package, group in grouped(pieces, lambda piece: case.hooked[piece].package).items():
        if case.is_worth_showing(group):
            yield _describe(case, package, group)


def _describe(case: Case, package: str, pieces: list[Slice]) -> Label:
    def module(piece: Slice) -> str | None:
        span = case.hooked[piece].module
        return span.name if span else None

    by_module = grouped(pieces, module)
    searches = (span for span in case.process.spans if isinstance(span, FindSpan))
    loaded = {
        span.name: span.loader for span in searches if package_of(span.loader or "") == package
    }
    count = len(loaded.keys() | by_module.keys())
    loader = next((f" ({name.rpartition('.')[2]})" for name in loaded.values() if name), "")
    evidence = [f"Most of all: {with_times(by_module, MOST_NAMED)}."] if by_module else []
    if not is_mostly(pieces, module):
        evidence.insert(0, "Mostly its loader was called directly, so the modules were not seen.")
    imports = counted(count, "import") if count else "the imports"
    # Someone else's hook is changed by its settings, and not at one of its lines.
    lines = (node for node in way_of(case.tree, pieces).end.outwards() if node.frame)
    line = next((node for node in lines if node.code.package == package), None)
    return Label(
        "import-hook",
        pieces,
        None,
        f"{package}'s import hook{loader} slows {imports}",
        "Have it cover fewer modules or cache its work, or start it after the imports.",
        subject=package,
        subjects=list(by_module)[:MOST_SUBJECTS],
        count=count or None,
        evidence=[*evidence, main_causes(pieces)],
        spread_over=count if count > 1 else None,
        line=line if line and line.code.is_own else None,
    )
