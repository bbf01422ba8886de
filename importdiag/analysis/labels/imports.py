"""Imports that are slow for no one reason: a dependency, or the many modules of one package."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from importdiag.analysis.case import Case
from importdiag.analysis.labels.label import MOST_SUBJECTS, Label, main_causes
from importdiag.analysis.timeline.slices import (
    MAJORITY,
    Slice,
    aside_of,
    grouped,
    total_ms,
    with_times,
)
from importdiag.analysis.tree.call_names import call_name
from importdiag.analysis.tree.dependencies import Dependency, dependencies_of
from importdiag.analysis.tree.nodes import Node, Place, importing_line
from importdiag.analysis.tree.own_lines import package_brought_in
from importdiag.analysis.tree.way import way_of
from importdiag.model.paths import is_installed
from importdiag.model.report import Mechanism
from importdiag.model.stack import Stack
from importdiag.model.units import counted, duration

# Of what one call imports, a package is named from this share.
NAMED_FROM = 0.02
MOST_IN_TITLE, FEWEST_MODULES = 3, 10
# Any smaller dependency could not even be a part of a finding.
LEAST_SHARE = 0.002


def import_labels(
    case: Case, pieces: Sequence[Slice], explained: Mapping[Slice, Label]
) -> Iterator[Label]:
    """`explained` is the time that other findings have."""
    tree = case.tree
    part_of, first = dependencies_of(tree, case.owners, _targets(case), _loops(case))
    work = [piece for piece in pieces if piece.owner and not (aside_of(piece) or piece.site_hook)]
    left: list[Slice] = []
    keys = {span: (part_of[node],) for span, node in tree.imports.items()}
    for (dependency,), whole in grouped(work, lambda piece: keys[piece.owner]).items():
        rest = [piece for piece in whole if piece not in explained]
        if dependency is None or (not dependency.call and _is_explained(whole, explained)):
            left += rest
        elif total_ms(rest) >= LEAST_SHARE * case.whole_ms:
            yield _heavy_import(case, dependency, first[dependency], rest, whole)
    loading = (
        it for it in left if it.side == "python" and it.cause in ("code", "bytecode", "find")
    )
    by_package = grouped(loading, lambda piece: tree.imports[piece.owner].code.package)
    for package, its in by_package.items():
        if case.is_worth_showing(its) and tree.count_modules(its) >= FEWEST_MODULES:
            whole = [it for it in work if tree.imports[it.owner].code.package == package]
            yield _many_modules(case, package, its, whole)


def _targets(case: Case) -> set[str]:
    """What a statement, `python -m` or a console script names; not what a script imports."""
    targets = set(case.own.launched)
    for span, node in case.tree.imports.items():
        if span and case.imports.parents[span] is None:
            line = importing_line(node)
            file = line.place[0] if line else "<"
            # As a server loads the application that its command line names.
            is_application = node.code.is_own and is_installed(file)
            targets.update([node.code.package] * (is_application or file.startswith("<")))
    return targets


def _loops(case: Case) -> set[Place]:
    """The own lines that import several packages by name, as a loop over plugins does."""
    packages: dict[Place, set[str]] = defaultdict(set)
    for node in case.tree.imports.values():
        if node.parent and node.parent is node.own_line:
            packages[node.parent.place].add(node.code.package)
    facts = {place: case.sources.line(*place) for place, its in packages.items() if len(its) > 1}
    return {place for place, its in facts.items() if its and not its.uses}


def _is_explained(pieces: Sequence[Slice], explained: Mapping[Slice, Label]) -> bool:
    """By one other finding."""
    largest = next(iter(grouped(pieces, explained.get).values()), [])
    return total_ms(largest) > MAJORITY * total_ms(pieces)


def _heavy_import(
    case: Case, dependency: Dependency, first: Node, pieces: list[Slice], whole: list[Slice]
) -> Label:
    tree, whole_ms, span = case.tree, total_ms(whole), first.span
    way = replace(
        way_of(tree, whole, tree.exact.__getitem__),
        span=case.imports.parents[span] if span else None,
        stack=Stack(span.asked_by if span else ()),
        spread_over=None,
    )
    modules = tree.count_modules(whole)
    size = f"({counted(modules, 'module')})"
    label = Label(
        "heavy-import",
        pieces,
        way,
        f"{way.actor} imports {dependency.name} {size}",
        subject=dependency.name,
        count=modules,
        total_ms=round(whole_ms, 3),
        evidence=[f"In all it takes {duration(whole_ms)}: {main_causes(whole)}."],
        line=first.own_line if dependency.call else importing_line(first),
        imported=first,
    )
    if not modules:
        attempts = counted(len({piece.owner for piece in whole}), "time")
        label.title = f"{way.actor} looks in vain for {first.code.package}, {attempts}"
        label.subject = first.code.package
        label.remedy = "Python does not remember a failed import. Try once, and keep the answer."
    elif label.line and not label.line.code.is_own and case.owners.is_plugin(first.code.package):
        label.title = f"{label.line.code.package} loads {dependency.name} by name {size}"
        label.mechanism = Mechanism.PLUGIN
    elif dependency.call and label.line:
        nodes = {piece: tree.imports[piece.owner] for piece in whole}
        names = {it: package_brought_in(it.path_from(it.own_line)) for it in set(nodes.values())}
        by_package = grouped(whole, lambda piece: names[nodes[piece]])
        least_ms = NAMED_FROM * whole_ms
        packages = [name for name, its in by_package.items() if total_ms(its) >= least_ms]
        packages = packages or list(by_package)
        more = f" and {len(packages) - MOST_IN_TITLE} more" if packages[MOST_IN_TITLE:] else ""
        beneath = first.path_from(label.line)
        call = (
            "one line"
            if beneath[0] is first
            else call_name(case, label.line, beneath) or "one call"
        )
        label.title = f"{call} imports {', '.join(packages[:MOST_IN_TITLE])}{more} {size}"
        label.subject, label.subjects = packages[0], packages[:MOST_SUBJECTS]
        label.evidence = [*label.evidence, with_times(by_package, 8)]
        label.mechanism = Mechanism.CALL
    return label


def _many_modules(case: Case, package: str, pieces: list[Slice], whole: list[Slice]) -> Label:
    tree, count = case.tree, case.tree.count_modules(pieces)
    first = next(node for node in tree.imports.values() if node.code.package == package)
    way = way_of(tree, whole, tree.exact.__getitem__)
    by_part = grouped(pieces, lambda it: ".".join(tree.imports[it.owner].module.split(".")[:2]))
    return Label(
        "python-hotspot",
        pieces,
        replace(way, span=first.span, stack=Stack(), spread_over=count),
        f"{package} loads {count:,} of its own modules",
        subject=package,
        count=count,
        evidence=[with_times(by_part, 4), main_causes(pieces)],
        mechanism=Mechanism.MANY_MODULES,
        total_ms=round(total_ms(whole), 3),
        has_no_line=True,
        imported=first,
    )
