"""Cuts the tree into the few branches that the screen shows.

Rows are chosen by rank, as a threshold would let them come and go from run to run. Imports are
timed exactly. Calls are only sampled, so one is a row only if it has many samples.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import field
from functools import partial
from typing import NamedTuple

from importdiag.analysis.timeline.slices import MAJORITY, Slice
from importdiag.analysis.tree.nodes import Node, Tree, importing_line, subtree_sizes, time_by_node
from importdiag.model.dataclass import dataclass
from importdiag.model.imports import names_down_to
from importdiag.model.recording import MILLISECOND

# So many rows are shown whatever their size, and up to so many if each has the share for it.
USUAL_ROWS, MOST_ROWS = 5, 8
# Shares of the start.
LEAST_ROW, EXTRA_ROW, LIFTED_FROM = 0.02, 0.055, 0.04
SHORTEST_ROW = MILLISECOND
# Time near the half falls on either side of it from run to run. A count of modules does not, so
# a branch with this share of the time is opened if it has that share of the modules.
OPENED_FROM, OPENED_FROM_MODULES, FEWEST_MODULES = 0.25, 0.35, 20
# The least time of a call that is a row. A line of the reader's is worth more noise.
MANY_SAMPLES, MANY_IN_A_PROJECT = 40 * MILLISECOND, 10 * MILLISECOND
# Each search for other packages goes through the whole branch.
MOST_SEARCHES = 8


@dataclass(eq=False)
class Branch:
    """Imports of one module or package, or calls of one function, with all that is beneath them."""

    tops: list[Node]
    # The opened branch that it is a part of.
    parent: Branch | None = None
    # Set if it is all of a package's imports from one other package.
    package: str | None = None
    # True if it is a line, a function or a module without what it imports, or calls at length.
    is_itself: bool = False
    # True if it is what is left of one owner's code.
    is_rest: bool = False
    size: int = 0
    pieces: list[Slice] = field(default_factory=list)

    @property
    def owner(self) -> str:
        return _owner_at(self.tops[0])


def _owner_at(node: Node) -> str:
    """The standard library's functions work for their caller."""
    return next(it for it in node.outwards() if it.is_editable or not it.frame).code.owner


class Cut(NamedTuple):
    rows: list[Branch]
    # The innermost branch that held over half, with all the slices beneath it.
    opened: Branch | None


def cut(tree: Tree, pieces: Sequence[Slice], whole: int, room: int, is_project: bool) -> Cut:
    """`whole` is the time of the start, of which others have taken all but `pieces`, and all the
    rows but `room`. In a project, each call out of own code can be a row."""
    return _Cutter(tree, pieces, whole, is_project).cut(room)


def dependency_name(tree: Tree, node: Node) -> str:
    """A namespace such as google, or a package of the standard library, holds unrelated things."""
    name = node.module
    if node.code.is_pythons:
        return name
    packages = names_down_to(name)
    return next((package for package in packages if package not in tree.namespaces), name)


class _Cutter:
    def __init__(self, tree: Tree, pieces: Sequence[Slice], whole: int, is_project: bool) -> None:
        self._tree, self._pieces, self._whole, self._is_project = tree, pieces, whole, is_project
        self._own = time_by_node(pieces, tree.exact.__getitem__)
        self._sizes = subtree_sizes(self._own)
        counts = (node for span, node in tree.imports.items() if span and node in self._sizes)
        self._modules = subtree_sizes({it: tree.module_counts.get(it.span, 1) for it in counts})
        self._all_modules = self._modules.get(tree.root, 0)
        # The branch that each top begins. A later part of a branch takes over its lines.
        self._branch_at: dict[Node, Branch] = {}
        self._searches = 0
        # The calls by which a launcher, such as a server, comes to the project's code.
        self._launching: set[Node] = set()

    def cut(self, room: int) -> Cut:
        if not self._sizes:
            return Cut([], None)
        closed: list[Branch] = []
        opened: list[Branch] = []
        pending = [self._branch([self._tree.root], None)]
        while pending:
            branch = pending.pop()
            if opened and not self._should_open(branch):
                closed.append(branch)
                continue
            opened.append(branch)
            pending += [*self._other_packages(branch), *self._parts(branch)]
        rows = self._ranked(self._merged(closed), room)
        innermost = [it for it in opened[1:] if it.size > MAJORITY * self._whole]
        trunk = next((it for it in reversed(innermost) if not it.tops[0].code.is_pythons), None)
        rests = self._share_out(rows, trunk)
        return Cut([*rows, *rests], trunk)

    def _branch(self, tops: list[Node], parent: Branch | None) -> Branch:
        tops.sort(key=lambda node: -self._sizes[node])
        branch = Branch(tops, parent, size=sum(map(self._sizes.__getitem__, tops)))
        self._branch_at.update(dict.fromkeys(tops, branch))
        return branch

    def _should_open(self, branch: Branch) -> bool:
        top, share = branch.tops[0], branch.size / max(1, self._whole)
        modules = sum(self._modules.get(top, 0) for top in branch.tops)
        has_many = modules >= max(FEWEST_MODULES, OPENED_FROM_MODULES * self._all_modules)
        # A row with the name of the target itself would say nothing.
        is_the_target = top.imported and top.code.is_own and importing_line(top) is None
        is_large = share > MAJORITY or (has_many and share > OPENED_FROM)
        if top in self._launching and not branch.is_itself:
            return True  # Its name would stand for all that is left of the program.
        if branch.is_itself or not (is_large or is_the_target):
            return False
        if top.frame and top.is_recursive:
            return False  # Recursion has no end to open up to.
        if top.code.is_pythons and (top.frame or share <= MAJORITY):
            return False  # How the standard library goes about it is rarely the point.
        parts = sorted(self._part_sizes(branch), reverse=True)[: MOST_ROWS - 1] or [0]
        # A package of many small modules is one row, unless a few of them bring it under half.
        is_halved = (
            parts[0] >= LEAST_ROW * self._whole
            and sum(parts) >= branch.size - MAJORITY * self._whole
        )
        return parts[0] >= EXTRA_ROW * self._whole or is_halved

    def _part_sizes(self, branch: Branch) -> Iterable[int]:
        if len({top.scope for top in branch.tops}) > 1:
            return map(self._sizes.__getitem__, branch.tops)
        children = (child for top in branch.tops for child in self._children(top))
        lines = {*branch.tops, *(child for child in children if child.is_in_body)}
        parts: Counter[object] = Counter()
        for node in lines:
            parts[node.place] += self._own.get(node, 0) if node.is_in_body else 0
            for child in self._children(node):
                parts[child.scope] += 0 if child in lines else self._sizes[child]
        return parts.values()

    def _is_passage(self, node: Node) -> bool:
        """The standard library may only be the way to the real work, as runpy is."""
        if not (node.frame and node.code.is_pythons):
            return False
        beneath = self._first_beneath([node], lambda it: it.is_editable or not it.frame)
        return sum(map(self._sizes.__getitem__, beneath)) > MAJORITY * self._sizes[node]

    def _children(self, node: Node) -> Iterator[Node]:
        children = node.children.values()
        return (it for it in children if self._sizes.get(it) and it not in self._branch_at)

    def _first_beneath(self, tops: Iterable[Node], wanted: Callable[[Node], bool]) -> list[Node]:
        found, pending = list[Node](), list(tops)
        while pending:
            for child in self._children(pending.pop()):
                (found if wanted(child) else pending).append(child)
        return found

    def _parts(self, branch: Branch) -> list[Branch]:
        """What its lines import and call, a body's slow lines, and what is left of itself."""
        by_module = defaultdict[object, list[Node]](list)
        for top in branch.tops:
            by_module[top.scope].append(top)
        if len(by_module) > 1:
            return [self._branch(tops, branch) for tops in by_module.values()]
        itself = Branch(branch.tops, branch, is_itself=True)
        parts, callees = [itself], defaultdict[object, list[Node]](list)
        pending = list(branch.tops)
        while pending:
            node = pending.pop()
            own, is_in_body = self._own.get(node, 0), node.is_in_body
            for child in self._children(node):
                is_its_body = not node.frame and child.is_in_body
                is_passed = is_its_body or self._is_passage(child)
                (pending if is_passed else callees[child.scope]).append(child)
            if is_in_body and node.is_editable and self._has_many_samples(own, branch):
                parts.append(Branch([node], branch, is_itself=True, size=own))
                self._branch_at[node] = parts[-1]
            else:
                self._branch_at[node] = itself
                itself.size += own
        for tops in callees.values():
            part = self._branch(tops, branch)
            if self._has_many_samples(part.size, branch) or any(map(self._modules.get, tops)):
                parts.append(part)
            else:
                self._branch_at.update(dict.fromkeys(tops, itself))
                itself.size += part.size
        return parts

    def _has_many_samples(self, size: int, caller: Branch) -> bool:
        least = MANY_IN_A_PROJECT if self._is_project and not caller.owner else MANY_SAMPLES
        return size >= max(least, LEAST_ROW * self._whole)

    def _other_packages(self, branch: Branch) -> list[Branch]:
        """Lifts out what this branch's owner asks of others, however deep in its code."""
        owner = branch.owner
        if (branch.parent and branch.parent.owner == owner) or self._searches == MOST_SEARCHES:
            return []
        self._searches += 1
        crossings = self._project_crossings if self._is_project and not owner else self._imports_by
        alone = crossings(branch.tops, owner)
        groups: dict[object, list[Node]] = defaultdict(list)
        for node in alone:
            is_dependency = not (node.frame or node.code.is_own)
            groups[dependency_name(self._tree, node) if is_dependency else node.scope].append(node)
        large = {
            key: tops
            for key, tops in groups.items()
            if (size := sum(map(alone.__getitem__, tops))) >= LIFTED_FROM * self._whole
            if self._has_many_samples(size, branch) or not tops[0].frame
        }
        lifted = [top for tops in large.values() for top in tops]
        for top in sorted(lifted, key=lambda node: -node.depth):
            for above in top.path_from()[:-1]:
                if top.own_line and above.frame and not above.own_line:
                    self._launching.add(above)
                self._sizes[above] -= self._sizes[top]
                self._modules[above] = self._modules.get(above, 0) - self._modules.get(top, 0)
        branches = [self._branch(tops, branch) for tops in large.values()]
        for key, lifted_branch in zip(large, branches, strict=True):
            lifted_branch.package = key if isinstance(key, str) else None
        return branches

    def _imports_by(self, tops: list[Node], owner: str) -> dict[Node, int]:
        nodes = self._first_beneath(tops, lambda it: not it.frame and it.code.owner != owner)
        asked = (node for node in nodes if node.parent and _owner_at(node.parent) == owner)
        return {node: self._sizes[node] for node in asked}

    def _project_crossings(self, tops: list[Node], owner: str) -> dict[Node, int]:
        """Each call or import that leaves own code or comes back, less the next such beneath it."""
        alone: dict[Node, int] = {}
        pending = list(tops)
        while pending:
            top = pending.pop()
            for node in self._first_beneath([top], partial(self._crosses, top.code.is_own)):
                alone[node] = self._sizes[node]
                pending.append(node)
                if top in alone:
                    alone[top] -= self._sizes[node]
        return alone

    def _crosses(self, from_own: bool, node: Node) -> bool:
        return node.code.is_own != from_own and not self._is_passage(node)

    def _merged(self, closed: list[Branch]) -> list[Branch]:
        """A package is one row, though several owners import parts of it."""
        merged: dict[object, Branch] = {}
        for branch in sorted(closed, key=lambda branch: -branch.size):
            first = merged.setdefault(branch.package or branch, branch)
            if first is not branch:
                first.tops, first.size = [*first.tops, *branch.tops], first.size + branch.size
                self._branch_at.update(dict.fromkeys(branch.tops, first))
        return list(merged.values())

    def _ranked(self, closed: list[Branch], room: int) -> list[Branch]:
        rows, left = list[Branch](), sum(piece.length for piece in self._pieces)
        for branch in sorted(closed, key=lambda branch: -branch.size)[: max(1, room)]:
            is_usual = len(rows) < room - (MOST_ROWS - USUAL_ROWS)
            least = (LEAST_ROW if is_usual else EXTRA_ROW) * self._whole
            # What is left over must be opened too, if it has parts that are worth the room.
            if left > (MAJORITY - EXTRA_ROW) * self._whole:
                least = LEAST_ROW * self._whole
            if branch.size and branch.size >= max(least, SHORTEST_ROW * bool(rows)):
                rows.append(branch)
                left -= branch.size
        return rows

    def _share_out(self, rows: list[Branch], trunk: Branch | None) -> list[Branch]:
        """Gives each slice to its row, or to the rest of whoever's code it lies in."""
        rests: dict[str, Branch] = {}
        row_of: dict[Branch, Branch] = {row: row for row in rows}
        beneath_trunk = set(trunk.tops if trunk else ())
        branch_of: dict[Node | None, Branch] = {}
        for node in self._sizes:
            branch = branch_of[node] = self._branch_at.get(node) or branch_of[node.parent]
            if node.parent in beneath_trunk:
                beneath_trunk.add(node)
            if branch not in row_of:
                host = branch.parent or branch
                rest = Branch(host.tops, host.parent, is_rest=True)
                row_of[branch] = rests.setdefault(host.owner, rest)
        for piece in self._pieces:
            node = self._tree.exact[piece]
            row = row_of[branch_of[node]]
            row.pieces.append(piece)
            row.size += piece.length if row.is_rest else 0
            if trunk and node in beneath_trunk:
                trunk.pieces.append(piece)
        return _without_crumbs(list(rests.values()), self._whole)


def _without_crumbs(rests: list[Branch], whole: int) -> list[Branch]:
    """The small ones join the outermost, and that joins the largest if it is still next to none."""
    outermost, *inner = rests or [Branch([])]
    kept = [rest for rest in inner if rest.size >= LIFTED_FROM * whole]
    for rest in (rest for rest in inner if rest not in kept):
        outermost.pieces += rest.pieces
        outermost.size += rest.size
    if kept and outermost.size < LEAST_ROW * whole:
        max(kept, key=lambda rest: rest.size).pieces += outermost.pieces
        return kept
    return [rest for rest in (outermost, *kept) if rest.pieces]
