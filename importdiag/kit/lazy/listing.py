"""Writes down what was deferred, and the costliest unused imports that had to stay."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection

from importdiag.fixes.change import Edit
from importdiag.fixes.source import Sources
from importdiag.fixes.survey import Binding, Place
from importdiag.kit.lazy.choosing import WORTH_MS, Chooser
from importdiag.kit.lazy.deferrals import Deferrals, HeavyImport
from importdiag.kit.lazy.editing import edited_source
from importdiag.kit.lazy.needs import Needs
from importdiag.kit.lazy.proving import Proof


def deferrals_of(
    proof: Proof | None, needs: Needs, sources: Sources, chooser: Chooser, unused: Collection[str]
) -> Deferrals:
    """`unused` are the modules that the run could have done without, effects aside."""
    result, by_file = Deferrals(), dict[str, list[Edit]]()
    if proof:
        for edit in proof.change.edits:
            by_file.setdefault(edit.file, []).append(edit)
        result.edited = {it: edited_source(sources.of(it), by_file[it]) for it in by_file}
        result.avoided = proof.avoided
        result.deferred = [row for _, row in _rows(needs, proof.choice.deferred, proof.avoided)]
    still_loaded = set(unused) - result.avoided
    for binding, row in _rows(needs, chooser.reasons, still_loaded, innermost=True):
        row.reason = chooser.reasons[binding]
        result.kept += [row] * (row.ms >= WORTH_MS)
    return result


def _rows(
    needs: Needs, bindings: Collection[Binding], modules: Collection[str], innermost: bool = False
) -> list[tuple[Binding, HeavyImport]]:
    """One for each statement, costliest first. A module counts for the outermost that led to it,
    or else for the innermost."""
    ms, first = Counter[Place](), dict[Place, Binding]()
    for module in sorted(modules):
        way = needs.way_to(module)[:: -1 if innermost else 1]
        if binding := next((it for it in way if it in bindings), None):
            ms[binding.place] += needs.self_ms[module]  # type: ignore[assignment]
            first.setdefault(binding.place, binding)
    for binding in bindings:
        first.setdefault(binding.place, binding)
    rows = []
    for place, binding in first.items():
        module = binding.target if binding.target in needs.self_ms else binding.module
        rows.append((binding, HeavyImport(module, *place, round(ms[place], 3))))
    return sorted(rows, key=lambda it: (-it[1].ms, it[0]))
