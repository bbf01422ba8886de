"""Recognises walks of a folder tree, from the hooks' listings, from samples and from strace."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import field, replace

from importdiag.analysis.timeline.import_tree import ImportTree
from importdiag.analysis.timeline.slices import FILE_CALLS, Slice
from importdiag.model.dataclass import dataclass
from importdiag.model.json_forms.codec import fields_of
from importdiag.model.paths import common_folder, dirname, is_absolute, is_within
from importdiag.model.recording import (
    MILLISECOND,
    ImportSpan,
    Listing,
    ProcessRecording,
    TraceSummary,
)
from importdiag.model.stack import NO_STACK, Stack
from importdiag.model.system_call import MAY_LIST_A_FOLDER

FEWEST_FOLDERS, FEWEST_ENTRIES = 20, 500
FEWEST_FOLDERS_WHEN_ENTRIES_UNKNOWN = 50
FEWEST_SAMPLED_FOLDERS = 4
FEWEST_NEIGHBOURS = 3
# A folder may belong to any of a line's last few walks, as they can be nested.
INTERLEAVED_WALKS = 8
# What happens in a longer pause between two listings is other work, unless it is on files.
LONGEST_PAUSE = 100 * MILLISECOND
CAUSES_IN_A_WALK = ("code", "constructor", "filesystem", "gc", "scheduler", "unattributed")


@dataclass(eq=False)
class Walk:
    root: str
    folders: int = 0
    entries: int = 0
    module: str | None = None
    library: str | None = None
    # The counts are from a trace that was cut short.
    is_partial: bool = False
    # Known only from the folders that it was found to have open.
    is_sighted: bool = False
    # A file that was looked for just before, and not found.
    missing: str | None = None
    owner: ImportSpan | None = None
    stack: Stack = NO_STACK
    slices: list[Slice] = field(default_factory=list)
    listings: list[Listing] = field(default_factory=list)
    # If all the rest stays under this folder, the first one listed was only its neighbour.
    _branch: str | None = None
    # Whether the folder that it listed after its root was a child of that. None until it has one.
    descends: bool | None = None
    # How many of its folders, in a log, were its root again or may be the import system's.
    searches: int = 0
    # The walks that would have begun at each of its first folders. One of them may be the real
    # walk, and the few folders around it listed for other reasons.
    parts: list[Walk] = field(default_factory=list)

    @property
    def is_large(self) -> bool:
        if not self.entries:
            return self.folders >= FEWEST_FOLDERS_WHEN_ENTRIES_UNKNOWN
        return self.folders >= FEWEST_FOLDERS and self.entries >= FEWEST_ENTRIES

    def takes_in(self, folder: str) -> bool:
        """A folder belongs if it is under the root, or beside it: the root then moves up."""
        if self._branch and not is_within(folder, self._branch):
            self._branch = None
        if self._branch and self.folders >= FEWEST_FOLDERS:
            self.root, self._branch = self._branch, None
        if is_within(folder, self.root):
            return True
        parent = dirname(self.root)
        is_beside = dirname(folder) == parent and self.folders < FEWEST_FOLDERS
        if parent != dirname(parent) and (is_beside or folder == parent):
            self.root = parent
            self._branch = folder if is_beside and self.folders == 1 else None
            return True
        return False

    def holders_of(self, listed: Walk, folders: int = 1) -> list[Walk]:
        """Itself and those of its parts that a listing adds to. `listed` is the empty walk that
        would begin with that listing, which may be a batch of `folders`."""
        folder = listed.root
        self.parts = [part for part in self.parts if self.folders - part.folders < FEWEST_FOLDERS]
        for part in self.parts:
            if part.descends is None and (folder != part.root or folders > 1):
                part.descends = part.root in (folder, dirname(folder))
        if self.folders < FEWEST_FOLDERS and len(self.parts) < FEWEST_FOLDERS:
            self.parts.append(listed)
        return [self, *(part for part in self.parts if is_within(folder, part.root))]

    def without_strays(self) -> Walk:
        return next((part for part in self.parts if part.descends and part.is_large), self)

    def owner_for(self, piece: Slice) -> ImportSpan | None:
        """In a thread that was waited for, a walk is beneath the import that waited."""
        return piece.waiter.owner if piece.waiter and not self.owner else self.owner


def walk_that_goes_on(candidates: list[Walk], listed: Walk) -> Walk:
    """The latest that takes in the listed folder. If none does, a new one joins `candidates`."""
    for walk in reversed(candidates[-INTERLEAVED_WALKS:]):
        if walk.takes_in(listed.root):
            return walk
    candidates.append(replace(listed, parts=[], listings=[]))
    return candidates[-1]


def find_walks(
    process: ProcessRecording,
    imports: ImportTree,
    timeline: list[Slice],
    trace: TraceSummary | None,
) -> list[Walk]:
    walks = list(_listed_walks(process, imports, timeline))
    taken = {piece for walk in walks for piece in walk.slices}
    rest = [piece for piece in timeline if piece not in taken]
    known, is_partial = {walk.root for walk in walks}, bool(trace and not trace.syscalls.complete)
    unknown = (walk for walk in (trace.walks if trace else ()) if walk.root not in known)
    traced = [Walk(**fields_of(walk), is_partial=is_partial) for walk in unknown]
    return [*walks, *_raw_walks(rest, traced, process.has_hooks)]


def book_walks(walks: Sequence[Walk]) -> None:
    """Each walk's own code counts as `filesystem`."""
    for walk in walks:
        for piece in walk.slices:
            if piece.cause in ("code", "constructor", "filesystem", "wait"):
                piece.cause = "filesystem"
                piece.side = "native" if walk.stack.is_native or walk.library else "python"


def _listed_walks(
    process: ProcessRecording, imports: ImportTree, timeline: list[Slice]
) -> Iterator[Walk]:
    by_line: dict[object, list[Walk]] = defaultdict(list)
    for listing in process.listings:
        owner = imports.running_at(listing.thread, listing.start)
        candidates = by_line[listing.thread, owner, listing.stack.body, listing.stack.is_native]
        listed = Walk(listing.root, missing=listing.missing, owner=owner, stack=listing.stack)
        for holder in walk_that_goes_on(candidates, listed).holders_of(listed, listing.folders):
            is_root_again = holder.listings and (listing.root, listing.folders) == (holder.root, 1)
            holder.folders += 0 if is_root_again else listing.folders
            holder.entries += listing.entries
            holder.listings.append(listing)

    taken: set[Slice] = set()
    for walk in (walk for walks in by_line.values() for walk in _joined(walks)):
        walk.slices = [piece for piece in _slices_during(walk, timeline) if piece not in taken]
        taken.update(walk.slices)
        yield walk


def _joined(walks: list[Walk]) -> list[Walk]:
    """One line's large walks. Those of neighbouring folders are one walk of their parent."""
    by_parent: dict[str, list[Walk]] = defaultdict(list)
    for walk in map(Walk.without_strays, walks):
        if walk.is_large:
            by_parent[dirname(walk.root)].append(walk)
    joined = []
    for parent, parts in by_parent.items():
        roots = {part.root for part in parts}
        if len(roots) < FEWEST_NEIGHBOURS or parent == dirname(parent):
            joined += parts
            continue
        listings = [listing for part in parts for listing in part.listings]
        listings.sort(key=lambda listing: listing.start)
        whole = replace(parts[0], root=parent, listings=listings)
        whole.folders = sum(part.folders for part in parts)
        whole.entries = sum(part.entries for part in parts)
        joined.append(whole)
    return joined


def _slices_during(walk: Walk, timeline: list[Slice]) -> Iterator[Slice]:
    def middle(piece: Slice) -> int:
        return (piece.start + piece.end) // 2

    position = bisect_left(timeline, walk.listings[0].start, key=middle)
    previous_end = walk.listings[0].start
    for listing in walk.listings:
        is_long_pause = listing.start - previous_end > LONGEST_PAUSE
        while position < len(timeline) and middle(timeline[position]) <= listing.end:
            piece, position = timeline[position], position + 1
            if is_long_pause and piece.end <= listing.start and piece.cause != "filesystem":
                continue
            if piece.thread == listing.thread and may_be_part_of_walk(piece, walk.owner_for(piece)):
                yield piece
        previous_end = listing.end


def may_be_part_of_walk(piece: Slice, owner: ImportSpan | None) -> bool:
    return piece.owner is owner and piece.cause in CAUSES_IN_A_WALK


def system_call_of(piece: Slice) -> str | None:
    if piece.blocked:
        return piece.blocked.call
    return piece.sample.system_call if piece.sample else None


def _raw_walks(timeline: list[Slice], traced: Sequence[Walk], has_samples: bool) -> Iterator[Walk]:
    """Code that makes its own system calls passes the hooks by, but not the sampler or strace."""
    by_caller: dict[tuple[ImportSpan | None, str], list[Slice]] = defaultdict(list)
    for piece in timeline:
        call = system_call_of(piece)
        if (call in FILE_CALLS or call == "?") and piece.stack.foreign:
            by_caller[piece.stack_owner, piece.stack.foreign[0].library].append(piece)
        elif not has_samples and piece.cause in ("code", "constructor"):
            by_caller[piece.owner, ""].append(piece)

    for (owner, library), seen in by_caller.items():
        module = owner.name if owner else "__main__"
        in_module = (walk for walk in traced if walk.module == module)
        matches = (walk for walk in in_module if not library or walk.library in (library, None))
        walk = max(matches, key=lambda match: match.entries, default=None)
        listed = {piece.subject for piece in seen if system_call_of(piece) in MAY_LIST_A_FOLDER}
        folders = [folder for folder in listed if folder and is_absolute(folder)]
        if len(folders) >= FEWEST_SAMPLED_FOLDERS:
            root = common_folder(folders)
            if walk is None or not is_within(root, walk.root):
                walk = Walk(root)  # A burst sees only a part of the tree, so its counts are no use.
        if walk is None:
            continue
        during = (piece for piece in timeline if seen[0].start <= piece.start < seen[-1].end)
        slices = [piece for piece in during if may_be_part_of_walk(piece, owner)]
        walker = library or walk.library
        yield replace(walk, module=module, library=walker, owner=owner, slices=slices)
