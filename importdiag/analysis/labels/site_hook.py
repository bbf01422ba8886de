"""A .pth file, sitecustomize or usercustomize that runs at every start of the interpreter."""

from __future__ import annotations

from collections.abc import Iterator

from importdiag.analysis.case import Case
from importdiag.analysis.labels.label import Label, Wording, main_causes
from importdiag.analysis.timeline.slices import Slice, grouped, is_mostly
from importdiag.analysis.tree.way import way_of
from importdiag.model.paths import basename
from importdiag.model.recording import ImportSpan


def labels(case: Case, pieces: list[Slice]) -> Iterator[Label]:
    by_file = grouped(pieces, lambda piece: piece.site_hook.name if piece.site_hook else None)
    return (_describe(case, path, group) for path, group in by_file.items())


def _describe(case: Case, path: str, pieces: list[Slice]) -> Label:
    owners = (span for span in grouped(pieces, lambda piece: piece.owner) if span.name != "site")
    modules = list(dict.fromkeys(_first_below_site(case, span) for span in owners))
    evidence = [f"It imports {', '.join(modules[:4])}."] if modules else []
    way = way_of(case.tree, pieces)
    # Where no one module is to blame, the hook's own file is the place to look.
    is_one = way.module != "site" and is_mostly(pieces, lambda piece: piece.owner is way.span)
    return Label(
        "site-hook",
        pieces,
        way if is_one else None,
        *wording(path),
        subject=path,
        evidence=[*evidence, main_causes(pieces)],
        file=None if is_one else path,
    )


def wording(path: str) -> Wording:
    return Wording(
        f"{basename(path)} runs at every start of this interpreter",
        f"Remove {path} or the package that installed it, or make it import lazily.",
    )


def _first_below_site(case: Case, span: ImportSpan) -> str:
    return next(step.name for step in case.imports.chain(span) if step.name != "site")
