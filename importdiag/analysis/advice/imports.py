"""Advice on a slow import: the reader's own statement, or else a line in the dependency."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from importdiag.analysis.advice.deferring import (
    IF_SAFE,
    MOST_READ,
    NEEDED_AS,
    WAY_OUT_FROM,
    can_be_tried,
    on_first_use,
    own_to_put_off,
    put_off_by_others,
    statement_of,
    use_of,
)
from importdiag.analysis.advice.remedy import Remedy
from importdiag.analysis.case import Case
from importdiag.analysis.labels.label import Label
from importdiag.analysis.own_code import STATEMENT
from importdiag.analysis.timeline.slices import MAJORITY, to_ms
from importdiag.analysis.tree.nodes import LAZY_IMPORTERS, Node, importing_line
from importdiag.analysis.tree.way import Way
from importdiag.model.paths import is_installed
from importdiag.model.report import Mechanism
from importdiag.model.units import counted, duration

MOST_NAMED, MANY_BY_NAME = 2, 5
# An installed package that imports another in so many more files is built on it.
MANY_IMPORTERS = 10
# One import stands for a package's modules if it leads to this share of their time.
NEARLY_ALL = 0.75
# Of the modules that one file imports, so many are looked at.
MOST_PARTS = 200


def for_imports(case: Case, label: Label, line: Node | None) -> Remedy | None:
    way, imported = label.way, label.imported
    if way and label.kind == "native-constructor":
        return _for_a_library(case, way, line)
    if way is None or imported is None or label.remedy:
        return None
    if label.is_joined:
        return Remedy(f"No one of these imports is slow. Try putting off the unused. {IF_SAFE}")
    if by_name := _for_many_by_name(case, way):
        return by_name
    if label.mechanism == Mechanism.MANY_MODULES:
        return _for_many_modules(case, way, imported, label.total_ms or 0)
    if label.mechanism == Mechanism.PLUGIN:
        return _for_a_plugin(case, way, imported)
    own = _for_a_call(case, line) if label.mechanism else _for_a_statement(case, imported)
    deeper = put_off_by_others(case, way.beneath(line or imported))
    if own.cannot_wait and not deeper:
        hub = [imported, *_above_most(way, imported.code.package)][-1]
        return _unused_parts(case, hub, MAJORITY * (label.total_ms or 0)) or own
    if not deeper:
        return own
    if own.cannot_wait:
        return replace(deeper, text=f"{own.text} {deeper.text}")
    if label.mechanism:
        return deeper
    return replace(own, text=f"{own.text} {deeper.text}", named=deeper.line)


def _for_a_statement(case: Case, imported: Node) -> Remedy:
    line, name, package = statement_of(imported), imported.module, imported.code.package
    origin = None if imported.code.is_pythons else imported.origin

    def needed(text: str) -> Remedy:
        return Remedy(text, dependency=origin, cannot_wait=True)

    if not line.frame:
        return needed("Python itself imports it, to run the program.")
    if package in case.owners.frameworks.values():
        return needed(f"{package} runs the program, so it cannot be put off.")
    if line.place[0] == STATEMENT:
        return needed(f"The target itself asks for {name}.")
    if line.own_line and line.own_line.place in case.owners.frameworks and not line.code.is_own:
        text = "If the project's configuration asks for it, see whether every run has to."
        return Remedy(text, fix_in="project")
    if not line.is_in_body:
        text = f"It is imported on use already, in {line.function}()."
        return Remedy(f"{text} Skip that call, if this run can.", cannot_wait=not line.span)
    if case.sources.line(*line.place) is None:
        text = "Its source was not read. Whether the import can wait, whatif can tell."
        return Remedy(text, cannot_wait=True)
    if not (use := use_of(case, imported)):
        return Remedy("That line imports it as it runs, so it cannot wait.", cannot_wait=True)
    if use.kind not in NEEDED_AS and (caller := case.owners.later_callers.get(imported)):
        text = f"Putting it off gains nothing in this run, as {case.place(*caller.place)} calls it."
        return Remedy(text, cannot_wait=True)
    if use.kind not in NEEDED_AS:
        others = _other_importers(case, imported, line)
        more = f" and {len(others) - MOST_NAMED:,} more" if others[MOST_NAMED:] else ""
        also = f"It is also imported at {', '.join(others[:MOST_NAMED])}{more}"
        if len(others) >= MANY_IMPORTERS and is_installed(line.place[0]):
            return needed(f"{also}, so no one change puts it off.")
        quoting = " Annotations name it, so quote those." if use.kind == "annotation" else ""
        return Remedy(on_first_use(name) + quoting + f" {also}." * bool(others))
    if (
        use.kind == "star"
        and len(line.children) > 1
        and any(it.function in LAZY_IMPORTERS for it in line.children.values())
    ):
        return Remedy("import * asks a lazy package for all its names. Import only those in use.")
    reason = f"{case.place(use.file, use.line)} uses it at once, {NEEDED_AS[use.kind]}"
    if line.code.is_own and (later := own_to_put_off(case, line.path_from())):
        text = on_first_use(later.module, case.place(*statement_of(later).place))
        return Remedy(f"{reason}. {text}", statement_of(later), named=line)
    if use.kind == "statement":
        return Remedy(f"{reason}. It can wait only if that line does.", cannot_wait=True)
    return needed(f"{reason}, so the import cannot be put off.")


def _other_importers(case: Case, imported: Node, line: Node) -> list[str]:
    """The first importer pays for a shared module, so putting off that one may save nothing."""
    if imported.code.is_pythons:
        return []
    modules = (node for node in case.tree.imports.values() if node.code.owner == line.code.owner)
    uses = case.sources.importers_of(
        imported.code.package, (it.origin for it in modules if it.origin)
    )
    return [case.place(use.file, use.line) for use in uses if use.file != line.place[0]]


def _for_a_call(case: Case, line: Node | None) -> Remedy:
    if line and (facts := case.sources.line(*line.place)) and facts.is_definition:
        text = "They come with that definition, and can wait only if its module does."
        return Remedy(text, cannot_wait=True)
    if line and any(child.imported for child in line.children.values()):
        return Remedy(f"Try importing each of them when it is first needed. {IF_SAFE}")
    return Remedy("Make that call later, or look for an option that narrows what it loads.")


def _for_a_plugin(case: Case, way: Way, plugin: Node) -> Remedy:
    lead, beneath = "Disable or uninstall it if this run does not need it.", way.beneath(plugin)
    if deeper := put_off_by_others(case, beneath):
        return replace(deeper, text=f"{lead} {deeper.text}")
    lines = [node for node in beneath if node.frame and node.code.package == plugin.code.package]
    text = f"{lead} It could make its own imports on first use."
    return Remedy(text, lines[-1] if lines else None, dependency=plugin.origin)


def _for_many_by_name(case: Case, way: Way) -> Remedy | None:
    """A line with no import statement, which has many modules imported one after another."""
    # A server loads the application by name too, but what that imports is its own choice.
    last_own = max((it.depth for it in way.nodes if it.code.is_own and way.has_most(it)), default=0)
    inner = (it for it in way.nodes if it.depth >= last_own or it.code.is_own)
    lines = [it for it in inner if it.is_editable and not it.is_in_body and way.has_most(it)]
    imports = case.tree.imports.values() if lines else ()
    by_a_call = (node for node in imports if node.parent and not node.parent.is_in_body)
    made = Counter(statement_of(node).place for node in by_a_call)
    for line in (line for line in lines if made[line.place] >= MANY_BY_NAME):
        if (facts := case.sources.line(*line.place)) and not facts.uses:
            modules = counted(made[line.place], "module")
            text = (
                f"This line imports {modules} by name. Have it import only those that are needed."
            )
            if any(node.function in LAZY_IMPORTERS[:2] for node in way.beneath(line)[:1]):
                text = (
                    f"This line asks a lazy package for many of its names, which imports {modules}."
                    " Ask only for those that are needed, or read vars(module)."
                )
            return Remedy(text, line, named=next(iter(case.loops_around(line)), None))
    return None


def _for_a_library(case: Case, way: Way, line: Node | None) -> Remedy | None:
    """For one that is loaded by an import, and not by a call."""
    imported = case.tree.imports[way.span]
    if not (line and way.span and importing_line(imported) is line):
        return None
    text = "The library could do this work on first use, or be built with less in it."
    if line.code.is_own and not (own := _for_a_statement(case, imported)).cannot_wait:
        return Remedy(f"{own.text} {text}", own.line)
    return Remedy(text, dependency=imported.origin, cannot_wait=True)


def _above_most(way: Way, package: str) -> list[Node]:
    """The package's imports that lead to nearly all of the time, outermost first."""
    nodes = (node for node in way.nodes if node.code.package == package)
    return [node for node in nodes if way.import_shares.get(node.scope, 0) >= NEARLY_ALL]


def _for_many_modules(case: Case, way: Way, first: Node, whole_ms: float) -> Remedy:
    """One import that leads to most of them, or else those at the point where the way fans out."""
    package = first.code.package
    above_most = _above_most(way, package)
    inside = [node for node in above_most if statement_of(node).code.package == package]
    if own := own_to_put_off(case, inside[:MOST_READ]):
        line = statement_of(own)
        return Remedy(on_first_use(own.module, case.place(*line.place)), line)
    if others := put_off_by_others(case, inside):
        return others
    hub, text = [first, *above_most][-1], "None of its imports was found that could be put off."
    return _unused_parts(case, hub, WAY_OUT_FROM * whole_ms) or Remedy(
        text, dependency=hub.origin, cannot_wait=True
    )


def _unused_parts(case: Case, hub: Node, least_ms: float) -> Remedy | None:
    parts = (it for it in case.tree.imports.values() if it.parent and it.parent.span is hub.span)
    times = Counter({node: case.start_times.get(node, 0) for node in parts})
    unused = {it: to_ms(ns) for it, ns in times.most_common(MOST_PARTS) if can_be_tried(case, it)}
    if not (hub.origin and unused) or sum(unused.values()) < least_ms:
        return None
    named = ", ".join(f"{it.module} {duration(ms)}" for it, ms in list(unused.items())[:MOST_NAMED])
    line = statement_of(next(iter(unused)))
    file = case.place(*line.place).rpartition(":")[0]
    return Remedy(
        f"Largest: {named}. A module __getattr__ could import each on first use, unless it is "
        "there for its effects.",
        line,
        title=f"{file} imports {counted(len(unused), 'part')} that it does not use as it loads",
        ms=round(sum(unused.values()), 3),
    )
