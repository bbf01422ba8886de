"""A .pth file, sitecustomize or usercustomize that runs at every start of the interpreter."""

from __future__ import annotations

from collections.abc import Iterator

from importdiag.analysis.case import Case
from importdiag.analysis.labels.label import Label, Wording, main_causes
from importdiag.analysis.timeline.slices import (
    MAJORITY,
    Slice,
    grouped,
    total_ms,
)
from importdiag.analysis.tree.way import way_of
from importdiag.model.paths import basename
from importdiag.model.recording import ImportSpan


def labels(case: Case, pieces: list[Slice]) -> Iterator[Label]:
    by_file = grouped(pieces, lambda each: each.site_hook.name if each.site_hook else None)
    for path, slices in by_file.items():
        owners = (span for span in grouped(slices, lambda each: each.owner) if span.name != "site")
        modules = list(dict.fromkeys(_first_below_site(case, span) for span in owners))
        way = way_of(case.tree, slices)
        # Where no one module is to blame, the hook's own file is the place to look.
        in_module = total_ms(each for each in slices if each.owner is way.span)
        is_one_module = way.module != "site" and in_module > MAJORITY * total_ms(slices)
        title, advice = wording(path)
        label = Label(
            "site-hook",
            slices,
            way if is_one_module else None,
            subject=path,
            title=title,
            remedy=advice,
            evidence=[
                *([f"It imports {', '.join(modules[:4])}."] if modules else []),
                main_causes(slices),
            ],
        )
        label.file = None if is_one_module else path
        yield label


def wording(path: str) -> Wording:
    return Wording(
        f"{basename(path)} runs at every start of this interpreter",
        f"Remove {path} or the package that installed it, or make it import lazily.",
    )


def _first_below_site(case: Case, span: ImportSpan) -> str:
    return next(each.name for each in case.imports.chain(span) if each.name != "site")
