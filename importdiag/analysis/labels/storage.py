"""Waiting for a network or FUSE filesystem, for a disk to be read, or for writes to reach one."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache

from importdiag.analysis.case import Case
from importdiag.analysis.labels.label import MOST_SUBJECTS, Label
from importdiag.analysis.labels.mechanisms import SYNCS
from importdiag.analysis.libraries import library_of
from importdiag.analysis.storage.kits import kit_advice
from importdiag.analysis.storage.scope import Scope
from importdiag.analysis.timeline.slices import (
    Slice,
    grouped,
    heaviest,
    time_lines,
    total_ms,
    with_times,
)
from importdiag.analysis.tree.way import way_of
from importdiag.model.machine import Mount
from importdiag.model.units import counted, duration, roughly

WRITES = ("write", "writev", "pwrite64", *SYNCS)
LOADING = ("find", "bytecode", "search", "map", "relocate")
CODE = re.compile(r"\.(pyc?|so[.\d]*)$")
NEARLY_ALL = 0.8
# In bytes.
LITTLE_READ = 1_000_000
FileOf = Mapping[Slice, str | None]


def _file_waited_for(case: Case, piece: Slice, is_remote: Callable[[str], bool]) -> str | None:
    """The kernel names no file for a page fault, but it is nearly always the code being run."""
    if piece.phase_kind == "read-ahead":
        return case.process.executable
    running = piece.stack.native[0].library if piece.stack.native else None
    imported = piece.owner.origin if piece.owner else None
    files = list(filter(None, [piece.subject, library_of(piece), running, imported]))
    # A thread that has read no disk has not waited for one. A brief call can end before its path
    # is read, so that may be wrong too.
    is_loading = not piece.subject or piece.phase_kind in LOADING
    if is_loading and case.process.bytes_read < LITTLE_READ and not _writes(piece):
        files[:0] = filter(is_remote, [*files, case.process.executable or ""])
    return files[0] if files else None


def labels(case: Case, pieces: list[Slice]) -> Iterator[Label]:
    mount_of = cache(case.recording.machine.mount_of)
    has_read_a_disk = case.process.bytes_read or case.process.major_faults

    def is_remote(path: str) -> bool:
        return bool((mount := mount_of(path)) and mount.is_remote)

    file_of = {piece: _file_waited_for(case, piece, is_remote) for piece in pieces}

    def slow_mount(piece: Slice) -> Mount | None:
        mount = mount_of(file_of[piece] or "")
        return (
            mount if mount and (mount.is_remote or _writes(piece) or not has_read_a_disk) else None
        )

    if ahead := [piece for piece in pieces if piece.phase_kind == "read-ahead"]:
        yield _reading_ahead(case, ahead, mount_of(file_of[ahead[0]] or ""))
        pieces = [piece for piece in pieces if piece.phase_kind != "read-ahead"]
    # A sync also takes CPU time, in the kernel.
    syncing = [piece for piece in pieces if piece.state == "running"]
    waits = [piece for piece in pieces if piece.state != "running"]
    from_disk = [piece for piece in waits if not slow_mount(piece)]
    if has_read_a_disk and case.is_worth_showing(from_disk):
        yield _offering_a_kit(case, _cold_cache(case, from_disk, file_of), file_of)
    for mount, group in grouped(waits, slow_mount).items():
        trips, by_call = _round_trips(case, group), grouped(group, _call_waited_in)
        pace = f": {counted(trips, 'wait')} of {duration(total_ms(group) / trips)}" if trips else ""
        if is_writing := next(iter(by_call)) in WRITES:
            group, syncing = [*group, *syncing], []
        label = Label(
            "slow-filesystem",
            group,
            way_of(case.tree, group),
            f"{mount.point} ({mount.type}) is slow{' to write' * is_writing}{pace}",
            "Write later, or to a faster disk." if is_writing else _advice_on_reads(case, mount),
            subject=mount.point,
            count=trips or None,
            evidence=[with_times(by_call, 4), f"Longest at {heaviest(group, file_of.get)}."],
        )
        yield _offering_a_kit(case, label, file_of) if mount.is_remote and not is_writing else label


def _writes(piece: Slice) -> bool:
    return piece.blocked is not None and piece.blocked.call in WRITES


def _offering_a_kit(case: Case, label: Label, file_of: FileOf) -> Label:
    """If enough of the time went on modules, libraries and the environment's other files."""
    if not (case.is_worth_showing(label.pieces) and (storage := case.storage)):
        return label
    is_environments = cache(Scope(case.recording).is_environments)

    def is_served(piece: Slice) -> bool:
        # Outside an import, a page fault may be in mapped data, such as a model's weights.
        file = (file_of[piece] if piece.subject or piece.owner or piece.phase else None) or ""
        is_loading = piece.phase_kind in LOADING or bool(CODE.search(file))
        return not _writes(piece) and (is_loading or is_environments(file))

    served = list(filter(is_served, label.pieces))
    advice = kit_advice(
        case.recording, "serves the modules from one file, and reads the rest ahead"
    )
    if not (advice and case.is_worth_showing(served)):
        return label
    if total_ms(served) > NEARLY_ALL * label.ms:
        asked = (
            f"{counted(roughly(storage.requests), 'request')} for {counted(storage.files, 'file')}"
        )
        label.remedy = f"A cold start makes about {asked}. {advice}"
    else:
        part = f"{duration(total_ms(served))} of it is for modules and libraries."
        label.remedy = f"{part} {advice} Keep the other files on a faster disk."
    label.kit_helps = True
    return label


def _reading_ahead(case: Case, pieces: list[Slice], mount: Mount | None) -> Label:
    remote = mount if mount and mount.is_remote else None
    return Label(
        "slow-filesystem" if remote else "cold-cache",
        pieces,
        None,
        f"the kit reads ahead from {f'{remote.point} ({remote.type})' if remote else 'disk'}",
        "The kit reads ahead only on a cold start. To save that too, use a faster disk.",
        subject=remote.point if remote else None,
    )


def _advice_on_reads(case: Case, mount: Mount) -> str:
    platform = case.recording.machine.platform
    if mount.is_remote or platform == "linux":
        return f"Copy what it reads from {mount.point} to a local disk."
    # Only Linux says whether the files were in memory.
    advice = "If a second start is no quicker, suspect a virus scanner or a syncing folder."
    return advice + " A Dev Drive is scanned in the background." * (platform == "win32")


def _call_waited_in(piece: Slice) -> str:
    return (piece.blocked.call or "page faults") if piece.blocked else "brief reads"


def _cold_cache(case: Case, pieces: list[Slice], file_of: FileOf) -> Label:
    by_file, faults = grouped(pieces, file_of.get), case.process.major_faults
    megabytes = case.process.bytes_read / 1e6
    amount = f"{megabytes:,.0f} MB, " if megabytes >= 1 else ""
    return Label(
        "cold-cache",
        pieces,
        way_of(case.tree, next(iter(by_file.values()), pieces)),
        f"files were read from disk ({amount}{counted(faults, 'major fault')})",
        "A second start is quicker. For the first, prefetch or shrink these files.",
        subject=next(iter(by_file), None),
        subjects=list(by_file)[:MOST_SUBJECTS],
        count=faults,
        evidence=time_lines(by_file),
    )


def _round_trips(case: Case, pieces: Sequence[Slice]) -> int:
    """Most short waits fall between two polls, but the kernel counts each time the thread wakes."""
    polls = case.process.polls_of(heaviest(pieces, lambda piece: piece.thread) or 0)
    after = {bisect_left(polls, piece.end, key=lambda poll: poll.time) for piece in pieces}
    counted_in = (index for index in after if 0 < index < len(polls) and polls[index].switches >= 0)
    pairs = ((polls[index - 1], polls[index]) for index in counted_in)
    # Switches include the times when it was only preempted.
    return sum(
        new.sleeps - old.sleeps if min(old.sleeps, new.sleeps) >= 0 else new.switches - old.switches
        for old, new in pairs
    )
