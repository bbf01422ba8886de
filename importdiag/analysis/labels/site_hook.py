"""A .pth file, sitecustomize or usercustomize that runs at every start of the interpreter."""

from __future__ import annotations

from collections.abc import Iterator

from importdiag.analysis.blame import claim, main_causes, site_of
from importdiag.analysis.case import Case, Claim, Wording, grouped
from importdiag.analysis.timeline.slices import MAJORITY, total_ms
from importdiag.model.paths import basename
from importdiag.model.recording import ImportSpan


def find(case: Case) -> Iterator[Claim]:
    by_file = grouped(case.unclaimed, lambda each: each.site_hook.name if each.site_hook else None)
    for path, slices in by_file.items():
        slices = [each for each in slices if each.cause != "observer"]
        owners = (span for span in grouped(slices, lambda each: each.owner) if span.name != "site")
        modules = list(dict.fromkeys(_first_below_site(case, span) for span in owners))
        site = site_of(slices)
        # Where no one module is to blame, the hook's own file is the place to look.
        in_module = total_ms(each for each in slices if each.owner is site.owner)
        is_one_module = site.module != "site" and in_module > MAJORITY * total_ms(slices)
        title, advice = wording(path)
        result = claim(
            case,
            "site-hook",
            slices,
            site if is_one_module else None,
            subject=path,
            title=title,
            advice=advice,
            evidence=[
                *([f"It imports {', '.join(modules[:4])}."] if modules else []),
                main_causes(slices),
            ],
        )
        result.finding.file = result.finding.file or path
        yield result


def wording(path: str) -> Wording:
    return Wording(
        f"{basename(path)} runs at every start of this interpreter",
        f"Remove {path} or the package that installed it, or make it import lazily.",
    )


def _first_below_site(case: Case, span: ImportSpan) -> str:
    return next(each.name for each in case.imports.chain(span) if each.name != "site")
