"""Which import on a way to put off, by what the source says of it.

The source can show that an import is needed at once. It cannot show that one can wait, as importing
may have effects: `whatif` observes those, so here an import is only ever named as the one to try.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

from importdiag.analysis.advice.remedy import Remedy
from importdiag.analysis.case import Case
from importdiag.analysis.labels.label import Label
from importdiag.analysis.own_code import STATEMENT
from importdiag.analysis.timeline.slices import to_ms
from importdiag.analysis.tree.nodes import LAZY_IMPORTERS, Node, importing_line
from importdiag.analysis.tree.owners import innermost_line
from importdiag.analysis.tree.way import Way
from importdiag.model.kinds import kind_named
from importdiag.model.report import FixIn, Mechanism
from importdiag.model.source_facts import Use
from importdiag.model.units import counted, duration

NEEDED_AS = {
    "base-class": "as a base class",
    "decorator": "as a decorator",
    "statement": "while it loads",
    "star": "with *",
}
IF_SAFE = "whatif checks that it has no side effects."
# Each import that is looked at means parsing a file.
MOST_READ, MOST_NAMED = 6, 2
# A way out is looked for only for work with this share of the run. One import stands for a
# package's modules if it leads to that share of them.
WAY_OUT_FROM, NEARLY_ALL = 0.1, 0.75
MANY_WOKEN = 5
# Of the modules that one file imports, so many are looked at, each with this share of the time.
MOST_PARTS, LEAST_PART = 30, 0.02


def on_first_use(module: str, place: str | None = None) -> str:
    return f"Try importing {module}{f' ({place})' if place else ''} on first use. {IF_SAFE}"


def for_imports(case: Case, label: Label, line: Node | None) -> Remedy | None:
    way = label.way
    if way is None or (label.imported and label.remedy):
        return None
    if label.mechanism == Mechanism.MANY_MODULES:
        return _for_many_modules(case, label, way)
    if label.imported is None:
        return _for_a_library(case, label, way, line)
    if label.evidence and label.total_ms is None:
        return Remedy(
            f"No one of these imports is slow. Try putting off the unused ones. {IF_SAFE}"
        )
    if waking := _waking_line(case, way):
        text = "It asks a lazy package for many of its names, and each one imports a module."
        return Remedy(f"{text} Ask only for those that are needed, or read vars(module).", waking)
    if label.mechanism == Mechanism.PLUGIN:
        return _for_a_plugin(case, way, label.imported)
    first = _for_a_call(case, line) if label.mechanism else _for_a_statement(case, label.imported)
    if not (first.cannot_wait or label.mechanism):
        return first
    # The reader cannot do without it, so the way goes on into the dependency.
    if deeper := _to_put_off(case, _imports_on(way.beneath(line or label.imported)), is_own=False):
        return _put_off_by_others(case, deeper, lead=first.text * first.cannot_wait)
    return first


def ways_out(case: Case, label: Label, line: Node | None, fix_in: FixIn | None) -> Iterator[Remedy]:
    """The imports that the work lies beneath, and that could be put off with it."""
    way, is_in_code = label.way, kind_named(label.kind).is_fixed_by == "code"
    is_large = label.ms >= WAY_OUT_FROM * case.whole_ms and not label.remedy
    if not (way and is_in_code and label.kind != "native-constructor"):
        return
    imports = [node for node in _imports_on(way.nodes) if not line or node.depth < line.depth]
    if is_large and (other := _to_put_off(case, imports, is_own=False)):
        yield _put_off_by_others(case, other, lead="Also,")
    if (is_large or fix_in == "dependency") and (own := _to_put_off(case, imports, is_own=True)):
        place = case.place(*_statement_of(own).place)
        yield Remedy(f"You can try putting off the import at {place}.", _statement_of(own))


def _imports_on(nodes: Sequence[Node]) -> list[Node]:
    return [node for node in nodes if node.imported]


def _name(imported: Node) -> str:
    return imported.span.name if imported.span else ""


def _statement_of(imported: Node) -> Node:
    return importing_line(imported) or imported


def _use_of(case: Case, imported: Node) -> Use | None:
    """None unless a statement in a module's body makes the import."""
    line = _statement_of(imported)
    is_in_a_body = line.function == "<module>" and line.place[0] != STATEMENT
    facts = case.sources.line(*line.place) if is_in_a_body else None
    return facts.use_of(_name(imported)) if facts else None


def _can_be_tried(case: Case, imported: Node) -> bool:
    line, package = _statement_of(imported), imported.code.package
    # A private part is not for the package's users, so the package needs it for itself.
    is_private = "._" in _name(imported) and line.code.package == package
    if is_private or package in case.owners.frameworks.values() or _later_caller(case, imported):
        return False
    use = _use_of(case, imported)
    return use is not None and use.kind not in NEEDED_AS


def _later_caller(case: Case, imported: Node) -> Node | None:
    """A line outside an import that was seen to call the imported module, or what that loaded."""
    package = imported.code.package

    def home_of(line: Node) -> Node:
        return case.tree.imports[case.imports.by_origin.get(line.place[0])]

    for callee in case.owners.calls_into.get(package, ()):
        is_of_it = imported in home_of(callee).outwards()
        if is_of_it and imported not in callee.outwards() and callee.parent:
            caller = innermost_line(callee.parent)
            if caller and imported not in home_of(caller).outwards():
                return caller
    return None


def _to_put_off(case: Case, imports: Sequence[Node], is_own: bool) -> Node | None:
    """Of the reader's own the innermost, which is the smallest change. Of a dependency's, one of
    another package, or else the outermost, which spares most."""
    theirs = [node for node in imports if _statement_of(node).code.is_own == is_own]
    crossing = [it for it in theirs if _statement_of(it).code.package != it.code.package]
    ordered = theirs[::-1] if is_own else list(dict.fromkeys([*crossing, *theirs]))
    return next((node for node in ordered[:MOST_READ] if _can_be_tried(case, node)), None)


def _put_off_by_others(case: Case, imported: Node, lead: str) -> Remedy:
    line = _statement_of(imported)
    unused = f"{case.place(*line.place)} imports {_name(imported)} and does not use it as it loads"
    return Remedy(f"{lead} {unused}, so it could import that on first use.".lstrip(), line)


def _for_a_statement(case: Case, imported: Node) -> Remedy:
    line, name, package = _statement_of(imported), _name(imported), imported.code.package
    origin = imported.span.origin if imported.span and not imported.code.is_pythons else None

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
    if line.function != "<module>":
        text = (
            f"It is imported on use already, in {line.function}(). Skip that call, if this run can."
        )
        return Remedy(text, cannot_wait=not line.span)
    if case.sources.line(*line.place) is None:
        text = "Its source was not read. Whether the import can wait, whatif can tell."
        return Remedy(text, cannot_wait=True)
    if not (use := _use_of(case, imported)):
        return Remedy("That line imports it as it runs, so it cannot wait.", cannot_wait=True)
    if use.kind not in NEEDED_AS and (caller := _later_caller(case, imported)):
        text = f"This run would gain nothing by putting it off, as {case.place(*caller.place)} calls it."
        return Remedy(f"{text} A run that does not could import it on first use.", cannot_wait=True)
    if use.kind not in NEEDED_AS:
        return Remedy(" ".join([on_first_use(name), *_other_users(case, imported, line)]))
    reason = f"{case.place(use.file, use.line)} uses it at once, {NEEDED_AS[use.kind]}."
    importers = _imports_on(line.path_from()) if line.code.is_own else []
    if later := _to_put_off(case, importers, is_own=True):
        statement = _statement_of(later)
        text = on_first_use(_name(later), case.place(*statement.place))
        return Remedy(f"{reason} {text}", statement, named=line)
    if use.kind == "statement":
        return Remedy(f"{reason} It can wait only if that line does.", cannot_wait=True)
    return needed(f"{reason[:-1]}, so the import cannot be put off.")


def _other_users(case: Case, imported: Node, line: Node) -> Iterator[str]:
    """The first importer pays for a shared module, so putting off that one may save nothing."""
    package = imported.code.package
    alike = (it for it in case.tree.imports.values() if it.code.owner == line.code.owner)
    files = [node.span.origin for node in alike if node.span and node.span.origin]
    others = [it for it in case.sources.importers_of(package, files) if it.file != line.place[0]]
    if others and not imported.code.is_pythons:
        places = [case.place(use.file, use.line) for use in others[:MOST_NAMED]]
        more = f" and {len(others) - MOST_NAMED:,} more" if others[MOST_NAMED:] else ""
        yield f"It is also imported at {', '.join(places)}{more}."


def _for_a_call(case: Case, line: Node | None) -> Remedy:
    if line and (facts := case.sources.line(*line.place)) and facts.is_definition:
        text = "They come with that definition, and can wait only if its module does."
        return Remedy(text, cannot_wait=True)
    return Remedy("Make that call later, or look for an option that narrows what it loads.")


def _for_a_plugin(case: Case, way: Way, plugin: Node) -> Remedy:
    lead = "Disable or uninstall it if this run does not need it."
    if deeper := _to_put_off(case, _imports_on(way.beneath(plugin)), is_own=False):
        return _put_off_by_others(case, deeper, lead)
    lines = (
        it for it in way.beneath(plugin) if it.frame and it.code.package == plugin.code.package
    )
    line = next(reversed(list(lines)), None)
    origin = plugin.span.origin if plugin.span else None
    return Remedy(f"{lead} It could make its own imports on first use.", line, dependency=origin)


def _waking_line(case: Case, way: Way) -> Node | None:
    """A line that makes one lazy package import many modules."""
    lazy = next((node for node in way.nodes if node.function in LAZY_IMPORTERS[:2]), None)
    line = importing_line(lazy) if lazy else None
    if not (lazy and line and way.has_most(line)):
        return None
    woken = (it for it in case.tree.imports.values() if it.parent and it.span is not lazy.span)
    count = sum(
        node.parent.span is lazy.span and lazy in node.outwards() for node in woken if node.parent
    )
    facts = case.sources.line(*line.place)
    return line if count >= MANY_WOKEN and not (facts and facts.uses) else None


def _for_a_library(case: Case, label: Label, way: Way, line: Node | None) -> Remedy | None:
    """For one that is loaded by an import, and not by a call."""
    imported = case.tree.imports[way.span]
    if not (line and way.span and importing_line(imported) is line):
        return None
    text = "The library could do this work on first use, or be built with less in it."
    if line.code.is_own and not (own := _for_a_statement(case, imported)).cannot_wait:
        return Remedy(f"{own.text} {text}", own.line)
    return Remedy(text, dependency=way.span.origin, cannot_wait=True)


def _for_many_modules(case: Case, label: Label, way: Way) -> Remedy:
    """One import that leads to most of them, or else those at the point where the way fans out."""
    tree, package = case.tree, label.subject
    on_the_way = [it for it in _imports_on(way.nodes) if it.code.package == package]
    on_the_way = [it for it in on_the_way if way.import_shares.get(it.scope, 1) >= NEARLY_ALL]
    inside = [node for node in on_the_way if _statement_of(node).code.package == package]
    if part := next((node for node in inside[:MOST_READ] if _can_be_tried(case, node)), None):
        line = _statement_of(part)
        if line.code.is_own:
            return Remedy(on_first_use(_name(part), case.place(*line.place)), line)
        return _put_off_by_others(case, part, lead="")
    hub = on_the_way[-1] if on_the_way else label.imported

    parts = [it for it in tree.imports.values() if hub and it.parent and it.parent.span is hub.span]
    times = {it: to_ms(it.span.end - it.span.start) for it in parts if it.span and it.imported}
    large = (
        it for it in sorted(times, key=lambda it: -times[it]) if times[it] >= LEAST_PART * label.ms
    )
    unused = {it: times[it] for it in islice(large, MOST_PARTS) if _can_be_tried(case, it)}
    origin = hub.span.origin if hub and hub.span else None
    if not (unused and origin):
        text = "It uses its parts as it loads them, so no one import can be put off."
        return Remedy(text, dependency=origin, cannot_wait=True)
    named = ", ".join(f"{_name(it)} {duration(ms)}" for it, ms in list(unused.items())[:MOST_NAMED])
    file = case.place(origin, 0).rpartition(":")[0]
    return Remedy(
        f"{file} does not use {counted(len(unused), 'large part')} as it loads ({named}). A module "
        "__getattr__ could import each on first use.",
        _statement_of(next(iter(unused))),
        ms=round(sum(unused.values()), 3),
    )
