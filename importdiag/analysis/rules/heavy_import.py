"""A dependency that is slow for no one reason, and the line that first pulls it in."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate

from importdiag.analysis.blame import Site, claim, import_step, main_causes
from importdiag.analysis.case import Case, Claim, Wording, grouped, heaviest
from importdiag.analysis.ledger.timeline import MAJORITY, Slice, total_ms
from importdiag.analysis.module_names import standard_module
from importdiag.analysis.pooling import worth_describing
from importdiag.model.imports import package_of
from importdiag.model.paths import is_console_script, is_installed
from importdiag.model.recording import ImportSpan
from importdiag.model.stack import Stack
from importdiag.model.units import counted, duration

NOTABLY_MORE = 1.25


def find(case: Case) -> Iterator[Claim]:
    entry_of = _dependency_entries(case)
    namespaces = {span.name for span in case.imports.spans if span.origin == "namespace"}
    names = {entry: _dependency_name(entry, namespaces) for entry in entry_of.values() if entry}

    def dependency(each: Slice) -> str | None:
        entry = entry_of.get(each.owner) if each.owner and each.cause != "scheduler" else None
        return names[entry] if entry else None

    everything = grouped(case.timeline, dependency)
    unexplained = {
        package: slices
        for package, slices in grouped(case.unclaimed, dependency).items()
        if total_ms(slices) >= MAJORITY * total_ms(everything[package])
    }
    first_entries = {name: entry for entry, name in reversed(names.items())}
    for package, slices in worth_describing(case, "heavy-import", unexplained).items():
        whole, first = total_ms(everything[package]), first_entries[package]
        split = main_causes(everything[package])
        evidence = [f"With what other findings cover, it takes {duration(whole)}: {split}."]
        costliest = heaviest(slices, lambda each: each.owner and entry_of[each.owner])
        if costliest and costliest.asked_by and costliest.asked_by != first.asked_by:
            line = costliest.asked_by[0]
            evidence.append(
                f"Its costliest part is {costliest.name}, from {line.file}:{line.line}."
            )
        site = Site(case.imports.parents[first], Stack(first.asked_by))
        attempts = {each.owner for each in everything[package] if each.owner}
        modules = sum(bool(span.origin) or not span.error for span in attempts)
        # Putting the import off would save the part that other findings have too.
        in_all_ms = whole if whole > NOTABLY_MORE * total_ms(slices) else None
        title, advice = wording(site.actor, package, modules, in_all_ms)
        if not modules:
            title = f"{site.actor} looks in vain for {package}, {counted(len(attempts), 'time')}"
            advice = "Python does not remember a failed import. Try once, and keep the answer."
        result = claim(
            case,
            "heavy-import",
            slices,
            site,
            subject=package,
            count=modules,
            title=title,
            advice=advice,
            evidence=evidence,
        )
        result.finding.import_chain.append(import_step(first))
        yield result


def wording(actor: str, package: str, modules: int, in_all_ms: float | None = None) -> Wording:
    in_all = "" if in_all_ms is None else f", {duration(in_all_ms)} in all"
    return Wording(
        f"{actor} imports {package} ({counted(modules, 'module')}{in_all})",
        f"If not every run needs {package}, import it inside the functions that use it.",
    )


def _dependency_name(entry: ImportSpan, namespaces: set[str]) -> str:
    """A namespace such as google, or a package of the standard library, holds unrelated things."""
    if standard_module(entry.origin or ""):
        return entry.name
    packages = accumulate(entry.name.split("."), "{}.{}".format)
    return next((package for package in packages if package not in namespaces), entry.name)


def _dependency_entries(case: Case) -> dict[ImportSpan, ImportSpan | None]:
    """For each import, the one by which control left the target's own packages, if it has."""
    begun = case.process.main_start or 0
    spans = [span for span in case.imports.spans if span.start >= begun]
    own = {package_of(span.name) for span in spans if _is_the_target(case, span)}
    entries: dict[ImportSpan, ImportSpan | None] = {}
    for span in spans:
        parent = case.imports.parents[span]
        inherited = entries.get(parent) if parent else None
        entries[span] = inherited or (None if package_of(span.name) in own else span)
    return entries


def _is_the_target(case: Case, span: ImportSpan) -> bool:
    """What a statement, `python -m` or a console script names; not what a script imports."""
    if case.imports.parents[span] is not None:
        return False
    file = span.asked_by[0].file if span.asked_by else "<string>"
    is_launcher = is_console_script(file) or standard_module(file) == "runpy"
    # As a server loads the application that its command line names.
    is_own = span.origin and not (is_installed(span.origin) or standard_module(span.origin))
    is_application = bool(is_own) and is_installed(file)
    return is_application or file == "<string>" or is_launcher
