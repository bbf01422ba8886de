"""The tree of imports and calls. A stack ends at a module's body, and is hung from its import."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import field
from typing import NamedTuple

from importdiag.analysis.timeline.slices import Slice
from importdiag.model.dataclass import dataclass
from importdiag.model.recording import ImportSpan
from importdiag.model.stack import Frame

# Before Python 3.12 these have frames of their own.
COMPREHENSIONS = ("<listcomp>", "<dictcomp>", "<setcomp>")
# An import statement or a name can run through these on its way to an import.
LAZY_IMPORTERS = ("__getattr__", "__getattribute__", "__import__")
# A function that is on one stack more often may be recursive.
MOST_VISITS = 3

Place = tuple[str, int]


class Code(NamedTuple):
    """Whose a file or a module is."""

    package: str
    is_own: bool = False
    # The standard library, or a launcher. The fix is never there.
    is_pythons: bool = False

    @property
    def owner(self) -> str:
        """All own code has one owner."""
        return "" if self.is_own else self.package


@dataclass(slots=True, eq=False)
class Node:
    """A line or an import, as reached by one chain of callers and importers."""

    parent: Node | None
    code: Code
    # None for an import, and for the root.
    frame: Frame | None = None
    # This import, or the one that this line runs in.
    span: ImportSpan | None = None
    depth: int = 0
    # The innermost line of own code, here or further out.
    own_line: Node | None = None
    children: dict[object, Node] = field(default_factory=dict)

    @property
    def imported(self) -> ImportSpan | None:
        return None if self.frame else self.span

    @property
    def place(self) -> Place:
        return (self.frame.file, self.frame.line) if self.frame else ("", 0)

    @property
    def function(self) -> str:
        return self.frame.function if self.frame else ""

    @property
    def is_in_body(self) -> bool:
        return self.frame is not None and self.frame.is_body

    @property
    def module(self) -> str:
        """The one that is being imported here."""
        return self.span.name if self.span else ""

    @property
    def origin(self) -> str | None:
        return self.span.origin if self.span else None

    @property
    def scope(self) -> object:
        """What all the lines of one function share, or all the imports of one module."""
        if self.frame:
            return self.frame.file, self.frame.function
        return self.span and self.span.name

    @property
    def is_editable(self) -> bool:
        """A line that a project or a dependency can change."""
        return self.frame is not None and not self.code.is_pythons

    @property
    def is_recursive(self) -> bool:
        """A wrapper or a dispatcher comes again too, but each time from another function."""
        scopes = [node.scope for node in self.outwards()]
        visits = [at for at, scope in enumerate(scopes) if scope == self.scope]
        return len(visits) > MOST_VISITS and {*scopes[: visits[1]]} <= {*scopes[visits[1] :]}

    def outwards(self) -> Iterator[Node]:
        node: Node | None = self
        while node:
            yield node
            node = node.parent

    def path_from(self, top: Node | None = None) -> list[Node]:
        """Outermost first, and without `top`. By default that is the root."""
        path, node = [], self
        while node is not top and node.parent:
            path.append(node)
            node = node.parent
        return path[::-1]

    def lines_in_module(self) -> list[Node]:
        """From the innermost import down to here."""
        return self.path_from(next((node for node in self.outwards() if not node.frame), None))


class Tree:
    def __init__(self, code_of_file: Callable[[str], Code]) -> None:
        self._code_of_file = code_of_file
        self.root = Node(None, Code("", is_own=True))
        self.imports: dict[ImportSpan | None, Node] = {None: self.root}
        self.lines: list[Node] = []
        # Where each slice is known to lie, and where its sample was taken if that is elsewhere: a
        # module that is too quick to be sampled borrows another's.
        self.exact: dict[Slice, Node] = {}
        self.borrowed: dict[Slice, Node] = {}
        # For an import that stands in for several modules, or for none.
        self.module_counts: dict[ImportSpan | None, int] = {}
        self.namespaces: set[str] = set()
        # The frames are kept, so that no others can be given their id.
        self._known: dict[tuple[ImportSpan | None, int], tuple[Node, tuple[Frame, ...]]] = {}

    def add_import(self, span: ImportSpan, parent: ImportSpan | None, code: Code) -> None:
        line = self.node_at(parent, span.asked_by)
        node = Node(line, code, None, span, line.depth + 1, line.own_line)
        line.children[span] = self.imports[span] = node
        if span.error and not span.origin:
            self.module_counts[span] = 0
        if span.origin == "namespace":
            self.namespaces.add(span.name)

    def sampled(self, piece: Slice) -> Node:
        return self.borrowed.get(piece) or self.exact[piece]

    def count_modules(self, pieces: Iterable[Slice]) -> int:
        spans = {piece.owner for piece in pieces}
        return sum(self.module_counts.get(span, 1) for span in spans if span)

    def node_at(self, span: ImportSpan | None, frames: tuple[Frame, ...]) -> Node:
        """For a stack that was taken during that import."""
        # Many slices share one sample's frames, and hashing those is slow.
        if known := self._known.get((span, id(frames))):
            return known[0]
        node = self.imports[span]
        for frame in _without_helpers(_new_frames(node, frames), is_outermost=span is None):
            node = node.children.get(frame) or self._add_line(node, frame)
        self._known[span, id(frames)] = node, frames
        return node

    def _add_line(self, parent: Node, frame: Frame) -> Node:
        code = self._code_of_file(frame.file)
        node = parent.children[frame] = Node(parent, code, frame, parent.span, parent.depth + 1)
        node.own_line = node if code.is_own else parent.own_line
        self.lines.append(node)
        return node


def _new_frames(node: Node, frames: tuple[Frame, ...]) -> list[Frame]:
    """Outermost first. A finder, a hook or an extension has no body, so its stack begins with an
    importer's lines, which are in the tree already."""
    path = list(reversed(frames))
    if not (path and node.span) or path[0].file == node.span.origin:
        return path
    importers = (span.asked_by[::-1] for above in node.outwards() if (span := above.imported))
    known = next((asked_by for asked_by in importers if asked_by[:1] == (path[0],)), ())
    shared = 0
    while shared < min(len(known), len(path)) and known[shared] == path[shared]:
        shared += 1
    return path[shared:]


def _without_helpers(path: list[Frame], is_outermost: bool) -> list[Frame]:
    """A comprehension is a part of its function, and generated code belongs to whoever made it.
    The code of -c looks like generated code, but nothing else comes before it."""
    kept: list[Frame] = []
    for frame in path:
        is_generated = frame.file.startswith("<") and not frame.file.startswith("<frozen")
        is_outermost = is_outermost and is_generated
        if is_generated and not is_outermost:
            continue
        caller = kept[-1] if kept and kept[-1].file == frame.file else None
        is_inline = (
            caller and frame.function in ("<genexpr>", "<lambda>") and frame.line == caller.line
        )
        if caller and (is_inline or frame.function in COMPREHENSIONS):
            kept[-1] = Frame(frame.file, frame.line, caller.function)
        else:
            kept.append(frame)
    return kept


def subtree_sizes(own: Mapping[Node, int]) -> dict[Node, int]:
    """Adds each node's figure to all those above it. Parents come before their children."""
    sizes: dict[Node, int] = {}
    for leaf in own:
        new, node = [], leaf
        while node not in sizes:
            new.append(node)
            if node.parent is None:
                break
            node = node.parent
        for node in reversed(new):
            sizes[node] = own.get(node, 0)
    for node in reversed(sizes):
        if node.parent:
            sizes[node.parent] += sizes[node]
    return sizes


def time_by_node(pieces: Iterable[Slice], node_of: Callable[[Slice], Node]) -> dict[Node, int]:
    times: dict[Node, int] = {}
    for piece in pieces:
        node = node_of(piece)
        times[node] = times.get(node, 0) + piece.length
    return times


def import_made_by(beneath: Iterable[Node]) -> Node | None:
    """Of a path down from a line: the import that the line itself makes, if it makes one."""
    for position, node in enumerate(beneath):
        if node.imported:
            return node
        if not position and node.function not in LAZY_IMPORTERS:
            break
    return None


def importing_line(imported: Node) -> Node | None:
    """The line that asked for an import, which a lazy package's `__getattr__` only carries out."""
    lines = [line for line in imported.outwards() if line.is_editable]
    lazy = [at for at, line in enumerate(lines[:2]) if line.function in LAZY_IMPORTERS]
    return next(iter(lines[lazy[-1] + 1 :] if lazy else lines), None)
