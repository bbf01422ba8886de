"""Finds the modules that the program could miss, were they not loaded."""

from __future__ import annotations

import re
import sys
from collections.abc import Collection, Iterator
from functools import cache, cached_property

from importdiag.fixes.deferring.hazards import Hazards
from importdiag.fixes.deferring.judging.effects import SEARCHES, Effects
from importdiag.fixes.deferring.judging.judge import POOLS
from importdiag.fixes.deferring.judging.statements import Statements
from importdiag.fixes.import_graph import Node, with_packages
from importdiag.fixes.survey import Binding, Effect, Place, Survey
from importdiag.kit.lazy.dependencies import Dependencies
from importdiag.kit.lazy.needs import Needs
from importdiag.model.imports import package_of

DOCUMENTS = re.compile(r"((add|set)_?\w*doc(str\w*)?|__(doc|module|name|qualname)__)$")

# The standard library keeps these in native code or in private tables, which are not compared.
SETS_THE_STANDARD = re.compile(
    r"(?!atexit|os\.|logging|warnings|multiprocessing\.util)[\w.]+\."
    r"(register\w*|set\w+|add_type|field_size_limit|enable|pickle|install_\w+)$"
)
SETS_DECIMALS = re.compile(r"getcontext\(\)\.\w+")
NAMES_A_MODULE = re.compile(r"sys\.modules\[(?!.*__name__).*\] *= ?")
COPIES_MODULES = re.compile(r"(?s)for \w+ in \w+\(sys\.modules\b.{0,400}sys\.modules\[[^\n]*\] = ")


class Missing(Effects):
    def __init__(
        self,
        hazards: Hazards,
        needs: Needs,
        dependencies: Dependencies,
        observed: Survey,
        suspects: Collection[str],
    ) -> None:
        """`observed` has the changes of each of the `suspects`, told apart."""
        super().__init__(hazards, observed, hazards.project.files)
        self._needs, self._dependencies = needs, dependencies
        self.suspects = suspects
        self._written = Statements(hazards, Survey(), set(dependencies.files.values()))
        self._calls_of = cache(self._calls_in)
        for entry, module in dict.fromkeys(needs.cycles()):
            # It is safe if the module's package enters the cycle too, as that comes first.
            home = module.rpartition(".")[0] or "__main__"
            if not hazards.is_standard(module):
                self._observed[entry.owner].append(
                    Effect(entry.owner, entry.place, "cycle", module, home)
                )

    def of_the_process(self) -> Iterator[Effect]:
        """These must come when they did, even if their module is loaded later anyway."""
        for module in list(self._observed):
            yield from (it for it in self._of(module) if not it.home)
        # As requests does, to offer urllib3's modules under its own name too.
        for file in self._dependencies.files.values():
            text = self._hazards.text_of(file)
            if "sys.modules[" in text and COPIES_MODULES.search(text):
                named = set(re.findall(r"""['"](\w+)['".]""", text))
                copied = (it for it in sorted(self.suspects) if package_of(it) in named)
                yield from (Effect(it, Place(file, 0), "submodule", "", "") for it in copied)
        # After the main thread's end, these fail to import.
        yield from (Effect(it, Place("", 0), "exit handler", "", "") for it in sorted(POOLS))

    def in_tables(self, put_off: Collection[str], deferred: Collection[Binding]) -> list[Effect]:
        """Not those whose table cannot be had without the module that changes it."""
        actors = sorted(it for it in put_off if self._of(it))
        reach = self._needs.among(actors, deferred)
        effects = (it for actor in actors for it in self._of(actor))
        return [it for it in effects if not reach.has(it.home, it.actor)]

    def is_inside(self, effect: Effect, put_off: Collection[str]) -> bool:
        """Whether a package does it to itself, of which nothing is loaded."""
        package = package_of(effect.actor)
        is_a_change = effect.kind != "cycle"
        return is_a_change and package in put_off and package == package_of(effect.home)

    def in_native_code(self, put_off: Collection[str], loaded: Collection[Node]) -> list[Effect]:
        """A call whose result is thrown away may change what no comparison sees."""
        calls = (it for module in sorted(put_off) for it in self._calls_of(module))
        return [it for it in calls if not it.home or (it.home in loaded and it.home not in put_off)]

    def _calls_in(self, module: str) -> list[Effect]:
        found = []
        for effect in self._written.written_in(module):
            homes = (it for it in with_packages(effect.subject) if it in self._needs.self_ms)
            home = max(homes, key=len, default="")
            # A comparison takes a number that grows by one for a counter.
            is_an_act = effect.kind in ("call", "attribute") and not DOCUMENTS.search(
                effect.subject
            )
            if is_an_act and home and not self._hazards.is_standard(home):
                found.append(effect._replace(home=home))
            elif self._sets_the_standard(effect):
                found.append(effect._replace(home=""))
        return found

    def _sets_the_standard(self, effect: Effect) -> bool:
        """What it registers for a class of its own is of no use before that class exists."""
        text = self._hazards.text_of(effect.place.file)
        line = "".join(text.split("\n")[effect.place.line - 1 : effect.place.line])
        if effect.kind != "call":
            return bool(SETS_DECIMALS.search(line) or NAMES_A_MODULE.search(line))
        first = re.search(r"\((\w+)[,)]", line)
        is_for_its_own = first and re.search(rf"\bclass {first[1]}\b", text)
        is_standard = package_of(effect.subject) in sys.stdlib_module_names
        return bool(is_standard and SETS_THE_STANDARD.match(effect.subject) and not is_for_its_own)

    def _is_of_its_own(self, effect: Effect) -> bool:
        """Nobody looks through a kit's edits, so what may be another's counts as an effect."""
        is_anothers = package_of(effect.subject) != package_of(effect.actor)
        is_shared = effect.kind == "context" or (effect.kind == "logger" and is_anothers)
        return super()._is_of_its_own(effect) and not is_shared

    def _may_find(self, effect: Effect, file: str, name: str) -> bool:
        if name.lstrip("_")[:1].isupper():
            return name == effect.subject
        return file == self._hazards.file_of(effect.home) or super()._may_find(effect, file, name)

    @cached_property
    def _searches(self) -> list[tuple[str, str]]:
        hazards = self._hazards
        texts = {it: hazards.text_of(it) for it in self._dependencies.files.values()}
        searching = (it for it in (texts | hazards.program_texts).items() if "__subcl" in it[1])
        return [(file, name) for file, text in searching for name in SEARCHES.findall(text)]
