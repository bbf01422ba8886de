"""The way to some work: the lines that most of its time passes through, down to where it fans out.

Work that many modules ask of one helper fans out and meets again, so a way can have a gap.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import field
from itertools import takewhile

from importdiag.analysis.timeline.slices import MAJORITY, Slice, grouped, total_ms
from importdiag.analysis.tree.nodes import Node, Place, Tree, subtree_sizes, time_by_node
from importdiag.model.dataclass import dataclass
from importdiag.model.paths import basename
from importdiag.model.recording import ImportSpan
from importdiag.model.stack import NO_STACK, Address, Stack

FEWEST_OF_A_SPREAD = 4


@dataclass
class Way:
    # The node that stands for the work.
    end: Node
    # Those above it whose function or module has most of the time, outermost first.
    nodes: list[Node]
    # The import that the work is in, and the stack within that.
    span: ImportSpan | None = None
    stack: Stack = NO_STACK
    # How many modules share the time, if no one has most of it. `span` is then the costliest.
    spread_over: int | None = None
    # Known without any slices, for the way to a call.
    thread: int | None = None
    # The share of the time that passes through each line, and by how many chains of callers.
    shares: Mapping[Place, float] = field(default_factory=dict)
    callers: Mapping[Place, int] = field(default_factory=dict)
    # The share that is beneath each module on it.
    import_shares: Mapping[object, float] = field(default_factory=dict)

    @property
    def module(self) -> str:
        return self.span.name if self.span else "__main__"

    @property
    def native_caller(self) -> Address | None:
        return next(iter(self.stack.foreign), None)

    @property
    def actor(self) -> str:
        """Who a title says did it."""
        if self.native_caller:
            return basename(self.native_caller.library)
        if self.spread_over:
            return f"each of {self.spread_over:,} modules"
        return self.module if self.span else "the program"

    def has_most(self, line: Node) -> bool:
        return self.shares.get(line.place, 1) > MAJORITY

    def beneath(self, node: Node) -> list[Node]:
        return [step for step in self.nodes if step.depth > node.depth]


def way_at(
    tree: Tree, span: ImportSpan | None, stack: Stack = NO_STACK, thread: int | None = None
) -> Way:
    """The way to one moment, such as that of a call."""
    end = tree.node_at(span, stack.python)
    return Way(end, end.path_from(), span, stack, thread=thread)


def way_of(
    tree: Tree, pieces: Sequence[Slice], node_of: Callable[[Slice], Node] | None = None
) -> Way:
    """By default it goes by the samples, wherever they were taken."""
    if node_of is None:
        pieces = [piece for piece in pieces if piece.stack is not NO_STACK] or pieces
        node_of = tree.sampled
    if not (own := time_by_node(pieces, node_of)):
        return way_at(tree, None)
    sizes = subtree_sizes(own)
    whole, first_visits = max(1, sizes[tree.root]), _first_visits(tree.root, sizes)
    by_scope: Counter[object] = Counter()
    by_line: Counter[Place] = Counter()
    for node in first_visits:
        by_scope[node.scope] += sizes[node]
        by_line[node.place] += sizes[node]
    heavy = {node for node in first_visits if by_scope[node.scope] > MAJORITY * whole}

    # The end is reached by the costliest lines of those functions, and is in the costliest module.
    score = {tree.root: 0}
    for node in sizes:
        gain = (by_line[node.place] if node.frame else sizes[node]) if node in heavy else 0
        score[node] = score[node.parent or node] + gain
    by_module: Counter[ImportSpan | None] = Counter()
    for node, time in own.items():
        by_module[node.span] += time
    end = max(own, key=lambda node: (score[node], by_module[node.span], by_line[node.place]))

    nodes = [node for node in end.path_from() if node in heavy]
    sampled = [piece for piece in pieces if piece.stack is not NO_STACK]
    at_end = (piece for piece in sampled if node_of(piece) is end)
    usual = max(at_end, key=lambda piece: piece.length, default=None)
    stack = usual.stack if usual else NO_STACK
    body = stack.body
    python = tuple(
        frame
        for frame in stack.python
        if frame is body or by_scope[frame.file, frame.function] > MAJORITY * whole
        or frame.function.startswith("<")
    )  # fmt: skip
    on_line = [piece for piece in sampled if piece.stack.body == body]
    return Way(
        end,
        nodes,
        end.span,
        Stack(python, _native_path(on_line)),
        spread_of(by_module.values()),
        shares={place: time / whole for place, time in by_line.items()},
        import_shares={it.scope: by_scope[it.scope] / whole for it in nodes if it.imported},
        callers=Counter(node.place for node in first_visits),
    )


def _first_visits(root: Node, within: Collection[Node]) -> list[Node]:
    """Leaves out a function's recursive calls, whose time its first call has already."""
    children: dict[Node | None, list[Node]] = {}
    for node in within:
        children.setdefault(node.parent, []).append(node)
    first: list[Node] = []
    active: set[object] = set()
    pending = [(node, False) for node in children.get(root, ())]
    while pending:
        node, is_left = pending.pop()
        if is_left:
            active.remove(node.scope)
            continue
        if (scope := node.scope) not in active:
            first.append(node)
            active.add(scope)
            pending.append((node, True))
        pending += [(child, False) for child in children.get(node, ())]
    return first


def spread_of(times: Collection[float]) -> int | None:
    is_spread = len(times) >= FEWEST_OF_A_SPREAD and max(times) <= MAJORITY * sum(times)
    return len(times) if is_spread else None


def _native_path(pieces: Sequence[Slice]) -> tuple[Address, ...]:
    """The native calls that most of the time shares, innermost first."""
    most, path = MAJORITY * total_ms(pieces), list[Address]()
    calls = {piece: _native_calls(piece.stack) for piece in pieces if piece.stack.is_native}
    pieces = list(calls)
    while True:
        by_callee = grouped(pieces, lambda piece: next(iter(calls[piece][len(path) :]), None))
        address, pieces = next(iter(by_callee.items()), (None, []))
        if address is None or total_ms(pieces) <= most:
            return tuple(reversed(path))
        path.append(address)


def _native_calls(stack: Stack) -> list[Address]:
    """Outermost first. Those outside the first library are the loader's, or a trampoline."""
    calls = [address for address in reversed(stack.native) if address.role != "interpreter"]
    return calls[len(list(takewhile(lambda address: address.role == "runtime", calls))) :]
