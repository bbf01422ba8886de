"""A cycle of imports that takes names may work from one end only, so that end must come first."""

from __future__ import annotations

from collections.abc import Iterator

from importdiag.fixes.deferring.hazards import Hazards
from importdiag.fixes.import_graph import is_in_any
from importdiag.fixes.survey import Binding, Effect


def entered_cycles(hazards: Hazards) -> Iterator[Effect]:
    """Each own module that a module beneath it imports again, if others import that one too."""
    graph = hazards.graph

    def takes_a_name(binding: Binding) -> bool:
        return binding in graph.used or (
            bool(binding.attribute) and binding.target not in graph.self_ms
        )

    def has_other_entry(last: str, first: str) -> bool:
        ways, file = graph.survey.ways, hazards.file_of(first)
        on_the_way = {place.file for place in ways[last]} | {hazards.file_of(last)}
        rest = {
            module
            for module, way in ways.items()
            if hazards.file_of(module) in on_the_way and file in (place.file for place in way)
        }
        outside = (it for it in graph.survey.requests if it.origin.owner not in {first, *rest})
        names = "|".join(module.rpartition(".")[2] for module in rest)
        in_a_function = rf"(?m)^[ \t]+(from|import) .*\b({names})\b"
        return any(rest.intersection(it.modules) for it in outside) or hazards.program_has(
            in_a_function
        )

    for module, way in graph.survey.ways.items():
        for back in graph.bindings_of(module) if hazards.is_own(module) else ():
            first = hazards.module_behind(back)
            # A package always comes before its submodules.
            if is_in_any(module, [first]):
                continue
            places = [place for place in way if place.file == hazards.file_of(first)]
            forth = (it for place in places for it in graph.at_place.get(place, ()))
            if places and any(map(takes_a_name, [back, *forth])) and has_other_entry(module, first):
                yield Effect(first, places[0], "cycle", module, module.rpartition(".")[0])
