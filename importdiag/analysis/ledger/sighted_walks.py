"""Recognises a walk in a process that is seen from outside, by the folders that it had open."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from importdiag.analysis.ledger.import_tree import ImportTree
from importdiag.analysis.ledger.timeline import Slice
from importdiag.analysis.ledger.walks import FEWEST_SAMPLED_FOLDERS, Walk, may_be_part_of_walk
from importdiag.model.paths import dirname, folders_above, is_within
from importdiag.model.recording import Listing, ProcessRecording

# A descriptor can change between two readings of /proc, so a few sightings may be of other files.
SHARE_UNDER_THE_ROOT = 0.9


def sighted_walks(
    process: ProcessRecording, imports: ImportTree, timeline: Sequence[Slice]
) -> Iterator[Walk]:
    by_line: dict[object, list[Listing]] = defaultdict(list)
    for sighting in process.listings:
        by_line[sighting.thread, sighting.stack.body].append(sighting)
    for sightings in by_line.values():
        root = _root_of(sightings)
        sightings = [each for each in sightings if is_within(each.root, root)]
        # The first look finds every folder that is open, which shows no movement.
        moved_to = {each.root for each in sightings if each.start > sightings[0].start}
        owners = {imports.running_at(each.thread, each.start) for each in sightings}
        # One line's imports list the folders of many packages, each beneath another import.
        if len(moved_to) < FEWEST_SAMPLED_FOLDERS or len(owners) > 2:
            continue
        callers = Counter(each.stack.foreign[:1] for each in sightings)
        usual = next(it for it in sightings if it.stack.foreign[:1] == callers.most_common()[0][0])
        owner = imports.running_at(usual.thread, usual.start)
        walk = Walk(root, len({each.root for each in sightings}), owner=owner, stack=usual.stack)
        walk.is_sighted, walk.listings = True, [usual]
        walk.slices = [piece for piece in timeline if _is_part_of(walk, usual, piece)]
        yield walk


def _root_of(sightings: Sequence[Listing]) -> str:
    """The deepest folder that holds nearly all. A walk may keep the ones above that open too."""
    folders = {each.root for each in sightings}
    below = Counter(above for folder in folders for above in folders_above(folder))
    enough = (it for it, count in below.items() if count >= SHARE_UNDER_THE_ROOT * len(folders))
    root = max(enough, key=len, default="/")
    while dirname(root) != root and dirname(root) in folders:
        root = dirname(root)
    return root


def _is_part_of(walk: Walk, sighting: Listing, piece: Slice) -> bool:
    """All of that line's time is, and a pause too if the walker's own calls make it."""
    if piece.thread != sighting.thread:
        return False
    # Another thread's frames stand on top of the line that waits for it.
    body, frames = walk.stack.body, piece.stack.python
    owner = piece.waiter.owner if piece.waiter and not walk.owner else walk.owner
    is_pause = piece.blocked and piece.blocked.kind == "sleep" and piece.stack.is_native
    is_work = may_be_part_of_walk(piece, owner) or (is_pause and piece.owner is owner)
    return bool(is_work) and (body in frames or not frames)
