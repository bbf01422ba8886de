"""Tells which mechanism each slice belongs to, from that slice alone, and has it described."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from importlib import import_module

from importdiag.analysis.case import Case
from importdiag.analysis.labels import search_path, trace_hook
from importdiag.analysis.labels.label import Label
from importdiag.analysis.timeline.slices import Slice, grouped
from importdiag.analysis.timeline.walks import system_call_of

SYNCS = ("fsync", "fdatasync", "sync", "msync")
# Each name is that of a file in this folder.
BY_CAUSE = {
    "subprocess": "subprocess",
    "network": "network",
    "wait": "wait",
    "scheduler": "cpu_contention",
    "gc": "gc",
    "link": "libraries",
    "constructor": "libraries",
    "shutdown": "shutdown",
}
# A budget must see these even where they took no time that could be measured.
BY_CALL = {
    "hook": "trace_hook",
    "spawn": "subprocess",
    "connect": "network",
    "resolve": "network",
    "sleep": "wait",
}
# Each of these makes one label of all its time, so a small one has nothing to be joined with.
ONLY_IF_LARGE = ("cpu_contention", "gc", "shutdown")


def mechanism_labels(case: Case, pieces: Sequence[Slice]) -> Iterator[Label]:
    by_mechanism = grouped(pieces, _mechanism_of(case))
    unseen = [BY_CALL[call.kind] for call in case.process.calls if call.kind in BY_CALL]
    unseen += ["fs_walk"] * bool(case.walks) + ["trace_hook"] * case.process.traces_allocations
    if any(child.parent_pid == case.process.pid for child in case.recording.processes):
        unseen.append("subprocess")
    for name in dict.fromkeys([*by_mechanism, *unseen]):
        if name not in ONLY_IF_LARGE or case.is_worth_showing(by_mechanism[name]):
            module = import_module(f"{__package__}.{name}")
            yield from module.labels(case, by_mechanism.get(name, []))


def _mechanism_of(case: Case) -> Callable[[Slice], str | None]:
    """In order of precedence: the setting that caused the work, what it was, and where it ran."""
    tool_of = trace_hook.tool_finder(case)
    walked = {piece for walk in case.walks for piece in walk.slices}
    compiled = {piece.owner for piece in case.timeline if piece.phase_kind == "compile"} - {None}

    def mechanism_of(piece: Slice) -> str | None:
        if piece.cause in ("scheduler", "observer"):
            return BY_CAUSE.get(piece.cause)
        if tool_of and tool_of(piece):
            return "trace_hook"
        if piece in case.hooked:
            return "import_hook"
        phase = piece.phase_kind
        if phase == "read-ahead":
            return "storage"
        if piece.site_hook:
            return "site_hook"
        if phase == "unpack":
            return "unpacking"
        if phase in ("find", "finder", "search") and search_path.covers(case, piece):
            return "search_path"
        # Reading the source and writing the cache are part of the cost.
        if phase == "compile" or (phase == "bytecode" and piece.owner in compiled):
            return "no_bytecode"
        if piece in walked:
            return "fs_walk"
        if piece.cause == "filesystem":
            is_loading = piece.side == "native" and phase in ("constructors", "extension-init")
            if piece.state != "running" or system_call_of(piece) in SYNCS:
                return "storage"
            return "libraries" if is_loading else None
        return BY_CAUSE.get(piece.cause)

    return mechanism_of
