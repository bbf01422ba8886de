"""Joins a stack, which ends at a module's body, to the lines that imported that module."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from importdiag.analysis.module_names import ModuleNames, standard_module
from importdiag.analysis.own_code import STATEMENT, OwnCode
from importdiag.analysis.timeline.import_tree import ImportTree
from importdiag.analysis.timeline.slices import Slice, frames_in_phase
from importdiag.model.dataclass import dataclass
from importdiag.model.imports import package_of
from importdiag.model.recording import ImportSpan, LibrarySpan, ProcessRecording
from importdiag.model.stack import Frame, body_of

# These come before a module's first line, so they are the importer's.
LOADING_PHASES = ("find", "finder", "bytecode", "compile")
# An import statement can run through these on its way to the import.
LAZY_IMPORTERS = ("__getattr__", "__getattribute__", "__import__")


@dataclass(eq=False, slots=True)
class Leg:
    """The frames within one module's body, innermost first."""

    frames: tuple[Frame, ...]
    body: Frame | None
    # The import that these frames are making, if the time is beneath one.
    importing: ImportSpan | None
    # The leg that imported this body's module.
    outer: Leg | None
    # The innermost line of own code, in this leg or further out.
    own: Spot | None = None

    @property
    def own_here(self) -> Spot | None:
        """The innermost own line, if it is among this leg's frames."""
        return self.own if self.own and self.own.leg is self else None

    def outwards(self) -> Iterator[Leg]:
        leg: Leg | None = self
        while leg:
            yield leg
            leg = leg.outer


class Spot(NamedTuple):
    """One frame of a leg."""

    leg: Leg
    depth: int

    @property
    def frame(self) -> Frame:
        return self.leg.frames[self.depth]

    @property
    def place(self) -> tuple[str, int]:
        return self.frame.file, self.frame.line

    @property
    def callee(self) -> Frame | None:
        return self.leg.frames[self.depth - 1] if self.depth else None

    @property
    def is_above_the_import(self) -> bool:
        """False for a hook's lines too, which run during an import that they did not ask for."""
        return self.leg.importing is not None and self.frame in self.leg.importing.asked_by

    @property
    def imported(self) -> ImportSpan | None:
        """The import that this very line makes, rather than a function that it calls."""
        span, callee = self.leg.importing, self.callee
        is_lazy = callee is not None and callee.function in LAZY_IMPORTERS
        return span if span and (is_lazy or span.asked_by[:1] == (self.frame,)) else None


def _setting(piece: Slice) -> tuple[object, ...]:
    return piece.thread, piece.owner, piece.stage


class Routes:
    def __init__(
        self,
        imports: ImportTree,
        modules: ModuleNames,
        own: OwnCode,
        timeline: Sequence[Slice],
        process: ProcessRecording,
    ) -> None:
        self._modules, self._own, self._process = modules, own, process
        self._legs: dict[tuple[ImportSpan | None, tuple[Frame, ...]], Leg] = {}
        # The frames are kept with each, so that no others can be given their id.
        self._by_identity: dict[tuple[ImportSpan | None, int], tuple[Leg, tuple[Frame, ...]]] = {}
        self._of_import: dict[ImportSpan, Leg] = {}
        # Parents come first.
        for span, parent in imports.parents.items():
            self._of_import[span] = self._joined(span.asked_by, span, parent)
        self._of_slice = self._legs_of(timeline)

    def of(self, piece: Slice) -> Leg | None:
        return self._of_slice.get(piece)

    def of_import(self, span: ImportSpan) -> Leg:
        return self._of_import[span]

    def of_frames(self, owner: ImportSpan | None, frames: tuple[Frame, ...]) -> Leg | None:
        """For a stack that was taken during that import."""
        if not frames:
            return self._of_import.get(owner) if owner else None
        # Many slices share one sample's frames, and hashing those is slow.
        if (seen := self._by_identity.get((owner, id(frames)))) is None:
            key = owner, frames
            leg = self._legs.get(key) or self._legs.setdefault(
                key, self._joined(frames, None, owner)
            )
            seen = self._by_identity[owner, id(frames)] = leg, frames
        return seen[0]

    def _joined(
        self, frames: tuple[Frame, ...], importing: ImportSpan | None, within: ImportSpan | None
    ) -> Leg:
        outer, body = self._of_import.get(within) if within else None, body_of(frames)
        for leg in outer.outwards() if outer and body else ():
            if leg.body == body:
                # The stack is still an importer's: a finder, a hook or an extension has no body.
                return self._leg(frames, leg.importing, leg.outer)
        return self._leg(frames, importing, outer)

    def _leg(
        self, frames: tuple[Frame, ...], importing: ImportSpan | None, outer: Leg | None
    ) -> Leg:
        leg = Leg(frames, body_of(frames), importing, outer, outer.own if outer else None)
        depths = [depth for depth, frame in enumerate(frames) if self._own.has(frame.file)]
        if depths and frames[depths[0]].file == STATEMENT:
            # Generated code has the same name as the statement, but never is the outermost.
            others = (depth for depth, frame in enumerate(frames) if frame.file != STATEMENT)
            depths = [] if outer else list(range(max(others, default=-1) + 1, len(frames)))
        if depths:
            leg.own = Spot(leg, depths[0])
        return leg

    def _legs_of(self, timeline: Sequence[Slice]) -> dict[Slice, Leg | None]:
        """A collection or a wait for a CPU has no stack, and takes that of the work around it."""
        legs: dict[Slice, Leg | None] = {}
        seen = {piece: self._seen_leg(piece) for piece in timeline}
        for pieces in (reversed(timeline), timeline):
            source: Slice | None = None
            for piece in pieces:
                if seen[piece]:
                    source, legs[piece] = piece, seen[piece]
                elif piece.state == "running" and piece.phase_kind != "gc":
                    source = None
                elif source and _setting(source) == _setting(piece):
                    legs.setdefault(piece, seen[source])
        for piece in timeline:
            if piece not in legs:
                legs[piece] = self.of_frames(piece.owner, ())
        return legs

    def _seen_leg(self, piece: Slice) -> Leg | None:
        frames, owner = piece.stack.python, piece.stack_owner
        if not frames and isinstance(piece.phase, LibrarySpan) and piece.phase.library:
            frames = piece.phase.library.loaded_by.python
        if piece.phase_kind == "finder":
            frames = frames_in_phase(self._process, piece)
        if not frames:
            is_loading = piece.phase_kind in LOADING_PHASES
            return self.of_frames(piece.owner, ()) if is_loading else None
        leg = self.of_frames(owner, frames)
        return (
            leg
            if owner is piece.owner or (leg and self._may_lend(leg, owner, piece.owner))
            else None
        )

    def _may_lend(self, leg: Leg, lender: ImportSpan | None, borrower: ImportSpan | None) -> bool:
        """A quick module borrows another's sample. That may credit a helper which both call, but
        must not move time to a line that the borrower cannot have been beneath."""
        is_in_lenders_body = leg.own_here and leg.own_here.frame.is_body
        return not is_in_lenders_body and self._own_line_above(lender) == self._own_line_above(
            borrower
        )

    def _own_line_above(self, span: ImportSpan | None) -> Frame | None:
        """None for a module that is own code itself."""
        if span is None or self._own.has(span.origin or ""):
            return None
        own = self._of_import[span].own
        return own.frame if own else None

    def package_of(self, frame: Frame) -> str:
        return package_of(self._modules.of(frame.file))

    @cached_property
    def callers(self) -> dict[str, Frame]:
        """By package, a line of own code that was seen calling it."""
        spots = (leg.own for leg in self._of_slice.values() if leg and leg.own)
        return {
            self.package_of(it.callee): it.frame for it in spots if it.callee and not it.imported
        }

    @cached_property
    def runners(self) -> dict[Frame, str]:
        """The own lines that hand the program over to a framework, each with that framework."""
        found: dict[Frame, str] = {}
        for innermost in (*self._of_import.values(), *self._legs.values()):
            if not (spot := innermost.own_here):
                continue
            for leg in innermost.outwards():
                start = spot.depth if leg is innermost else 0
                for depth in range(start + 1, len(leg.frames)):
                    caller, callee = leg.frames[depth], leg.frames[depth - 1]
                    # A callback alone is no sign of that, unless it is the main script's call.
                    if (leg is not innermost or not leg.outer) and self._hands_over(caller, callee):
                        found[caller] = self.package_of(callee)
        return found

    def runner_in(self, leg: Leg) -> Spot | None:
        """The leg's own line, if what lies beneath it is a framework running the program."""
        own = leg.own_here
        return own if own and own.frame in self.runners else None

    def _hands_over(self, caller: Frame, callee: Frame) -> bool:
        is_library = not (self._own.has(callee.file) or standard_module(callee.file))
        is_call = callee.function not in LAZY_IMPORTERS and not callee.file.startswith("<")
        return self._own.has(caller.file) and is_library and is_call
