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
    total_ms,
)
from importdiag.analysis.tree.way import way_of
from importdiag.model.machine import Mount
from importdiag.model.units import counted, duration

WRITES = ("write", "writev", "pwrite64", *SYNCS)


def file_waited_for(each: Slice) -> str | None:
    """The kernel names no file for a page fault, but it is nearly always the code being run."""
    running = each.stack.native[0].library if each.stack.native else None
    return (
        each.subject or library_of(each) or running or (each.owner.origin if each.owner else None)
    )


def labels(case: Case, pieces: list[Slice]) -> Iterator[Label]:
    mount_of = cache(case.recording.machine.mount_of)

    def slow_mount(each: Slice) -> Mount | None:
        mount = mount_of(file_waited_for(each) or "")
        is_write = each.blocked is not None and each.blocked.call in WRITES
        read_from_disk = case.process.bytes_read or case.process.major_faults
        return mount if mount and (mount.is_remote or is_write or not read_from_disk) else None

    # A sync also takes CPU time, in the kernel.
    syncing = [piece for piece in pieces if piece.state == "running"]
    waits = [piece for piece in pieces if piece.state != "running"]
    from_disk = [piece for piece in waits if not slow_mount(piece)]
    if (case.process.bytes_read or case.process.major_faults) and case.is_worth_showing(from_disk):
        yield _cold_cache(case, from_disk)
    for mount, slices in grouped(waits, slow_mount).items():
        trips = _round_trips(case, slices)
        pace = (
            f": {counted(trips, 'wait')} of {duration(total_ms(slices) / trips)}" if trips else ""
        )
        by_call = grouped(slices, _call_waited_in)
        is_writing = next(iter(by_call), None) in WRITES
        if is_writing:
            slices, syncing = [*slices, *syncing], []
        yield Label(
            "slow-filesystem",
            slices,
            way_of(case.tree, slices),
            subject=mount.point,
            count=trips or None,
            title=f"{mount.point} ({mount.type}) is slow{' to write' * is_writing}{pace}",
            remedy=_advice(case, mount, is_writing),
            evidence=[
                ", ".join(
                    f"{call} {duration(total_ms(its))}" for call, its in list(by_call.items())[:4]
                ),
                f"Longest at {heaviest(slices, file_waited_for)}.",
            ],
        )


def _advice(case: Case, mount: Mount, is_writing: bool) -> str:
    if is_writing:
        return "Write later, or to a faster disk."
    platform = case.recording.machine.platform
    if mount.is_remote or platform == "linux":
        return "Copy these files to a local disk, or ship them as one image or archive."
    # Only Linux says whether the files were in memory.
    advice = "If a second start is no quicker, suspect a virus scanner or a syncing folder."
    return advice + " A Dev Drive is scanned in the background." * (platform == "win32")


def _call_waited_in(each: Slice) -> str:
    return (each.blocked.call or "page faults") if each.blocked else "brief reads"


def _cold_cache(case: Case, pieces: list[Slice]) -> Label:
    by_file, faults = grouped(pieces, file_waited_for), case.process.major_faults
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
        evidence=[f"{duration(total_ms(its))}: {path}" for path, its in list(by_file.items())[:5]],
    )


def _round_trips(case: Case, slices: Sequence[Slice]) -> int:
    """Most short waits fall between two polls, but the kernel counts each time the thread wakes."""
    polls = case.process.polls_of(heaviest(slices, lambda each: each.thread) or 0)
    after = {bisect_left(polls, each.end, key=lambda poll: poll.time) for each in slices}
    counted_in = (index for index in after if 0 < index < len(polls) and polls[index].switches >= 0)
    return sum(polls[index].switches - polls[index - 1].switches for index in counted_in)
