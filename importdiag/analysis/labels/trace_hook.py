"""A debugger, profiler or coverage tool that runs a callback on every call or line."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from importdiag.analysis.blame import claim, site_of_call
from importdiag.analysis.case import Case, Claim, heaviest
from importdiag.analysis.timeline.slices import Slice
from importdiag.model.imports import package_of
from importdiag.model.paths import basename, normalised
from importdiag.model.recording import Call


def find(case: Case) -> Iterator[Claim]:
    yield from _callbacks(case)
    yield from _allocation_tracing(case)
    yield from _preloaded_libraries(case)


def _callbacks(case: Case) -> Iterator[Claim]:
    installs = [call for call in case.process.calls if call.kind == "hook"]
    own = [call for call in installs if call.thread == case.process.main_thread] or installs
    monitors = [call for call in installs if "monitoring" in call.subject]
    sampled = [each for each in case.unclaimed if each.sample and each.cause != "observer"]
    # An audit hook of the target's sets the same flag, so a trace hook must be known too.
    slices = [
        each
        for each in sampled
        if each.sample and each.sample.in_callback
        if each.sample.hook or any(call.time < each.end for call in monitors)
    ]
    if not (slices or own):
        return
    before = [call for call in own if not slices or call.time < slices[0].end]
    install = before[-1] if slices and before else own[0] if own else None
    site = site_of_call(case, install) if install else None
    owner = _owner(case, install, slices)
    api = install.subject.removesuffix(".register_callback") if install else "trace"

    evidence = []
    if install and install.stack.python:
        frame = install.stack.python[0]
        evidence.append(f"Installed at {frame.file}:{frame.line}.")
    if case.process.has_stacks:
        evidence.append("This is the time inside the callback. The traced code runs slower too.")
    result = claim(
        case,
        "trace-hook",
        slices,
        site,
        subject=owner,
        title=f"{owner}'s {api} hook runs during the imports",
        advice="Start the tool after the imports, or have it leave library code untraced.",
        evidence=evidence,
    )
    hook = heaviest(slices, lambda each: each.sample.hook if each.sample else None)
    if hook and hook.role == "library":
        result.finding.library = hook.library
        result.finding.symbol = case.recording.machine.symbol(hook)
    yield result


def _owner(case: Case, install: Call | None, slices: Sequence[Slice]) -> str:
    """The package whose extension the hook is in, or else the one that installed it."""
    hook = heaviest(slices, lambda each: each.sample.hook if each.sample else None)
    library = normalised(hook.library) if hook and hook.role == "library" else None
    extensions = (span.name for span in case.imports.spans if library and span.origin == library)
    frames = install.stack.python if install else ()
    installers = (case.modules.of(frame.file) for frame in frames)
    modules = [*extensions, *(name for name in installers if name not in ("threading", "bdb"))]
    return package_of(modules[0]) if modules else basename(library or "an unknown tool")


def _allocation_tracing(case: Case) -> Iterator[Claim]:
    """It can only be timed in an interpreter that has its symbols. A note covers the others."""
    if not case.process.traces_allocations:
        return
    symbol = case.recording.machine.symbol

    def is_tracing(each: Slice) -> bool:
        own = (address for address in each.stack.native if address.role == "interpreter")
        is_free = each.state == "running" and not (each.sample and each.sample.in_callback)
        return is_free and any("tracemalloc" in symbol(address).lower() for address in own)

    yield claim(
        case,
        "trace-hook",
        list(filter(is_tracing, case.unclaimed)),
        None,
        subject="tracemalloc",
        title="tracemalloc records every allocation",
        advice="Unset PYTHONTRACEMALLOC, or call tracemalloc.start() after the imports.",
    )


def _preloaded_libraries(case: Case) -> Iterator[Claim]:
    for name in map(basename, case.process.preloaded):
        slices = [each for each in case.unclaimed if _is_inside(each, name)]
        if not case.is_worth_showing(slices):
            continue
        result = claim(
            case,
            "trace-hook",
            slices,
            None,
            subject=name,
            title=f"the preloaded {name} intercepts calls during the imports",
            advice="Take it out of LD_PRELOAD, and compare: libc would need some of this time too.",
        )
        if caller := heaviest(slices, lambda each: each.stack.foreign[0]):
            result.finding.library = caller.library
            result.finding.symbol = case.recording.machine.symbol(caller)
        yield result


def _is_inside(each: Slice, library_name: str) -> bool:
    is_in_callback = each.sample and each.sample.in_callback
    foreign = each.stack.foreign if each.state == "running" and not is_in_callback else ()
    return bool(foreign) and basename(foreign[0].library) == library_name
