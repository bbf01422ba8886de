"""Which import on a way to put off, by what the source says of it.

The source can show that an import is needed at once. It cannot show that one can wait, as importing
may have effects: `whatif` observes those, so here an import is only ever named as the one to try.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from importdiag.analysis.advice.remedy import Remedy
from importdiag.analysis.case import Case
from importdiag.analysis.labels.label import Label
from importdiag.analysis.own_code import STATEMENT
from importdiag.analysis.tree.nodes import Node, importing_line
from importdiag.model.kinds import kind_named
from importdiag.model.report import FixIn
from importdiag.model.source_facts import Use

NEEDED_AS = {
    "base-class": "as a base class",
    "decorator": "as a decorator",
    "statement": "while it loads",
    "star": "with *",
}
IF_SAFE = "whatif checks that it has no side effects."
# From where some advice says to put off an import, which no run has shown to be safe.
UNJUDGED = re.compile(
    r"(?:Try (?:importing|putting off)|You can try putting|\S+ needs \S+ only ).*"
)
# Each import that is looked at means parsing a file, and each name means searching one.
MOST_READ, MOST_NAMES = 6, 30
# A way out is looked for only for work with this share of the run.
WAY_OUT_FROM = 0.1


def on_first_use(module: str, place: str | None = None) -> str:
    return f"Try importing {module}{f' ({place})' if place else ''} on first use. {IF_SAFE}"


def statement_of(imported: Node) -> Node:
    return importing_line(imported) or imported


def use_of(case: Case, imported: Node) -> Use | None:
    """None unless a statement in a module's body makes the import."""
    line = statement_of(imported)
    is_in_a_body = line.is_in_body and line.place[0] != STATEMENT
    facts = case.sources.line(*line.place) if is_in_a_body else None
    return facts.use_of(imported.module) if facts else None


def can_be_tried(case: Case, imported: Node) -> bool:
    package = imported.code.package
    # A private part is not for the package's users, so the package needs it for itself.
    is_private = "._" in imported.module and statement_of(imported).code.package == package
    is_called = package in case.owners.frameworks.values() or imported in case.owners.later_callers
    use = None if is_private or is_called else use_of(case, imported)
    # Quoting annotations is worth it for another package, and not for a part of the same one.
    if use and use.kind == "annotation" and statement_of(imported).code.package == package:
        return False
    return use is not None and use.kind not in NEEDED_AS


def own_to_put_off(case: Case, path: Sequence[Node]) -> Node | None:
    """Of the imports on a path that own code makes, the innermost: it is the smallest change."""
    own = [node for node in reversed(path) if node.imported and statement_of(node).code.is_own]
    return next((node for node in own[:MOST_READ] if can_be_tried(case, node)), None)


def put_off_by_others(case: Case, path: Sequence[Node]) -> Remedy | None:
    """The innermost import that the first dependency on a path could put off. Its outermost is
    named too, as that spares most."""
    lines = {node: statement_of(node) for node in path if node.imported}
    theirs = [node for node, line in lines.items() if line.is_editable and not line.code.is_own]
    for _, imports in groupby(theirs, lambda node: lines[node].code.package):
        tried = (node for node in list(imports)[-MOST_READ:] if can_be_tried(case, node))
        if unused := [node for node in tried if not _is_asked_for(case, node)]:
            line, outer = lines[unused[-1]], lines[unused[0]]
            use = use_of(case, unused[-1])
            how = "only in annotations" if use and use.kind == "annotation" else "only later"
            text = (
                f"{case.place(*line.place)} needs {unused[-1].module} {how}, and could import it "
                "on first use unless it is there for its effects."
            )
            too = f" So could {case.place(*outer.place)}." if outer is not line else ""
            return Remedy(text + too, line, outer)
    return None


def _is_asked_for(case: Case, imported: Node) -> bool:
    """True if a package passes on a name from it, and the package's importer mentions that name."""
    line = statement_of(imported)
    user, facts = importing_line(case.tree.imports[line.span]), case.sources.line(*line.place)
    if not (user and facts and line.place[0].endswith("__init__.py")):
        return False
    file = user.place[0]
    return any(case.sources.holds(name, [file], whose=file) for name in facts.names[:MOST_NAMES])


def ways_out(case: Case, label: Label, line: Node | None, fix_in: FixIn | None) -> Iterator[Remedy]:
    """The imports that some work lies beneath, and that could be put off with it."""
    is_in_code = kind_named(label.kind).is_fixed_by == "code"
    if not (label.way and is_in_code) or label.imported or label.kind == "native-constructor":
        return
    is_large = label.ms >= WAY_OUT_FROM * case.whole_ms and not label.remedy
    above = [node for node in label.way.nodes if not line or node.depth < line.depth]
    if is_large and (others := put_off_by_others(case, above)):
        yield others
    if (is_large or fix_in == "dependency") and (own := own_to_put_off(case, above)):
        place = case.place(*statement_of(own).place)
        yield Remedy(f"You can try putting off the import at {place}.", statement_of(own))
