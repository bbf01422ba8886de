"""A debugger, profiler or coverage tool that runs a callback on every call or line."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

from importdiag.analysis.case import Case
from importdiag.analysis.labels.label import Label, way_to_call
from importdiag.analysis.timeline.slices import Slice, grouped, heaviest
from importdiag.model.imports import package_of
from importdiag.model.paths import basename, normalised
from importdiag.model.recording import Call
from importdiag.model.stack import Frame

CALLBACK, TRACEMALLOC = "a callback", "tracemalloc"


def tool_finder(case: Case) -> Callable[[Slice], str | None] | None:
    """Tells whose own time a slice is. None if no tool is at work."""
    process = case.process
    has_callbacks = any(sample.in_callback for sample in process.all_samples())
    if not (has_callbacks or process.traces_allocations or process.preloaded):
        return None
    hooks = (call for call in process.calls if call.kind == "hook")
    since = min((call.time for call in hooks if "monitoring" in call.subject), default=math.inf)
    return lambda piece: _tool_of(case, piece, monitored_from=since)


def labels(case: Case, pieces: list[Slice]) -> Iterator[Label]:
    by_tool = grouped(pieces, tool_of) if (tool_of := tool_finder(case)) else {}
    installs = [call for call in case.process.calls if call.kind == "hook"]
    if installs or CALLBACK in by_tool:
        yield _callbacks(case, installs, by_tool.pop(CALLBACK, []))
    if case.process.traces_allocations:
        yield Label(
            "trace-hook",
            by_tool.pop(TRACEMALLOC, []),
            None,
            "tracemalloc records every allocation",
            "Unset PYTHONTRACEMALLOC, or call tracemalloc.start() after the imports.",
            subject=TRACEMALLOC,
        )
    for name, group in by_tool.items():
        if case.is_worth_showing(group):
            yield _preloaded_library(case, name, group)


def _tool_of(case: Case, piece: Slice, monitored_from: float) -> str | None:
    """A callback, tracemalloc, or the name of a preloaded library."""
    if piece.sample and piece.sample.in_callback:
        # An audit hook of the target's sets the same flag, so a trace hook must be known too.
        return CALLBACK if piece.sample.hook or monitored_from < piece.end else None
    if piece.state != "running":
        return None
    # tracemalloc can be timed only if the interpreter has its symbols. A note covers the rest.
    if case.process.traces_allocations:
        own = (address for address in piece.stack.native if address.role == "interpreter")
        if any(TRACEMALLOC in case.recording.machine.symbol(address).lower() for address in own):
            return TRACEMALLOC
    name = basename(piece.stack.foreign[0].library) if piece.stack.foreign else None
    return name if name and name in map(basename, case.process.preloaded) else None


def _callbacks(case: Case, installs: list[Call], pieces: list[Slice]) -> Label:
    installs = [call for call in installs if call.thread == case.process.main_thread] or installs
    before = [call for call in installs if pieces and call.time < pieces[0].end]
    install = before[-1] if before else next(iter(installs), None)
    api = install.subject.removesuffix(".register_callback") if install else "trace"
    frames = install.stack.python if install else ()
    hook = heaviest(pieces, lambda piece: piece.sample and piece.sample.hook)
    hook = hook if hook and hook.role == "library" else None
    owner = _owner(case, frames, hook and normalised(hook.library))
    evidence = [f"Installed at {frame.file}:{frame.line}." for frame in frames[:1]]
    if case.process.has_stacks:
        evidence.append("This is the time inside the callback. The traced code runs slower too.")
    return Label(
        "trace-hook",
        pieces,
        way_to_call(case, install) if install else None,
        f"{owner}'s {api} hook runs during the imports",
        "Start the tool after the imports, or have it leave library code untraced.",
        subject=owner,
        evidence=evidence,
        library=hook and hook.library,
        symbol=hook and case.recording.machine.symbol(hook),
    )


def _owner(case: Case, frames: Sequence[Frame], library: str | None) -> str:
    """The package whose extension the hook is in, or else the one that installed it."""
    extensions = (span.name for span in case.imports.spans if library and span.origin == library)
    installers = (case.modules.of(frame.file) for frame in frames)
    modules = [*extensions, *(name for name in installers if name not in ("threading", "bdb"))]
    return package_of(modules[0]) if modules else basename(library or "an unknown tool")


def _preloaded_library(case: Case, name: str, pieces: list[Slice]) -> Label:
    caller = heaviest(pieces, lambda piece: piece.stack.foreign[0])
    return Label(
        "trace-hook",
        pieces,
        None,
        f"the preloaded {name} intercepts calls during the imports",
        "Take it out of LD_PRELOAD, and compare: libc would need some of this time too.",
        subject=name,
        library=caller and caller.library,
        symbol=caller and case.recording.machine.symbol(caller),
    )
