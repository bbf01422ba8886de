"""Importing a submodule makes it an attribute of its package, and other code relies on that."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache
from itertools import pairwise

from importdiag.fixes.deferring.hazards import Hazards
from importdiag.fixes.import_graph import Node, is_in_any, with_packages
from importdiag.fixes.survey import Binding, Effect, Place

IMPORTS = re.compile(r"(?m)^[ \t]*(?:from [\w.]+ )?import (?:\([^)]*|.*)")
# Comments and strings are matched too, so that they are passed over.
DOTTED = re.compile(
    r"""#.*|(?s:"{3}.*?"{3}|'{3}.*?'{3})|"[^"\n]*"|'[^'\n]*'|(?<![\w.])([^\W\d]\w*(?:\.\w+)+)"""
)


# In a project with more text than this, only the files that ran are searched.
MOST_SEARCHED = 20_000_000


def taken_for_granted(hazards: Hazards) -> Iterator[Effect]:
    """Each submodule that a file of the project uses, though only another file imports it."""
    graph, loaded_with = hazards.graph, cache(lambda it: hazards.graph.reached_from([it], ()))
    texts = hazards.project.texts
    if sum(map(len, texts.values())) > MOST_SEARCHED:
        texts = {file: hazards.text_of(file) for file in sorted(hazards.project.files)}
    by_ending: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for module in graph.self_ms:
        by_ending[tuple(module.split(".")[-2:])].append(module)
    for file, text in texts.items():
        statements = "\n".join(IMPORTS.findall(text))
        named = set(re.findall(r"\w+", statements))
        aliases = {alias: name for name, alias in re.findall(r"(\w+) as (\w+)", statements)}
        starts = {}
        for match in DOTTED.finditer(text):
            is_formatted = text[match.start() - 1 : match.start()] == "f" and not match[1]
            fields = " ".join(re.findall(r"\{(.*?)\}", match[0])) if is_formatted else ""
            starts.update({it: match.start() for it in (match[1], *DOTTED.findall(fields)) if it})
        for dotted, start in starts.items():
            first, *rest = dotted.split(".")
            for pair in pairwise([aliases.get(first, first), *rest]) if first in named else ():
                for module in by_ending.get(pair, ()) if pair[1] not in named else ():
                    package = module.rpartition(".")[0]
                    # An own package goes on serving those that it loads itself.
                    if module not in loaded_with(package):
                        line = 1 + text.count("\n", 0, start)
                        yield Effect(module, Place(file, line), "submodule", "", package)


class OwnSubmodules:
    def __init__(self, hazards: Hazards) -> None:
        self._hazards, self._graph = hazards, hazards.graph
        self._packages = [
            it for it, file in self._graph.origins.items() if file.endswith("__init__.py")
        ]
        self._before = cache(self._loaded_with)

    def _loaded_with(self, package: str, deferred: Collection[Binding] = ()) -> Collection[Node]:
        return self._graph.reached_from(with_packages(package), deferred)

    def lost(self, deferred: Collection[Binding]) -> dict[str, set[str]]:
        """By package, the submodules that importing it, or one above it, no longer brings."""
        edited = {binding.owner.partition(".")[0] for binding in deferred}
        lost: dict[str, set[str]] = defaultdict(set)
        for package in (it for it in self._packages if it.partition(".")[0] in edited):
            if any(binding in self._before(package) for binding in deferred):
                after = self._loaded_with(package, deferred)
                for module in (it for it in self._before(package) if it not in after):
                    parent, _, name = module.rpartition(".") if isinstance(module, str) else "..."
                    if parent in after and is_in_any(parent, [package]):
                        lost[parent].add(name)
        return lost
