"""What needs what in one run, from every import that ran and not only the first of each.

A module needs its import statements, unless they are deferred. A deferred one is needed by
whoever uses its name. So what a set of deferrals saves is whatever can no longer be reached.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from importdiag.fixes.survey import Binding, NameUse, Origin, Place, Survey
from importdiag.model.report import Import

# A module, or one name of an import statement.
Node = str | Binding


def is_in_any(name: str, modules: Iterable[str]) -> bool:
    return any(name == module or name.startswith(f"{module}.") for module in modules)


def with_packages(module: str) -> Iterator[str]:
    parts = module.split(".")
    return (".".join(parts[:count]) for count in range(1, len(parts) + 1))


class ImportGraph:
    def __init__(
        self,
        imports: Sequence[Import],
        survey: Survey,
        counts: Callable[[NameUse], bool] = lambda use: True,
        tells_submodules_apart: bool = True,
    ) -> None:
        """`import a.b` and `import a.c` bind one name; a use of `a.b` may count for both."""
        self.survey, self._tells_submodules_apart = survey, tells_submodules_apart
        self.self_ms: dict[str, float] = defaultdict(float)
        # A server may be ready, and be stopped, while a module's body still runs.
        loaded = [row for row in imports if row.error in (None, "unfinished")]
        for row in loaded:
            self.self_ms[row.name] += row.self_ms
        self.origins = {row.name: row.origin for row in loaded if row.origin}
        self.at_start_up = {row.name for row in imports if row.at_start_up and not row.error}
        # With the line that has the need.
        self._needs: dict[Node, dict[Node, Place]] = defaultdict(dict)
        self._bindings_of: dict[str, list[Binding]] = defaultdict(list)
        self.at_place: dict[Place, list[Binding]] = defaultdict(list)
        self.in_file: dict[str, list[Binding]] = defaultdict(list)
        self.named: dict[tuple[str, str], list[Binding]] = defaultdict(list)
        self.used: set[Binding] = set()
        self._add_requests()
        for use in filter(counts, survey.uses):
            self._add_use(use)
        self.everything = self.reached()

    def _add_requests(self) -> None:
        others = []
        for request in self.survey.requests:
            if not request.is_statement or request.names == ("*",):
                others.append(request)
            elif request.module != "__future__":
                owner, place, _ = request.origin
                for name in request.names or [""]:
                    self._add_binding(Binding(*place, request.module, name, owner))
        for request in others:
            # Such as what a package's lazy `__getattr__` imports for `from package import name`.
            holders = self._holders(request.origin, request.module)
            for module in request.modules:
                for holder in holders:
                    self._add_need(holder, module, request.origin.place)

    def _add_binding(self, binding: Binding) -> None:
        self._bindings_of[binding.owner].append(binding)
        self.at_place[binding.place].append(binding)
        self.in_file[binding.file].append(binding)
        self._add_need(binding, binding.target, binding.place)
        if name := self.survey.name_of(binding):
            self.named[binding.file, name].append(binding)

    def _add_need(self, holder: Node, module: str, place: Place) -> None:
        for name in with_packages(module):
            if name in self.self_ms:
                self._needs[holder].setdefault(name, place)

    def _holders(self, origin: Origin, subject: str) -> Sequence[Node]:
        """What goes on during an import statement is put off with it."""
        bindings = [
            it for it in self.at_place.get(origin.statement, ()) if it.owner == origin.owner
        ]
        named = [it for it in bindings if it.attribute == subject or it.target == subject]
        return named or bindings or [origin.owner]

    def _add_use(self, use: NameUse) -> None:
        name = use.dotted.partition(".")[0]
        bindings = self.named.get((use.file, name), [])
        if self._tells_submodules_apart and bindings[1:]:
            bindings = [
                it
                for it in bindings
                if it.attribute
                or not it.module.startswith(f"{name}.")
                or is_in_any(use.dotted, [it.module])
                or is_in_any(it.module, [use.dotted])
            ] or bindings
        self.used.update(bindings)
        for holder in self._holders(use.origin, name):
            for binding in bindings:
                self._needs[holder].setdefault(binding, use.origin.place)

    def bindings_of(self, module: str) -> Sequence[Binding]:
        """In the order in which they ran."""
        return self._bindings_of.get(module, ())

    def beneath(self, binding: Binding) -> list[str]:
        """All the modules that it needs, loaded already or not, but for its own packages."""
        reached = self.reached_from([binding], (), set(with_packages(binding.owner)))
        return [node for node in reached if isinstance(node, str)]

    def loaded_before(self, module: str) -> set[Node]:
        """Itself, and all that its packages load, were it imported by itself."""
        *packages, _ = with_packages(module)
        return {module, *self.reached_from(packages, (), {module})}

    def needs_of(self, node: Node, deferred: Collection[Binding] = ()) -> list[Node]:
        bindings = self._bindings_of.get(node, ()) if isinstance(node, str) else ()
        kept = [it for it in bindings if it not in deferred] if deferred else bindings
        return [*self._needs.get(node, ()), *kept]

    def reached_from(
        self, starts: Iterable[Node], deferred: Collection[Binding], known: Collection[Node] = ()
    ) -> dict[Node, Node | None]:
        """What these need besides `known`, nearest first, each with the node that needs it."""
        reached: dict[Node, Node | None] = dict.fromkeys(starts)
        queue = list(reached)
        for node in queue:
            for needed in self.needs_of(node, deferred):
                if needed not in reached and needed not in known:
                    reached[needed] = node
                    queue.append(needed)
        return reached

    def reached(
        self, deferred: Collection[Binding] = (), without: Collection[Node] = ()
    ) -> dict[Node, Node | None]:
        return self.reached_from(["__main__", *sorted(self.at_start_up)], deferred, without)

    def avoided(
        self, deferred: Collection[Binding] = (), without: Collection[Node] = ()
    ) -> set[str]:
        """The modules that the run would no longer load."""
        rest = self.everything.keys() - self.reached(deferred, without).keys()
        return {node for node in rest if isinstance(node, str)}

    def modules_in(self, packages: Sequence[str]) -> set[str]:
        return {name for name in self.self_ms if is_in_any(name, packages)}

    def ms_of(self, nodes: Iterable[Node]) -> float:
        return sum(self.self_ms.get(node, 0) for node in nodes if isinstance(node, str))

    def place_of(self, holder: Node, needed: Node) -> Place | None:
        """The line with that need. None where a module merely runs its import statement."""
        return self._needs.get(holder, {}).get(needed)

    def in_cycles(self, modules: Collection[str]) -> list[str]:
        """Those that come back to themselves by way of the others."""
        outside = self.self_ms.keys() - set(modules)

        def is_in_a_cycle(module: str) -> bool:
            return module in self.reached_from(self.needs_of(module), (), outside)

        return list(filter(is_in_a_cycle, modules))
