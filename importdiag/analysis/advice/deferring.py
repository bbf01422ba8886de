"""Which import on a way to put off, by what the source says of it.

The source can show that an import is needed at once. It cannot show that one can wait, as importing
may have effects: `whatif` observes those, so here an import is only ever named as the one to try.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile

from importdiag.analysis.advice.remedy import Remedy
from importdiag.analysis.case import Case
from importdiag.analysis.labels.label import Label
from importdiag.analysis.own_code import STATEMENT
from importdiag.analysis.timeline.slices import to_ms
from importdiag.analysis.tree.nodes import LAZY_IMPORTERS, Node, importing_line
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
MANY_BY_NAME = 5
# Of the modules that one file imports, or the names that one statement binds, so many are read.
MOST_PARTS, MOST_NAMES = 200, 30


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
    if one_by_one := _for_many_by_name(case, way):
        return one_by_one
    if label.mechanism == Mechanism.PLUGIN:
        return _for_a_plugin(case, way, label.imported)
    first = _for_a_call(case, line) if label.mechanism else _for_a_statement(case, label.imported)
    deeper = _put_off_by_others(case, _imports_on(way.beneath(line or label.imported)))
    if deeper is None:
        return first
    if first.cannot_wait or label.mechanism:
        # The reader cannot do without it, so the way goes on into the dependency.
        return replace(deeper, text=f"{first.text * first.cannot_wait} {deeper.text}".lstrip())
    return replace(first, text=f"{first.text} {deeper.text}", named=deeper.line)


def ways_out(case: Case, label: Label, line: Node | None, fix_in: FixIn | None) -> Iterator[Remedy]:
    """The imports that the work lies beneath, and that could be put off with it."""
    way, is_in_code = label.way, kind_named(label.kind).is_fixed_by == "code"
    is_large = label.ms >= WAY_OUT_FROM * case.whole_ms and not label.remedy
    if not (way and is_in_code and label.kind != "native-constructor"):
        return
    imports = [node for node in _imports_on(way.nodes) if not line or node.depth < line.depth]
    if is_large and (others := _put_off_by_others(case, imports)):
        yield others
    if (is_large or fix_in == "dependency") and (own := _own_to_put_off(case, imports)):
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
    if (
        is_private
        or package in case.owners.frameworks.values()
        or imported in case.owners.later_callers
    ):
        return False
    use = _use_of(case, imported)
    return use is not None and use.kind not in NEEDED_AS


def _own_to_put_off(case: Case, imports: Sequence[Node]) -> Node | None:
    """The innermost, which is the smallest change."""
    own = [node for node in reversed(imports) if _statement_of(node).code.is_own]
    return next((node for node in own[:MOST_READ] if _can_be_tried(case, node)), None)


def _put_off_by_others(case: Case, imports: Sequence[Node]) -> Remedy | None:
    """Of a dependency's imports, the first that leaves its package, or else the innermost. The
    outermost is named too, as it spares most."""
    theirs = [
        it for it in imports if _statement_of(it).is_editable and not _statement_of(it).code.is_own
    ]
    package = _statement_of(theirs[0]).code.package if theirs else None
    theirs = list(takewhile(lambda node: _statement_of(node).code.package == package, theirs))
    unused = [
        it for it in theirs[-MOST_READ:] if _can_be_tried(case, it) and not _is_asked_for(case, it)
    ]
    if not unused:
        return (
            _put_off_by_others(case, imports[imports.index(theirs[-1]) + 1 :]) if theirs else None
        )
    line, outer = _statement_of(unused[-1]), _statement_of(unused[0])
    too = f" So could {case.place(*outer.place)}." * (outer is not line)
    unused_text = f"{case.place(*line.place)} does not use {_name(unused[-1])} as it loads"
    return Remedy(f"{unused_text}, so it could import that on first use.{too}", line, outer)


def _is_asked_for(case: Case, imported: Node) -> bool:
    """True if a package passes on a name from it, and the package's importer mentions that name."""
    line = _statement_of(imported)
    package = case.tree.imports[line.span]
    user, facts = importing_line(package), case.sources.line(*line.place)
    if not (user and facts and line.place[0].endswith("__init__.py")):
        return False
    file = user.place[0]
    return any(case.sources.holds(name, [file], whose=file) for name in facts.names[:MOST_NAMES])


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
    if use.kind not in NEEDED_AS and (caller := case.owners.later_callers.get(imported)):
        text = f"Putting it off gains nothing in this run, as {case.place(*caller.place)} calls it."
        return Remedy(text, cannot_wait=True)
    if use.kind not in NEEDED_AS:
        return Remedy(" ".join([on_first_use(name), *_other_users(case, imported, line)]))
    reason = f"{case.place(use.file, use.line)} uses it at once, {NEEDED_AS[use.kind]}."
    importers = _imports_on(line.path_from()) if line.code.is_own else []
    if later := _own_to_put_off(case, importers):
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
    if line and any(child.imported for child in line.children.values()):
        return Remedy(f"Try importing each of them when it is first needed. {IF_SAFE}")
    return Remedy("Make that call later, or look for an option that narrows what it loads.")


def _for_a_plugin(case: Case, way: Way, plugin: Node) -> Remedy:
    lead = "Disable or uninstall it if this run does not need it."
    if deeper := _put_off_by_others(case, _imports_on(way.beneath(plugin))):
        return replace(deeper, text=f"{lead} {deeper.text}")
    lines = (
        it for it in way.beneath(plugin) if it.frame and it.code.package == plugin.code.package
    )
    line = next(reversed(list(lines)), None)
    origin = plugin.span.origin if plugin.span else None
    return Remedy(f"{lead} It could make its own imports on first use.", line, dependency=origin)


def _for_many_by_name(case: Case, way: Way) -> Remedy | None:
    """A line with no import statement, which has many modules imported one after another."""
    lines = [
        it for it in way.nodes if it.is_editable and it.function != "<module>" and way.has_most(it)
    ]
    made = (
        Counter(
            line.place
            for node in case.tree.imports.values()
            if node.parent and node.parent.function != "<module>" and (line := importing_line(node))
        )
        if lines
        else Counter()
    )
    for line in lines:
        facts = case.sources.line(*line.place) if made[line.place] >= MANY_BY_NAME else None
        if facts and not facts.uses:
            loops = (
                it for it in line.lines_in_module()[::-1][:MOST_READ] if _is_in_a_loop(case, it)
            )
            count = counted(made[line.place], "module")
            text = f"This line imports {count} by name. Have it import only those that are needed."
            if any(node.function in LAZY_IMPORTERS[:2] for node in way.beneath(line)[:1]):
                text = (
                    f"This line asks a lazy package for many of its names, which imports {count}. "
                    "Ask only for those that are needed, or read vars(module)."
                )
            return Remedy(text, line, named=next(loops, None))
    return None


def _is_in_a_loop(case: Case, line: Node) -> bool:
    facts = case.sources.line(*line.place) if line.is_editable else None
    return facts is not None and facts.is_in_loop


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
        if others := _put_off_by_others(case, inside):
            return others
    hub = on_the_way[-1] if on_the_way else label.imported

    parts = [it for it in tree.imports.values() if hub and it.parent and it.parent.span is hub.span]
    times = {it: to_ms(case.start_times.get(it, 0)) for it in parts}
    largest = sorted(times, key=lambda node: -times[node])[:MOST_PARTS]
    unused = {node: times[node] for node in largest if _can_be_tried(case, node)}
    origin = hub.span.origin if hub and hub.span else None
    if not (origin and sum(unused.values()) >= WAY_OUT_FROM * (label.total_ms or 0)):
        text = "No one of its imports was found that could be put off."
        return Remedy(text, dependency=origin, cannot_wait=True)
    named = ", ".join(f"{_name(it)} {duration(ms)}" for it, ms in list(unused.items())[:MOST_NAMED])
    file = case.place(origin, 0).rpartition(":")[0]
    return Remedy(
        f"Largest: {named}. A module __getattr__ could import each on first use.",
        _statement_of(next(iter(unused))),
        title=f"{file} imports {counted(len(unused), 'part')} that it does not use as it loads",
        ms=round(sum(unused.values()), 3),
    )
