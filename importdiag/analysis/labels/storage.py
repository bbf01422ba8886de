"""Waiting for a network or FUSE filesystem, for a disk to be read, or for writes to reach one."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cache

from importdiag.analysis.case import Case
from importdiag.analysis.labels.label import MOST_SUBJECTS, Label
from importdiag.analysis.labels.mechanisms import SYNCS
from importdiag.analysis.libraries import library_of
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
from importdiag.model.units import counted, duration

WRITES = ("write", "writev", "pwrite64", *SYNCS)


def _file_waited_for(piece: Slice) -> str | None:
    """The kernel names no file for a page fault, but it is nearly always the code being run."""
    running = piece.stack.native[0].library if piece.stack.native else None
    imported = piece.owner.origin if piece.owner else None
    return piece.subject or library_of(piece) or running or imported


def labels(case: Case, pieces: list[Slice]) -> Iterator[Label]:
    mount_of = cache(case.recording.machine.mount_of)
    has_read_a_disk = case.process.bytes_read or case.process.major_faults

    def slow_mount(piece: Slice) -> Mount | None:
        mount = mount_of(_file_waited_for(piece) or "")
        is_write = piece.blocked is not None and piece.blocked.call in WRITES
        return mount if mount and (mount.is_remote or is_write or not has_read_a_disk) else None

    # A sync also takes CPU time, in the kernel.
    syncing = [piece for piece in pieces if piece.state == "running"]
    waits = [piece for piece in pieces if piece.state != "running"]
    from_disk = [piece for piece in waits if not slow_mount(piece)]
    if has_read_a_disk and case.is_worth_showing(from_disk):
        yield _cold_cache(case, from_disk)
    for mount, group in grouped(waits, slow_mount).items():
        trips, by_call = _round_trips(case, group), grouped(group, _call_waited_in)
        pace = f": {counted(trips, 'wait')} of {duration(total_ms(group) / trips)}" if trips else ""
        if is_writing := next(iter(by_call)) in WRITES:
            group, syncing = [*group, *syncing], []
        yield Label(
            "slow-filesystem",
            group,
            way_of(case.tree, group),
            f"{mount.point} ({mount.type}) is slow{' to write' * is_writing}{pace}",
            "Write later, or to a faster disk." if is_writing else _advice_on_reads(case, mount),
            subject=mount.point,
            count=trips or None,
            evidence=[with_times(by_call, 4), f"Longest at {heaviest(group, _file_waited_for)}."],
        )


def _advice_on_reads(case: Case, mount: Mount) -> str:
    platform = case.recording.machine.platform
    if mount.is_remote or platform == "linux":
        return "Copy these files to a local disk, or ship them as one image or archive."
    # Only Linux says whether the files were in memory.
    advice = "If a second start is no quicker, suspect a virus scanner or a syncing folder."
    return advice + " A Dev Drive is scanned in the background." * (platform == "win32")


def _call_waited_in(piece: Slice) -> str:
    return (piece.blocked.call or "page faults") if piece.blocked else "brief reads"


def _cold_cache(case: Case, pieces: list[Slice]) -> Label:
    by_file, faults = grouped(pieces, _file_waited_for), case.process.major_faults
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
    return sum(polls[index].switches - polls[index - 1].switches for index in counted_in)
