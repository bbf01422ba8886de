"""Finds the line to change: where the code that asked for the work calls the code that does it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import dropwhile
from typing import NamedTuple

from importdiag.analysis.advice.slow_calls import SlowCall, cheap_form, slow_call_in
from importdiag.analysis.case import Case, grouped, heaviest
from importdiag.analysis.module_names import standard_module
from importdiag.analysis.timeline.slices import MAJORITY, Slice, total_ms
from importdiag.analysis.tree.call_names import usual_spot
from importdiag.analysis.tree.routes import Leg, Spot

# A line with less of a finding's time than this is named only if its authors' code has most.
LEAST_SHARE = 0.25


class Fix(NamedTuple):
    spot: Spot
    # The finding's time that passes through that line, whoever called it.
    spots: dict[Slice, Spot]
    # The advice on a well-known slow call.
    cheap_form: str | None = None


def asking_spot(case: Case, leg: Leg) -> Spot | None:
    """The innermost line of the code that asked: own code, or else the package being imported."""
    frames, own = leg.frames, leg.own_here
    if own and own.frame not in case.routes.runners:
        return own
    depths = [
        depth
        for depth, frame in enumerate(frames[: own.depth if own else None])
        if not (frame.file.startswith("<") or case.own.is_launcher(frame.file))
    ]
    outside = [depth for depth in depths if not standard_module(frames[depth].file)]
    # The standard library asks for work only in its own modules' bodies.
    candidates = outside or (depths if leg.outer else [])
    if not candidates:
        return None
    packages = [case.routes.package_of(frames[depth]) for depth in candidates]
    # A command's own package may be called through a library such as click.
    launched = [] if leg.outer else [name for name in packages if name in case.own.launched]
    asker = (launched or packages)[-1]
    return Spot(leg, candidates[packages.index(asker)])


def innermost_spot(case: Case, leg: Leg) -> Spot | None:
    """For work that is itself the fault, as a sleep is."""
    for depth, frame in enumerate(leg.frames):
        if not (frame.file.startswith("<") or standard_module(frame.file)):
            return Spot(leg, depth)
    return asking_spot(case, leg)


def leg_of(case: Case, piece: Slice) -> Leg | None:
    """None if only the module is known, and not its line."""
    if piece.stack.python:
        return case.routes.of_frames(piece.stack_owner, piece.stack.python)
    return case.routes.of(piece) if piece.phase else None


def fix_of(
    case: Case, pieces: Sequence[Slice], pick: Callable[[Case, Leg], Spot | None] = asking_spot
) -> Fix | None:
    by_leg = grouped(pieces, lambda piece: leg_of(case, piece))
    seen_ms = sum(map(total_ms, by_leg.values()))
    known: dict[SlowCall, dict[Slice, Spot]] = {}
    spots: dict[Slice, Spot] = {}
    for leg, its_pieces in by_leg.items():
        if found := slow_call_in(case, leg):
            known.setdefault(found[0], {}).update(dict.fromkeys(its_pieces, found[1]))
        if spot := pick(case, leg):
            spots.update(dict.fromkeys(its_pieces, spot))
    for call, its_spots in known.items():
        is_most = total_ms(its_spots) > MAJORITY * seen_ms
        if is_most and (advice := cheap_form(case, call, list(its_spots))):
            return _costliest(its_spots)._replace(cheap_form=advice)
    if not spots:
        return None
    fix = _costliest(spots)
    party = party_of(case, fix.spot)
    by_them = total_ms(piece for piece, spot in spots.items() if party_of(case, spot) == party)
    stands_out = total_ms(fix.spots) >= LEAST_SHARE * seen_ms or by_them > MAJORITY * seen_ms
    return fix if stands_out else None


def fix_on(case: Case, leg: Leg, pieces: Sequence[Slice]) -> Fix | None:
    """For time that has no stacks, from the one that was recorded when its call began."""
    found = slow_call_in(case, leg)
    if found and (advice := cheap_form(case, found[0], pieces)):
        return Fix(found[1], {}, advice)
    spot = asking_spot(case, leg)
    return Fix(spot, {}) if spot else None


def party_of(case: Case, spot: Spot) -> str | None:
    """The package whose maintainers can change that line. None for own code."""
    return None if case.own.has(spot.frame.file) else case.routes.package_of(spot.frame)


def _costliest(spots: dict[Slice, Spot]) -> Fix:
    place = heaviest(spots, lambda piece: spots[piece].place)
    on_line = {piece: spot for piece, spot in spots.items() if spot.place == place}
    by_caller = grouped(on_line, lambda piece: _callers(on_line[piece]))
    usual = usual_spot({piece: on_line[piece] for piece in next(iter(by_caller.values()))})
    return Fix(usual, on_line)


def _callers(spot: Spot) -> tuple[object, ...]:
    """A comprehension is called by its own line."""
    outer = spot.leg.frames[spot.depth + 1 :]
    return (spot.leg.outer, *dropwhile(lambda it: (it.file, it.line) == spot.place, outer))


def count_callers(fix: Fix) -> int:
    """A lower bound, as only the sampled ones are known."""

    def in_its_thread(piece: Slice, spot: Spot) -> tuple[object, ...]:
        waiting = piece.waiter.stack.python if piece.waiter else ()
        return tuple(caller for caller in _callers(spot) if caller not in waiting)

    return len({in_its_thread(*pair) for pair in fix.spots.items()})
