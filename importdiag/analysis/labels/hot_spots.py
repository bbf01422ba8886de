"""CPU time in Python or in a native library, grouped by who asked for it and of whom."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain, pairwise
from typing import NamedTuple

from importdiag.analysis.advice.slow_calls import slow_call_in
from importdiag.analysis.case import Case
from importdiag.analysis.labels.label import Label, innermost_own
from importdiag.analysis.timeline.slices import (
    MAJORITY,
    Slice,
    grouped,
    heaviest,
    is_mostly,
    total_ms,
)
from importdiag.analysis.timeline.walks import system_call_of
from importdiag.analysis.tree.call_names import call_name
from importdiag.analysis.tree.nodes import Node
from importdiag.analysis.tree.way import Way, way_of
from importdiag.model.paths import basename
from importdiag.model.stack import GENERATED_CODE
from importdiag.model.units import share

FILE_VERBS = {"read": "reads", "pread64": "reads", "write": "writes", "getdents64": "lists"}
MANY_CALLERS, FEWEST_SAMPLES = 3, 6
# A dependency's line is a hot spot of its own with this share of the program's call.
PASSED_ON_FROM = 0.15
# Samples of one native call follow each other, so a few of them are enough to time it.
SHORT_CALL_MS, SHORT_CALL_SHARE = 10, 0.08


def hot_spots(case: Case, pieces: Sequence[Slice]) -> Iterator[Label]:
    work = [it for it in pieces if it.cause in ("code", "filesystem") and it.state == "running"]
    for its, line in _requests(case, work, None):
        for part, inner_line in _passed_on(case, its, line):
            library = heaviest(part, _library_of)
            if library and is_mostly(part, _library_of):
                yield _native_call(case, library, part, inner_line)
            else:
                yield _python_work(case, part, inner_line)


def is_long_call(case: Case, label: Label) -> bool:
    is_one_call = label.kind == "native-call" and not (label.way and label.way.spread_over)
    return is_one_call and label.ms >= max(SHORT_CALL_MS, SHORT_CALL_SHARE * case.whole_ms)


def _library_of(piece: Slice) -> str | None:
    return next((address.library for address in piece.stack.foreign), None)


class _Request(NamedTuple):
    """What one owner asks of one package or library has one fix. Its own work goes by function."""

    asker: Hashable
    of: str | None


def _requests(
    case: Case, pieces: Sequence[Slice], below: Mapping[Node, Node] | None
) -> Iterator[tuple[list[Slice], Node | None]]:
    """The groups that may be worth showing, each with its line. With `below`, only what is beneath
    each node's line there counts as asking."""
    tree = case.tree

    @cache
    def asking_line(node: Node) -> Node | None:
        known = slow_call_in(case, node)
        line = case.owners.asking_line(node, below[node] if below else None)
        return known[1] if known and (not below or known[1].depth > below[node].depth) else line

    @cache
    def request(node: Node, library: str | None) -> _Request | None:
        line = asking_line(node)
        if line is node and not node.is_in_body:
            return _Request(node.scope, None)
        if line is None or line is node or line.span is not node.span:
            return _Request(line and line.code.owner, library) if library else None
        known = slow_call_in(case, node)
        called = known[0].name if known else node.path_from(line)[0].code.package
        return _Request(line.code.owner, called)

    def file_or_library(piece: Slice) -> Hashable:
        """A borrowed sample says nothing of the body that lent it."""
        node = tree.sampled(piece)
        if library := _library_of(piece):
            return library
        if node.frame and not node.is_in_body and asking_line(node) is node:
            return node.place[0]
        is_pythons = tree.imports[piece.owner].code.is_pythons
        return None if piece in tree.borrowed or is_pythons else (piece.owner,)

    small: list[Slice] = []
    large: dict[_Request, tuple[list[Slice], Node | None]] = {}
    by_request = grouped(pieces, lambda it: (request(tree.sampled(it), _library_of(it)),))
    for (key,), its in by_request.items():
        if key and case.is_worth_showing(its) and _is_well_sampled(case, its):
            large[key] = its, asking_line(way_of(tree, its).end)
        else:
            small += its
    # A slow function is one hot spot with what its lines call, unless that is a known slow call.
    for key, (its, line) in list(large.items()):
        function = large.get(_Request(line.scope, None)) if line and key.of else None
        if function and line and not slow_call_in(case, way_of(tree, its).end):
            merged = [*function[0], *large.pop(key)[0]]
            large[_Request(line.scope, None)] = merged, asking_line(way_of(tree, merged).end)
    yield from large.values()
    for its in chain.from_iterable(map(_stages, grouped(small, file_or_library).values())):
        # Small native calls may be joined, or be long enough as they are.
        is_native = _library_of(its[0]) and total_ms(its) >= min(SHORT_CALL_MS, case.whole_ms / 100)
        if (is_native or case.is_worth_showing(its)) and _is_well_sampled(case, its):
            yield its, asking_line(way_of(tree, its).end)


def _stages(pieces: list[Slice]) -> list[list[Slice]]:
    """Splits one body's own work where slow lines follow each other. A loop's lines take turns."""
    in_body = [piece for piece in pieces if piece.stack.body and not piece.stack.is_native]
    by_line = grouped(in_body, lambda piece: piece.stack.body)
    slow = [its for its in by_line.values() if total_ms(its) >= PASSED_ON_FROM * total_ms(pieces)]
    slow.sort(key=lambda its: its[0].start)
    is_one_body = len({piece.owner for piece in pieces}) == 1
    follow = all(earlier[-1].end <= later[0].start for earlier, later in pairwise(slow))
    return slow if is_one_body and len(slow) > 1 and follow else [pieces]


def _is_well_sampled(case: Case, pieces: list[Slice]) -> bool:
    """Time that quick modules borrow is only an estimate, and a poor one from a few samples."""
    is_estimate = is_mostly(pieces, case.tree.borrowed.__contains__)
    return not is_estimate or len({piece.sample for piece in pieces}) >= FEWEST_SAMPLES


def _passed_on(
    case: Case, pieces: list[Slice], line: Node | None, above: Mapping[Node, Node] | None = None
) -> Iterator[tuple[list[Slice], Node | None]]:
    """The program needs what it asks for, so what is slow in that is its dependency's to mend, or
    the next one's. `above` has for each node the line that passed it on last."""
    tree, parts = case.tree, list[tuple[list[Slice], Node | None]]()
    if line and line.span is None and (line.code.is_own or above):
        least = _share_to_pass_on(case, pieces, line)
        nodes = set(map(tree.sampled, pieces))
        askers = {
            it: case.owners.asking_line(it, above[it]) if above else it.own_line for it in nodes
        }
        above = {node: asker for node, asker in askers.items() if asker and asker is not node}
        found = _requests(case, [it for it in pieces if tree.sampled(it) in above], above)
        parts = [
            (its, inner)
            for its, inner in found
            if inner and total_ms(its) > least * total_ms(pieces)
        ]
    taken = {piece for its, _ in parts for piece in its}
    rest = [piece for piece in pieces if piece not in taken]
    for its, inner in parts:
        yield from _passed_on(case, its, inner, above)
    if total_ms(rest) >= 2 * PASSED_ON_FROM * total_ms(pieces):
        yield rest, line


def _share_to_pass_on(case: Case, pieces: list[Slice], line: Node) -> float:
    """It stays the caller's where that has a cheaper call to make, or makes this one again and
    again. A program's loop is its task, so there one part with most of the time is passed on."""
    way = way_of(case.tree, pieces)
    known, is_one_line = slow_call_in(case, way.end), way.has_most(line)
    is_a_helper = is_one_line and way.callers.get(line.place, 0) >= MANY_CALLERS
    if is_a_helper or (known and known[1].code.owner == line.code.owner):
        return 1
    loops = case.loops_around(line) if is_one_line else []
    if line.code.is_own:
        return MAJORITY if line in loops else PASSED_ON_FROM
    return 1 if any(loop.code.owner == line.code.owner for loop in loops) else MAJORITY


def _file_work(pieces: list[Slice]) -> str | None:
    """Files that are in memory already cost CPU time in the kernel, and no wait."""
    most = MAJORITY * total_ms(pieces)
    in_kernel = [piece for piece in pieces if piece.cause == "filesystem" and piece.sample]
    if total_ms(in_kernel) <= most:
        return None
    call = heaviest(in_kernel, system_call_of)
    path, on_path = next(iter(grouped(in_kernel, lambda piece: piece.subject).items()), ("", []))
    if total_ms(on_path) <= most:
        return f"makes many file system calls ({call} above all)"
    return f"{FILE_VERBS.get(call or '', 'keeps asking about')} {path}"


def _modules(pieces: Sequence[Slice]) -> dict[str, list[Slice]]:
    return grouped(pieces, lambda piece: piece.owner.name if piece.owner else "the program")


def _callers(pieces: Sequence[Slice]) -> str:
    """Only the modules that it was seen in are counted."""
    seen = len({piece.stack_owner for piece in pieces})
    return f"{seen:,} modules" if seen > 1 else "several modules"


def _shares(parts: dict[str, list[Slice]], whole_ms: float) -> list[str]:
    named = (f"{name} {share(total_ms(its), whole_ms)}" for name, its in list(parts.items())[:4])
    return [", ".join(named)] if len(parts) > 1 else []


def _native_call(case: Case, library: str, pieces: list[Slice], line: Node | None) -> Label:
    machine, way, name = case.recording.machine, way_of(case.tree, pieces), basename(library)
    by_module, whole_ms = _modules(pieces), total_ms(pieces)
    caller, in_caller = next(iter(by_module.items()))
    is_one_module = total_ms(in_caller) > MAJORITY * whole_ms
    named = next(filter(None, map(machine.name_of, reversed(way.stack.foreign))), None)
    # A binding's dispatcher says nothing of the work.
    is_telling = is_one_module and named and library != GENERATED_CODE and "::dispatch" not in named
    called = f"{named} in {name}" if is_telling else f"into {name}"
    if line and line is not way.end and not is_telling and (call := _worker(case, way, line)[1]):
        called = f"{call}, which is busy in {name}"
    if work := _file_work(pieces):
        called += f", which {work}"
    by_function = grouped(pieces, lambda piece: next(iter(piece.stack.foreign), None))
    label = Label(
        "native-call",
        pieces,
        way,
        f"{caller} calls {called}" if is_one_module else f"{_callers(pieces)} call {called}",
        subject=library,
        line=line,
        evidence=[
            f"{share(total_ms(its), whole_ms)} in {machine.symbol(address)}"
            for address, its in list(by_function.items())[:3]
        ],
    )
    if library != GENERATED_CODE:
        in_library = [address for address in way.stack.foreign if address.library == library]
        label.library = library
        label.symbol = machine.symbol(innermost_own(case, in_library or list(by_function)))
    return label


def _python_work(case: Case, pieces: list[Slice], line: Node | None) -> Label:
    way, by_module, whole_ms = way_of(case.tree, pieces), _modules(pieces), total_ms(pieces)
    caller, in_caller = next(iter(by_module.items()))
    subject, call = _worker(case, way, line)
    if line and line.frame and not (line.span or line.code.is_own):
        caller = ".".join(case.function_name(line.frame).split(".")[-2:])
        call = None if call and call.endswith(caller) else call
        is_itself = call is None and line is way.end
    else:
        is_itself = subject in (caller, "__main__")
    if total_ms(in_caller) <= MAJORITY * whole_ms:
        title = f"{_callers(pieces)} keep {call or subject} busy"
    elif work := _file_work(pieces):
        title = f"{caller} {work}"
    elif call:
        title = f"{caller} is busy in {call}"
    else:
        title = (
            f"{caller} is busy in its own code" if is_itself else f"{caller} keeps {subject} busy"
        )
    evidence = _shares(by_module, whole_ms)
    if is_mostly(pieces, lambda piece: piece.sample and piece.sample.hook):
        evidence.insert(0, "It ran under a trace hook, which may be most of this time.")
    if not is_mostly(pieces, lambda piece: piece.stack.python):
        title = f"{caller} is busy in its own code, or in a call that it makes"
        evidence = ["Without stack samples, Python code and native calls look the same."]
    return Label(
        "python-hotspot",
        pieces,
        way,
        title,
        subject=subject,
        count=len(by_module),
        evidence=evidence,
        line=line,
    )


def _worker(case: Case, way: Way, line: Node | None) -> tuple[str, str | None]:
    """The package or the module that does the work, and the function if one has most of it."""
    if line is None or line.frame is None:
        return way.module, None
    module = case.modules.of(line.frame.file)
    beneath = way.end.path_from(line) if line in way.end.outwards() else []
    if beneath and beneath[0].frame:
        is_one_call = beneath[0] in way.nodes
        return beneath[0].code.package, call_name(case, line, beneath) if is_one_call else None
    is_one_function = line in way.nodes and not line.function.startswith("<")
    return module, f"{module}.{line.function}" if is_one_function else None
