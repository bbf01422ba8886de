"""Which module needs which, from every import that ran and not only the first of each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from importdiag.fixes.change import Request
from importdiag.model.report import Import


def is_in_any(name: str, modules: Iterable[str]) -> bool:
    return any(name == module or name.startswith(f"{module}.") for module in modules)


def asks_for(request: Request, modules: Sequence[str]) -> bool:
    names = [request.module, *(f"{request.module}.{name}" for name in request.names)]
    return any(is_in_any(name, modules) for name in names)


class ImportGraph:
    def __init__(self, imports: Sequence[Import], requests: Sequence[Request]) -> None:
        self.requests = requests
        self.self_ms: dict[str, float] = defaultdict(float)
        for row in imports:
            if not row.error:
                self.self_ms[row.name] += row.self_ms
        self.at_start_up = {row.name for row in imports if row.at_start_up and not row.error}
        self._needs: dict[str, set[str]] = defaultdict(set)
        for request in requests:
            parts = request.module.split(".")
            needs = self._needs[request.owner]
            needs.update(".".join(parts[:count]) for count in range(1, len(parts) + 1))
            # `from package import *` imports the submodules in its __all__.
            needs.update(f"{request.module}.{name}" for name in request.names)
        self._everything = self.reached_without([])

    def reached_without(self, modules: Sequence[str]) -> set[str]:
        reached = {"__main__", *self.at_start_up}
        unvisited = list(reached)
        while unvisited:
            for name in self._needs.get(unvisited.pop(), set()) - reached:
                if name in self.self_ms and not is_in_any(name, modules):
                    reached.add(name)
                    unvisited.append(name)
        return reached

    def avoided_without(self, modules: Sequence[str]) -> set[str]:
        """These modules, and whatever nothing else imports."""
        return self._everything - self.reached_without(modules)

    def ms_of(self, modules: Iterable[str]) -> float:
        return sum(self.self_ms[name] for name in modules)

    def ways_into(self, modules: Sequence[str]) -> list[Request]:
        kept = self.reached_without(modules)
        return [each for each in self.requests if each.owner in kept and asks_for(each, modules)]
