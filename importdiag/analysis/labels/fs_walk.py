"""A walk of a folder tree."""

from __future__ import annotations

from collections.abc import Iterator

from importdiag.analysis.blame import Site, claim, site_of
from importdiag.analysis.case import Case, Claim, Wording
from importdiag.analysis.timeline.walks import Walk
from importdiag.model.machine import GPU_NAME_TABLE, NAME_TABLE_VARIABLE, Mount, NameTableFacts
from importdiag.model.paths import basename
from importdiag.model.report import Finding
from importdiag.model.stack import Stack
from importdiag.model.units import counted


def find(case: Case) -> Iterator[Claim]:
    unclaimed = set(case.unclaimed) if case.walks else set()
    for walk in case.walks:
        slices = [each for each in walk.slices if each in unclaimed]
        site = Site(walk.owner, walk.stack) if walk.listings else site_of(slices)
        was_awaited = not walk.owner and any(piece.waiter for piece in slices)
        # Where the hooks cannot read Python's stacks, only the portable sampler has the line.
        if walk.listings and slices and (was_awaited or not walk.stack.python):
            joined = site_of(slices)
            site = Site(joined.owner, Stack(joined.stack.python, walk.stack.native))
        library = site.caller.library if site.caller else walk.library
        mount = case.recording.machine.mount_of(walk.root)
        actor = basename(library) if library else site.actor
        title, advice = wording(actor, walk, bool(library), mount)
        result = claim(
            case,
            "fs-walk",
            slices,
            site,
            subject=walk.root,
            count=walk.entries or None,
            title=title,
            advice=advice,
            evidence=list(evidence_of(walk, walk.stack.is_native, mount)),
        )
        result.finding.library = library
        if library and (facts := case.recording.machine.name_tables.get(library)):
            _advise_on_gpu_name_table(result.finding, facts, walk.missing)
        yield result


def wording(actor: str, walk: Walk, is_native: bool, mount: Mount | None = None) -> Wording:
    details = ", ".join(filter(None, [_size(walk), mount and f"on {mount.type}"]))
    title = f"{actor} walks {walk.root}" + (f" ({details})" if details else "")
    return Wording(title, _advice(walk, is_native, mount))


def _size(walk: Walk) -> str | None:
    if not (walk.entries or walk.folders):
        return None
    entries, folders = counted(walk.entries, "entry", "entries"), counted(walk.folders, "folder")
    return "at least " * (walk.is_partial or walk.is_sighted) + (
        entries if walk.entries else folders
    )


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


def _advise_on_gpu_name_table(finding: Finding, facts: NameTableFacts, missing: str | None) -> None:
    """The libdrm in PyTorch's ROCm wheels searches for a table of marketing names. Its builds are
    told apart by what they do and hold (pytorch/builder issue 1410 and pull request 1412)."""
    finding.fix_in = "environment"
    searching = f"It is looking for {GPU_NAME_TABLE}."
    default = missing if missing and basename(missing) == GPU_NAME_TABLE else None
    if facts.reads_variable:
        finding.advice = (
            f"{searching} Set {NAME_TABLE_VARIABLE} to the folder that holds that file."
        )
        if folder := facts.table_folder:
            finding.advice = f"{searching} Set {NAME_TABLE_VARIABLE}={folder}."
            finding.switches[NAME_TABLE_VARIABLE] = folder
    elif default:
        finding.advice = f"{searching} Put that file, or a link to it, at {default}."
    else:
        finding.advice = (
            f"{searching} This build walks even if the file exists: upgrade to torch 2.1 or later."
        )
