"""Recognises a walk in a process that is seen from outside, by the folders that it had open."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from importdiag.analysis.timeline.import_tree import ImportTree
from importdiag.analysis.timeline.slices import Slice
from importdiag.analysis.timeline.walks import (
    FEWEST_SAMPLED_FOLDERS,
    LONGEST_PAUSE,
    Walk,
    may_be_part_of_walk,
)
from importdiag.model.paths import dirname, folders_above, is_within
from importdiag.model.recording import Listing, ProcessRecording
from importdiag.model.stack import Stack

# A descriptor can change between two readings of /proc, so a few sightings may be of other files.
SHARE_UNDER_THE_ROOT = 0.9


def sighted_walks(
    process: ProcessRecording, imports: ImportTree, timeline: Sequence[Slice]
) -> Iterator[Walk]:
    by_line: dict[object, list[Listing]] = defaultdict(list)
    for sighting in process.listings:
        by_line[sighting.thread, sighting.stack.body].append(sighting)
    taken: set[Slice] = set()
    for sightings in sorted(by_line.values(), key=len, reverse=True):
        root = _root_of(sightings)
        sightings = [seen for seen in sightings if is_within(seen.root, root)]
        # The first look finds every folder that is open, which shows no movement.
        moved_to = {seen.root for seen in sightings if seen.start > sightings[0].start}
        owners = {imports.running_at(seen.thread, seen.start) for seen in sightings}
        # One line's imports list the folders of many packages, each beneath another import.
        if len(moved_to) < FEWEST_SAMPLED_FOLDERS or len(owners) > 2:
            continue
        ((caller, _),) = Counter(seen.stack.foreign[:1] for seen in sightings).most_common(1)
        usual = next(seen for seen in sightings if seen.stack.foreign[:1] == caller)
        owner = imports.running_at(usual.thread, usual.start)
        walk = Walk(root, len({seen.root for seen in sightings}), owner=owner, stack=usual.stack)
        walk.is_sighted, walk.listings = True, sightings
        walk.slices = [piece for piece in _slices_of(walk, timeline) if piece not in taken]
        taken.update(walk.slices)
        yield walk


def _root_of(sightings: Sequence[Listing]) -> str:
    """The deepest folder that holds nearly all. A walk may keep the ones above that open too."""
    folders = {seen.root for seen in sightings}
    below = Counter(above for folder in folders for above in folders_above(folder))
    enough = (path for path, count in below.items() if count >= SHARE_UNDER_THE_ROOT * len(folders))
    root = max(enough, key=len, default="/")
    while dirname(root) != root and dirname(root) in folders:
        root = dirname(root)
    return root


def _slices_of(walk: Walk, timeline: Sequence[Slice]) -> Iterator[Slice]:
    """The time near a sighting, and that in the function which was usually seen listing."""
    times, thread = [seen.start for seen in walk.listings], walk.listings[0].thread
    ((walker, _),) = Counter(_function_of(seen.stack) for seen in walk.listings).most_common(1)
    for piece in (piece for piece in timeline if piece.thread == thread):
        # Another thread's frames stand on top of the line that waits for it.
        is_on_its_line = walk.stack.body in piece.stack.python or not piece.stack.python
        owner = walk.owner_for(piece)
        is_pause = piece.blocked and piece.blocked.kind == "sleep" and piece.stack.is_native
        is_work = may_be_part_of_walk(piece, owner) or (is_pause and piece.owner is owner)
        at = bisect_left(times, piece.end - LONGEST_PAUSE)
        is_near = at < len(times) and times[at] <= piece.end + LONGEST_PAUSE
        if is_on_its_line and is_work and (is_near or _function_of(piece.stack) == walker):
            yield piece


def _function_of(stack: Stack) -> object:
    """The native function that Python called, or else the innermost Python one."""
    return stack.foreign[-1:] or tuple((frame.file, frame.function) for frame in stack.python[:1])
