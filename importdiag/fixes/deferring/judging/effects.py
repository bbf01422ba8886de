"""Which of the effects that were observed somebody could miss, and which imports bring them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache, cached_property

from importdiag.fixes.deferring.hazards import Hazards
from importdiag.fixes.deferring.judging.cycles import entered_cycles
from importdiag.fixes.deferring.judging.statements import Statements
from importdiag.fixes.deferring.judging.submodules import taken_for_granted
from importdiag.fixes.import_graph import Node, with_packages
from importdiag.fixes.survey import Binding, Effect, Survey
from importdiag.model.imports import package_of

DOINGS = {
    "environment": "sets the variable {}",
    "folder": "changes the working folder",
    "umask": "sets the umask",
    "signal": "sets a signal handler",
    "exit handler": "registers an exit handler",
    "context": "sets the context variable {}",
    "thread": "starts a thread",
    "socket timeout": "sets the sockets' default timeout",
    "recursion limit": "sets the recursion limit",
    "switch interval": "sets the threads' switch interval",
    "collector": "tunes the garbage collector",
    "locale": "sets the locale",
    "readline": "changes how input() reads",
    "warnings": "filters warnings",
    "logging": "configures logging",
    "logger": "configures the logger {}",
    "random": "seeds random",
    "numpy random": "seeds numpy.random",
    "draw": "draws random numbers, which the project seeds",
    "file": "creates or changes a file",
    "database": "opens a database",
    "connection": "opens a connection",
    "registration": "registers something in {}",
    "table": "changes {}",
    "attribute": "sets {}",
    "subclass": "adds a subclass of {}, whose subclasses the project looks up",
    "call": "calls {} for its effect",
    "check": "makes a check that may raise",
    "program": "runs a program",
    "cycle": "enters a cycle of imports with {}, which may not work from its other end",
    "variable read": "reads {}, which the program may set later",
    "relative path": "reads a relative path, and the program changes its folder",
    "new logger": "makes the logger {}, which the program's logging configuration disables",
    "unknown": "may change tables, of which there were too many by then to compare",
    "moment": "keeps what {} gives at that moment",
}
# A dependency does these for its own sake. They count only against dropping its import for good.
OF_ITS_OWN = ("exit handler", "logger", "context", "readline")
# Any arithmetic with a Decimal sets this, if it is the first.
DECIMALS = ("current_context", "decimal_context")
# These count only if the program has such code.
ONLY_WITH = {
    "draw": r"seed\w*\(",
    "relative path": r"chdir\(",
    "new logger": r"(?s)\A(?!.*disable_existing_loggers).*(dict|file)Config\(",
}
SETS_A_VARIABLE = re.compile(
    r"""environ\[(?:['"](\w+)['"]|.*)\] *=(?!=)|"""
    r"""environ\.(?:setdefault|update|pop)\((?:['"](\w+))?|"""
    r"load_dotenv\("
)
HANDED_ON = re.compile(r"\((?<!issubclass\()(?:\w+\.)*(_*[A-Z]\w*)[,)]")
SEARCHES = re.compile(r"([\w\])]+)\.__subclasses__")


def told(effect: Effect) -> str:
    place = effect.place if effect.place.line else effect.place.file
    if effect.kind == "submodule":
        return f"{f'{place} uses' if place else 'code may use'} {effect.actor} without importing it"
    doing = DOINGS[effect.kind].format(effect.subject or "the environment")
    return f"importing {effect.actor} {doing}" + (f" ({place})" if place else "")


def _obscurity(effect: Effect) -> tuple[bool, ...]:
    """One statement often makes several changes, of which the reader is shown the plainest."""
    is_vague = effect.kind in ("table", "attribute")
    return (
        effect.kind in ("program", "variable read"),
        is_vague,
        effect.kind == "call",
        "._" in effect.subject,
        not effect.place.line,
    )


class Effects:
    def __init__(self, hazards: Hazards, survey: Survey, own: Collection[str]) -> None:
        """The survey took the `own` files as own code."""
        self._hazards, self._graph, self._survey, self._own = hazards, hazards.graph, survey, own
        self._statements = Statements(hazards, survey, own)
        self._observed: dict[str, list[Effect]] = defaultdict(list)
        for effect in (*survey.effects, *entered_cycles(hazards)):
            self._observed[effect.actor].append(effect)
        self._of, self._first_loads = cache(self._effects_of), cache(self._loaded_first_by)
        self._loaded_with = cache(self._modules_loaded_with)

    @property
    def why_unknown(self) -> str | None:
        if self._survey.was_displaced:
            return "the target has a tracer of its own, such as a debugger or coverage"
        if self._survey.failure:
            return f"the observer met {self._survey.failure}"
        return (
            None
            if self._survey.was_observed
            else "a run with the observer failed, or did not fit into the --budget"
        )

    def is_own(self, module: str) -> bool:
        return self._hazards.file_of(module) in self._own

    def first_of(self, binding: Binding, is_dropped: bool) -> Effect | None:
        """That would come later, or never, without it: in this run, or for whoever imports its
        module by itself. A dependency's comes last, as it is the weakest reason."""
        first, ways = self._first_loads(binding.owner).get(binding, ()), self._survey.ways
        beneath = self._graph.beneath(binding)
        brought = [it for it in beneath if it in first or binding.place in ways.get(it, ())]
        others = [module for module in brought if not self.is_own(module)]

        def effects() -> Iterator[Effect]:
            yield from (it for module in filter(self.is_own, brought) for it in self._of(module))
            yield from (self._relied_on[it] for it in brought if it in self._relied_on)
            yield from (it for module in others for it in self._of(module))
            for module in others if is_dropped else ():
                if package_of(module) == package_of(binding.module):
                    yield from filter(self._is_of_its_own, self._observed[module])

        return next((it for it in effects() if self._could_be_missed(it, binding.owner)), None)

    def _loaded_first_by(self, owner: str) -> dict[Binding, Collection[Node]]:
        graph, known = self._graph, self._graph.loaded_before(owner)
        first: dict[Binding, Collection[Node]] = {}
        for binding in graph.bindings_of(owner):
            first[binding] = graph.reached_from([binding], (), known)
            known.update(first[binding])
        return first

    def _could_be_missed(self, effect: Effect, owner: str) -> bool:
        """Not if the module that holds the change cannot be had without the one that makes it."""
        return not effect.home or effect.actor not in self._loaded_with(effect.home, owner)

    def _modules_loaded_with(self, home: str, owner: str) -> Collection[Node]:
        """The owner and its packages do not count, as their imports may be put off."""
        edited = set(with_packages(owner))
        return self._graph.reached_from(set(with_packages(home)) - edited, (), edited)

    def _effects_of(self, module: str) -> list[Effect]:
        observed = filter(self._counts, self._observed[module])
        return sorted([*observed, *self._statements.effects_of(module)], key=_obscurity)

    def _is_of_its_own(self, effect: Effect) -> bool:
        is_hook = effect.kind in ("table", "registration") and effect.home == "sys"
        return (is_hook or effect.kind in OF_ITS_OWN) and not self.is_own(effect.actor)

    def _counts(self, effect: Effect) -> bool:
        if effect.kind == "subclass":
            return any(self._may_find(effect, *search) for search in self._searches)
        if effect.kind in ONLY_WITH:
            return self._hazards.program_has(ONLY_WITH[effect.kind])
        if effect.kind == "variable read":
            # A library reads dozens, so only one that the program names counts against it.
            names = self._variables_set
            may_be_any = self.is_own(effect.actor) and ("" in names or not effect.subject)
            return bool(names) and (effect.subject in names or may_be_any)
        if effect.kind == "context" and effect.subject in DECIMALS:
            return False
        if effect.kind == "logger" and effect.subject == effect.actor:
            return effect.place.file.endswith("__init__.py") and self.is_own(effect.actor)
        return not self._is_of_its_own(effect)

    def _may_find(self, effect: Effect, file: str, name: str) -> bool:
        """Whether `name.__subclasses__` in that file may be asked of the effect's base class."""
        if name.lstrip("_")[:1].isupper():
            return name == effect.subject
        if not self.is_own(effect.home):
            return False
        # A method's `cls` is of its own file. A helper's may be any class that is handed to a call.
        is_at_home = file == self._hazards.project.source_of(self._hazards.file_of(effect.home))
        return is_at_home or effect.subject in self._handed_on

    @cached_property
    def _handed_on(self) -> set[str]:
        texts = self._hazards.program_texts.values()
        rows = (row for text in texts for row in text.split("\n") if "class " not in row)
        return {name for row in rows for name in HANDED_ON.findall(row)}

    @cached_property
    def _searches(self) -> list[tuple[str, str]]:
        texts = self._hazards.program_texts.items()
        searching = ((file, text) for file, text in texts if "__subclasses__" in text)
        return [(file, name) for file, text in searching for name in SEARCHES.findall(text)]

    @cached_property
    def _variables_set(self) -> set[str]:
        """With the empty name if a function or the main block may set any."""
        names = set()
        for text in self._hazards.program_texts.values():
            for match in SETS_A_VARIABLE.finditer(text) if "env" in text else ():
                is_indented = text[text.rfind("\n", 0, match.start()) + 1].isspace()
                name = match[1] or match[2] or ""
                names.update([name] if name or is_indented else [])
        return names

    @cached_property
    def _relied_on(self) -> dict[str, Effect]:
        return {effect.actor: effect for effect in taken_for_granted(self._hazards)}
