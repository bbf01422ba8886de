"""CPU time in Python or in a native library, grouped by who asked for it and of whom."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from functools import cache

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
MANY_CALLERS = 3
# A dependency's line is a hot spot of its own with this share of the program's call.
PASSED_ON_FROM = 0.15
# Samples of one native call follow each other, so a few of them are enough to time it.
SHORT_CALL_MS, SHORT_CALL_SHARE = 10, 0.08


def hot_spots(case: Case, pieces: Sequence[Slice]) -> Iterator[Label]:
    """Small ones are given too where they are native, as those may be joined."""
    work = [it for it in pieces if it.cause in ("code", "filesystem") and it.state == "running"]
    by_library = grouped(work, lambda piece: next((it.library for it in piece.stack.foreign), None))
    for library, its in by_library.items():
        if total_ms(its) >= min(SHORT_CALL_MS, 0.01 * case.whole_ms):
            yield _native_call(case, library, its)
    in_python = [piece for piece in work if not piece.stack.is_native and piece.side == "python"]
    for its, line in _requests(case, in_python, None):
        for part, inner_line in _passed_on(case, its, line):
            yield _python_work(case, part, inner_line)


def is_long_call(case: Case, label: Label) -> bool:
    is_one_call = label.kind == "native-call" and not (label.way and label.way.spread_over)
    return is_one_call and label.ms >= max(SHORT_CALL_MS, SHORT_CALL_SHARE * case.whole_ms)


def _requests(
    case: Case, pieces: Sequence[Slice], below: dict[Node, Node] | None
) -> Iterator[tuple[list[Slice], Node | None]]:
    """Each group that is worth showing, with the line that most of it is beneath. With `below`,
    only what is beneath each node's line there counts as asking."""
    tree = case.tree

    @cache
    def asking_line(node: Node) -> Node | None:
        known = slow_call_in(case, node)
        line = case.owners.asking_line(node, below[node] if below else None)
        return known[1] if known and (not below or known[1].depth > below[node].depth) else line

    @cache
    def request(node: Node) -> Hashable:
        """What one owner asks of one package has one fix. Its own work goes by function."""
        line = asking_line(node)
        if line is None or line is node or line.span is not node.span:
            return node.scope if line is node and node.function != "<module>" else None
        known = slow_call_in(case, node)
        return line.code.owner, known[0].name if known else node.path_from(line)[0].code.package

    def module(piece: Slice) -> Hashable:
        """A borrowed sample says nothing of the body that lent it."""
        node = tree.sampled(piece)
        is_in_a_function = node.frame and node.function != "<module>"
        if is_in_a_function and asking_line(node) is node:
            return node.place[0]
        is_pythons = tree.imports[piece.owner].code.is_pythons
        return None if piece in tree.borrowed or is_pythons else (piece.owner,)

    small: list[Slice] = []
    groups = []
    for (key,), its in grouped(pieces, lambda piece: (request(tree.sampled(piece)),)).items():
        if key and case.is_worth_showing(its):
            groups.append(its)
        else:
            small += its
    groups += filter(case.is_worth_showing, grouped(small, module).values())
    for its in groups:
        yield its, asking_line(way_of(tree, its).end)


def _passed_on(
    case: Case, pieces: list[Slice], line: Node | None
) -> Iterator[tuple[list[Slice], Node | None]]:
    """The program needs what it asks for, so what is slow in that is its dependency's to mend. It
    stays the caller's where that repeats the call, or has a cheaper one to make."""
    tree = case.tree
    is_programs_call = line is not None and line.code.is_own and line.span is None
    parts: list[tuple[list[Slice], Node | None]] = []
    if line and is_programs_call and not _is_the_callers_fault(case, pieces, line):
        callers = {node: node.own_line or node for node in map(tree.sampled, pieces)}
        beneath = [it for it in pieces if not tree.sampled(it).code.is_own]
        least_ms = PASSED_ON_FROM * total_ms(pieces)
        found = _requests(case, beneath, callers)
        parts = [(its, inner) for its, inner in found if inner and total_ms(its) >= least_ms]
    taken = {piece for its, _ in parts for piece in its}
    rest = [piece for piece in pieces if piece not in taken]
    yield from parts
    if case.is_worth_showing(rest) and total_ms(rest) >= 2 * PASSED_ON_FROM * total_ms(pieces):
        yield rest, line


def _is_the_callers_fault(case: Case, pieces: list[Slice], line: Node) -> bool:
    way = way_of(case.tree, pieces)
    known, facts = slow_call_in(case, way.end), case.sources.line(*line.place)
    is_repeated = way.callers.get(line.place, 0) >= MANY_CALLERS or bool(facts and facts.is_in_loop)
    return bool(known and known[1].code.is_own) or (way.has_most(line) and is_repeated)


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


def _shares(parts: dict[str, list[Slice]], whole_ms: float) -> list[str]:
    named = (f"{name} {share(total_ms(its), whole_ms)}" for name, its in list(parts.items())[:4])
    return [", ".join(named)] if len(parts) > 1 else []


def _native_call(case: Case, library: str, pieces: list[Slice]) -> Label:
    machine, way, name = case.recording.machine, way_of(case.tree, pieces), basename(library)
    by_module, whole_ms = _modules(pieces), total_ms(pieces)
    caller, in_caller = next(iter(by_module.items()))
    is_one_module = total_ms(in_caller) > MAJORITY * whole_ms
    named = next(filter(None, map(machine.name_of, reversed(way.stack.foreign))), None)
    # A binding's dispatcher says nothing of the work.
    is_telling = is_one_module and named and library != GENERATED_CODE and "::dispatch" not in named
    called = f"{named} in {name}" if is_telling else f"into {name}"
    if work := _file_work(pieces):
        called += f", which {work}"
    by_function = grouped(pieces, lambda piece: piece.stack.foreign[0])
    label = Label(
        "native-call",
        pieces,
        way,
        f"{caller} calls {called}" if is_one_module else f"{len(by_module)} modules call {called}",
        subject=library,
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
        caller = case.function_name(line.frame)
        call = None if call == caller else call
        is_itself = call is None and line is way.end
    else:
        is_itself = subject in (caller, "__main__")
    if total_ms(in_caller) <= MAJORITY * whole_ms:
        title = f"{len(by_module)} modules keep {call or subject} busy"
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
