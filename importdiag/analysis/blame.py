"""Finds the module, the line and the native function that some slices of time belong to."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import groupby

from importdiag.analysis.case import Case, Claim, grouped, heaviest
from importdiag.analysis.module_names import standard_module
from importdiag.analysis.timeline.slices import MAJORITY, Slice, total_ms
from importdiag.model.dataclass import dataclass
from importdiag.model.paths import basename, is_absolute
from importdiag.model.recording import Call, ImportSpan
from importdiag.model.report import Finding, ImportStep
from importdiag.model.stack import NO_STACK, Address, Frame, Stack
from importdiag.model.units import duration

FEWEST_OF_A_SPREAD = 4


@dataclass
class Site:
    """An import, and a stack within it."""

    owner: ImportSpan | None = None
    stack: Stack = NO_STACK
    # How many modules share the time, if no one has most of it. `owner` is then the costliest.
    spread_over: int | None = None
    # Known without any slices, for the site of a call.
    thread: int | None = None

    @property
    def module(self) -> str:
        return self.owner.name if self.owner else "__main__"

    @property
    def caller(self) -> Address | None:
        return next(iter(self.stack.foreign), None)

    @property
    def actor(self) -> str:
        """Who a title says did it."""
        if self.caller:
            return basename(self.caller.library)
        if self.spread_over:
            return f"each of {self.spread_over:,} modules"
        return self.module if self.owner else "the program"


def site_of_call(case: Case, call: Call) -> Site:
    return Site(case.imports.running_at(call.thread, call.time), call.stack, thread=call.thread)


def site_of(slices: Sequence[Slice]) -> Site:
    """The costliest line of the costliest module, and the calls that most of its time shares."""
    with_stack = [each for each in slices if each.stack is not NO_STACK]
    by_owner = grouped(with_stack or slices, lambda each: (each.stack_owner,))
    (owner,), own = next(iter(by_owner.items()), ((None,), []))
    body = heaviest(own, lambda each: each.stack.body)
    on_line = [each for each in own if each.stack.body == body]
    python = _hot_python_path(on_line, body) if body else ()
    return Site(owner, Stack(python, _hot_native_path(on_line)), spread_of(by_owner.values()))


def spread_of(by_module: Collection[Sequence[Slice]]) -> int | None:
    times = [total_ms(pieces) for pieces in by_module]
    is_spread = len(times) >= FEWEST_OF_A_SPREAD and max(times) <= MAJORITY * sum(times)
    return len(times) if is_spread else None


def _hot_python_path(slices: Sequence[Slice], body: Frame) -> tuple[Frame, ...]:
    most, path = MAJORITY * total_ms(slices), [body]
    while True:

        def callee(each: Slice, depth: int = len(path)) -> tuple[str, str] | None:
            inner = each.stack.python[: each.stack.python.index(body)][::-1]
            return (
                (inner[depth - 1].file, inner[depth - 1].function) if depth <= len(inner) else None
            )

        slices = next(iter(grouped(slices, callee).values()), [])
        if total_ms(slices) <= most:
            return tuple(reversed(path))
        python = slices[0].stack.python
        path.append(python[python.index(body) - len(path)])


def _hot_native_path(slices: Sequence[Slice]) -> tuple[Address, ...]:
    most = MAJORITY * total_ms(slices)
    path: list[Address] = []
    while True:

        def callee(each: Slice, depth: int = len(path)) -> Address | None:
            calls = [address for address in each.stack.native if address.role != "interpreter"]
            # The frames outside the first library are the loader's, or an empty trampoline.
            while calls and calls[-1].role == "runtime":
                calls.pop()
            return calls[-1 - depth] if depth < len(calls) else None

        address, slices = next(iter(grouped(slices, callee).items()), (None, []))
        if address is None or total_ms(slices) <= most:
            return tuple(reversed(path))
        path.append(address)


def call_path(case: Case, stack: Stack) -> list[str]:
    """From the line's first call down to the runtime function that the native code called."""
    inner = stack.python[: stack.python.index(stack.body)] if stack.body else ()
    names = []
    for standard, frames in groupby(
        reversed(inner), key=lambda frame: bool(standard_module(frame.file))
    ):
        named = [frame for frame in frames if not frame.function.startswith("<")]
        # How the standard library goes about a call is rarely the point.
        names += (
            [_qualified(frame) for frame in named[:1]]
            if standard
            else [frame.function for frame in named]
        )
    return list(dict.fromkeys([*names, *native_path(case, stack)]))


def native_path(case: Case, stack: Stack) -> list[str]:
    if not (foreign := stack.foreign):
        return []
    entry = stack.native[: stack.native.index(foreign[0])][-1:]
    calls = [*foreign[::-1], *(address for address in entry if address.role == "runtime")]
    return list(dict.fromkeys(map(case.recording.machine.symbol, calls)))


def _qualified(frame: Frame) -> str:
    return f"{standard_module(frame.file)}.{frame.function}"


def innermost_own(case: Case, addresses: Sequence[Address]) -> Address:
    """Templates of the C++ library are compiled into their user, but they are the runtime still."""
    symbol = case.recording.machine.symbol
    own = (each for each in addresses if not symbol(each).startswith(("std::", "__gnu_cxx::")))
    return next(own, addresses[0])


def main_causes(slices: Sequence[Slice]) -> str:
    causes = list(grouped(slices, lambda each: each.cause).items())[:3]
    return ", ".join(f"{cause} {duration(total_ms(its))}" for cause, its in causes)


def claim(
    case: Case,
    kind: str,
    slices: Sequence[Slice],
    site: Site | None,
    *,
    title: str,
    advice: str,
    subject: str | None = None,
    count: int | None = None,
    evidence: Sequence[str] = (),
    mechanism: str | None = None,
) -> Claim:
    """`site` is None for a finding that no one module is to blame for."""
    sides = (side for side in grouped(slices, lambda each: each.side) if side != "system")
    default = "native" if site and site.caller else "python"
    finding = Finding(kind, next(sides, default), round(total_ms(slices), 3), title)  # type: ignore[arg-type]
    finding.subject, finding.count, finding.mechanism = subject, count, mechanism
    finding.advice, finding.evidence = advice, list(evidence)
    finding.thread = case.thread_name(slices)
    if site and site.thread and not slices:
        finding.thread = case.process.thread_name(site.thread)
    if site:
        finding.module = site.module
        finding.import_chain = [import_step(span) for span in case.imports.chain(site.owner)]
        finding.call_path = call_path(case, site.stack)
        finding.native_path, finding.spread_over = native_path(case, site.stack), site.spread_over
        if body := site.stack.body:
            finding.file, finding.line = body.file, body.line
        elif site.owner and site.owner.origin and is_absolute(site.owner.origin):
            finding.file = site.owner.origin
        if site.caller:
            caller = innermost_own(case, site.stack.foreign)
            finding.library, finding.symbol = caller.library, case.recording.machine.symbol(caller)
    frames = site.stack.python if site else ()
    return Claim(
        finding, slices, case.routes.of_frames(site.owner, frames) if site and frames else None
    )


def import_step(span: ImportSpan) -> ImportStep:
    asker = span.asked_by[0] if span.asked_by else None
    return ImportStep(span.name, asker.file, asker.line) if asker else ImportStep(span.name)
