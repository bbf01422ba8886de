"""Waiting for a network or FUSE filesystem, or for writes to reach a disk."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cache

from importdiag.analysis.blame import claim, site_of
from importdiag.analysis.case import Case, Claim, grouped, heaviest
from importdiag.analysis.libraries import library_of
from importdiag.analysis.timeline.slices import Slice, total_ms
from importdiag.analysis.timeline.walks import system_call_of
from importdiag.model.machine import Mount
from importdiag.model.units import counted, duration

SYNCS = ("fsync", "fdatasync", "sync", "msync")
WRITES = ("write", "writev", "pwrite64", *SYNCS)


def file_waited_for(each: Slice) -> str | None:
    """The kernel names no file for a page fault, but it is nearly always the code being run."""
    running = each.stack.native[0].library if each.stack.native else None
    return (
        each.subject or library_of(each) or running or (each.owner.origin if each.owner else None)
    )


def file_waits(case: Case) -> list[Slice]:
    return [each for each in case.with_cause("filesystem") if each.state != "running"]


def find(case: Case) -> Iterator[Claim]:
    mount_of = cache(case.recording.machine.mount_of)

    def slow_mount(each: Slice) -> Mount | None:
        mount = mount_of(file_waited_for(each) or "")
        is_write = each.blocked is not None and each.blocked.call in WRITES
        read_from_disk = case.process.bytes_read or case.process.major_faults
        return mount if mount and (mount.is_remote or is_write or not read_from_disk) else None

    syncing = _syncing(case)
    for mount, slices in grouped(file_waits(case), slow_mount).items():
        trips = _round_trips(case, slices)
        pace = (
            f": {counted(trips, 'wait')} of {duration(total_ms(slices) / trips)}" if trips else ""
        )
        by_call = grouped(slices, _call_waited_in)
        is_writing = next(iter(by_call), None) in WRITES
        if is_writing:
            slices, syncing = [*slices, *syncing], []
        yield claim(
            case,
            "slow-filesystem",
            slices,
            site_of(slices),
            subject=mount.point,
            count=trips or None,
            title=f"{mount.point} ({mount.type}) is slow{' to write' * is_writing}{pace}",
            advice=_advice(case, mount, is_writing),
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


def _syncing(case: Case) -> list[Slice]:
    """A sync also takes CPU time, in the kernel."""
    running = (each for each in case.with_cause("filesystem") if each.state == "running")
    return [each for each in running if system_call_of(each) in SYNCS]


def _round_trips(case: Case, slices: Sequence[Slice]) -> int:
    """Most short waits fall between two polls, but the kernel counts each time the thread wakes."""
    polls = case.process.polls_of(heaviest(slices, lambda each: each.thread) or 0)
    after = {bisect_left(polls, each.end, key=lambda poll: poll.time) for each in slices}
    counted_in = (index for index in after if 0 < index < len(polls) and polls[index].switches >= 0)
    return sum(polls[index].switches - polls[index - 1].switches for index in counted_in)
