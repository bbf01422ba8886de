"""What an untimed run imported, what that changed, and which imported names own code used."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import field
from typing import NamedTuple

from importdiag.model.dataclass import dataclass
from importdiag.model.report import Process


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Origin(NamedTuple):
    # The module that was being imported at the time.
    owner: str
    place: Place
    # The import statement in a module's body that was under way, with a line of 0 if none was.
    statement: Place


class Request(NamedTuple):
    """One import that ran, whether or not its module was already loaded."""

    origin: Origin
    # It is that statement's own, and not one that a function makes on the way.
    is_statement: bool
    module: str
    names: tuple[str, ...]

    @property
    def modules(self) -> list[str]:
        """With the names that it takes, any of which may be a submodule."""
        return [self.module, *(f"{self.module}.{name}" for name in self.names)]


class NameUse(NamedTuple):
    origin: Origin
    # The file that imported the name, and the name with the attributes that were taken from it.
    file: str
    dotted: str


class Effect(NamedTuple):
    """Something that a module changed outside itself, by being imported."""

    actor: str
    # With a line of 0 if that is not known.
    place: Place
    kind: str
    subject: str
    # The module that holds what was changed. Empty for the process.
    home: str


class Binding(NamedTuple):
    """One name that an import statement in a module's body binds."""

    file: str
    line: int
    module: str
    # Empty for `import module`.
    attribute: str
    owner: str

    @property
    def place(self) -> Place:
        return Place(self.file, self.line)

    @property
    def target(self) -> str:
        return f"{self.module}.{self.attribute}" if self.attribute else self.module


@dataclass
class Survey:
    requests: list[Request] = field(default_factory=list)
    uses: list[NameUse] = field(default_factory=list)
    # For own code only. By a statement's place, and its attribute or else its module.
    bound_names: dict[tuple[Place, str], str] = field(default_factory=dict)
    # The first lines of the own functions that ran.
    calls: set[Place] = field(default_factory=set)
    effects: list[Effect] = field(default_factory=list)
    # By module: the lines of own code that were running when it was first imported.
    ways: dict[str, list[Place]] = field(default_factory=dict)
    # The imports that failed, or may have lacked a name. Noted only on request.
    unsure: set[Place] = field(default_factory=set)
    # By a module's file, the files that read its `__dict__`. Not noted together with effects.
    namespace_readers: dict[str, set[str]] = field(default_factory=dict)
    # Effects were looked for, and the class of the exception that kept some from being seen.
    was_observed: bool = False
    failure: str | None = None
    # The target set a trace function of its own, so uses were missed.
    was_displaced: bool = False
    # Tracing paused to save time, so uses may have been missed.
    was_paused: bool = False

    def name_of(self, binding: Binding) -> str | None:
        return self.bound_names.get((binding.place, binding.attribute or binding.module))

    def requested(self) -> set[str]:
        return {request.module for request in self.requests}

    def modules(self) -> set[str]:
        return {name for request in self.requests for name in request.modules}


def read_survey(text: str, absolute: Callable[[str], str]) -> Survey:
    """Of one process. probe/variant/survey.py, effects.py and uses.py write the rows."""

    def place(file: str, line: str) -> Place:
        return Place(absolute(file), int(line))

    def origin(fields: list[str]) -> Origin:
        return Origin(fields[0], place(*fields[1:3]), place(*fields[3:5]))

    survey = Survey()
    for kind, *fields in (row.split("\x1f") for row in text.split("\x1e")[:-1]):
        if kind == "import":
            is_statement, module, *names = fields[5:]
            survey.requests.append(
                Request(origin(fields), bool(is_statement), module, tuple(names))
            )
        elif kind == "use":
            survey.uses.append(NameUse(origin(fields), *fields[5:]))
        elif kind == "binding":
            module, attribute, name = fields[2:]
            survey.bound_names[place(*fields[:2]), attribute or module] = name
        elif kind == "call":
            survey.calls.add(place(*fields))
        elif kind == "effect":
            survey.effects.append(Effect(fields[0], place(*fields[1:3]), *fields[3:]))
        elif kind == "way":
            survey.ways.setdefault(fields[0], list(map(place, fields[1::2], fields[2::2])))
        elif kind == "unsure":
            survey.unsure.add(place(*fields))
        elif kind == "namespace":
            survey.namespace_readers.setdefault(fields[1], set()).add(absolute(fields[0]))
        elif kind == "observing":
            survey.was_observed = True
        elif kind == "unobserved":
            survey.failure = fields[0]
        elif kind == "paused":
            survey.was_paused = True
        elif kind == "displaced":
            survey.was_displaced = True
    return survey


def survey_of(process: Process, surveys: Sequence[Survey]) -> Survey:
    """The one whose imports are most like that process's. A name that another process uses, such
    as a worker, counts as used by this one's program."""
    loaded = {row.name for row in process.imports}
    chosen = min(surveys, key=lambda it: len(loaded ^ it.requested()), default=Survey())
    for other in (survey for survey in surveys if survey is not chosen):
        in_program = (use for use in other.uses if use.origin.owner == "__main__")
        chosen.uses += (use for use in in_program if not use.origin.statement.line)
        chosen.was_displaced |= other.was_displaced
        chosen.was_paused |= other.was_paused
    return chosen
