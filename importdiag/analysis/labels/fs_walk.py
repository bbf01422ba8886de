"""A walk of a folder tree."""

from __future__ import annotations

from collections.abc import Iterator

from importdiag.analysis.case import Case
from importdiag.analysis.labels.label import Label, Wording
from importdiag.analysis.timeline.slices import Slice
from importdiag.analysis.timeline.walks import Walk
from importdiag.analysis.tree.way import Way, way_at, way_of
from importdiag.model.machine import GPU_NAME_TABLE, NAME_TABLE_VARIABLE, Mount, NameTableFacts
from importdiag.model.paths import basename
from importdiag.model.stack import Stack
from importdiag.model.units import counted


def labels(case: Case, pieces: list[Slice]) -> Iterator[Label]:
    walked = set(pieces)
    for walk in case.walks:
        group = [piece for piece in walk.slices if piece in walked]
        way = _way_to(case, walk, group)
        library = way.native_caller.library if way.native_caller else walk.library
        mount = case.recording.machine.mount_of(walk.root)
        actor = basename(library) if library else way.actor
        label = Label(
            "fs-walk",
            group,
            way,
            *wording(actor, walk, bool(library), mount),
            subject=walk.root,
            count=walk.entries or None,
            evidence=list(evidence_of(walk, walk.stack.is_native, mount)),
            library=library,
        )
        if library and (facts := case.recording.machine.name_tables.get(library)):
            _advise_on_gpu_name_table(label, facts, walk.missing)
        yield label


def _way_to(case: Case, walk: Walk, pieces: list[Slice]) -> Way:
    if not walk.listings:
        return way_of(case.tree, pieces)
    was_awaited = not walk.owner and any(piece.waiter for piece in pieces)
    # Where the hooks cannot read Python's stacks, only the portable sampler has the line.
    if pieces and (was_awaited or not walk.stack.python):
        sampled = way_of(case.tree, pieces)
        return way_at(case.tree, sampled.span, Stack(sampled.stack.python, walk.stack.native))
    return way_at(case.tree, walk.owner, walk.stack)


def wording(actor: str, walk: Walk, is_native: bool, mount: Mount | None = None) -> Wording:
    details = []
    if walk.entries or walk.folders:
        entries = walk.entries and counted(walk.entries, "entry", "entries")
        at_least = "at least " if walk.is_partial or walk.is_sighted else ""
        details.append(at_least + (entries or counted(walk.folders, "folder")))
    if mount:
        details.append(f"on {mount.type}")
    title = f"{actor} walks {walk.root}" + (f" ({', '.join(details)})" if details else "")
    return Wording(title, _advice(walk, is_native, mount))


def evidence_of(walk: Walk, names_missing: bool, mount: Mount | None = None) -> Iterator[str]:
    if walk.folders and walk.entries:
        yield f"{counted(walk.folders, 'folder')} and {counted(walk.entries, 'entry', 'entries')}."
    elif not walk.folders:
        yield "Seen in samples of its system calls, so the tree may be larger and was not counted."
    if walk.is_sighted:
        yield "Seen in the folders that it had open, so the walk may have begun further up."
    if walk.is_partial:
        yield "Only a part of it was traced, and counted."
    if mount:
        yield f"The filesystem is {mount.type}, mounted at {mount.point}."
    if walk.missing and names_missing:
        yield f"Just before, it failed to find {walk.missing}."


def _advice(walk: Walk, is_native: bool, mount: Mount | None) -> str:
    advice = "Walk it on first use, narrow the folder, or cache the result."
    if is_native and walk.missing:
        advice = f"It first looked for {walk.missing}: providing that file may stop the walk."
    elif is_native:
        advice = "Look for a setting that names what it is searching for, or keep that tree small."
    if mount and mount.is_remote:
        advice += f" On {mount.type} every entry is a round trip, so a local copy helps too."
    return advice


def _advise_on_gpu_name_table(label: Label, facts: NameTableFacts, missing: str | None) -> None:
    """The libdrm in PyTorch's ROCm wheels searches for a table of marketing names. Its builds are
    told apart by what they do and hold (pytorch/builder issue 1410 and pull request 1412)."""
    advice = "This build walks even if the file exists: upgrade to torch 2.1 or later."
    if facts.reads_variable and facts.table_folder:
        advice = f"Set {NAME_TABLE_VARIABLE}={facts.table_folder}."
        label.switches[NAME_TABLE_VARIABLE] = facts.table_folder
    elif facts.reads_variable:
        advice = f"Set {NAME_TABLE_VARIABLE} to the folder that holds that file."
    elif missing and basename(missing) == GPU_NAME_TABLE:
        advice = f"Put that file, or a link to it, at {missing}."
    label.remedy, label.fix_in = f"It is looking for {GPU_NAME_TABLE}. {advice}", "environment"
