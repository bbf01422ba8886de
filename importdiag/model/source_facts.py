"""What the target's source files say. Only names and line numbers are kept, never text."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import field
from typing import Literal, NamedTuple, Protocol

from importdiag.model.dataclass import dataclass

# How a module's body depends on an import. "star" is `from module import *`, and "later" means that
# no line is sure to use it at once. Older recordings have "export" for that too.
UseKind = Literal["base-class", "decorator", "statement", "star", "annotation", "export", "later"]


class Use(NamedTuple):
    file: str
    line: int
    kind: UseKind


class Release(NamedTuple):
    """An installed distribution."""

    name: str
    version: str


class Loop(NamedTuple):
    first_line: int
    last_line: int
    # False if only a count or the clock ends it, or nothing does.
    is_checking: bool = True
    # A for loop or a comprehension, which mostly has an end.
    is_for: bool = False


@dataclass(frozen=True)
class LineFacts:
    # The dotted names that it calls, outermost first, with imported names spelled in full.
    # One that starts with a dot is a method of some other expression.
    calls: tuple[str, ...] = ()
    is_in_loop: bool = False
    # By each package that the line imports from: the first use of the names that it binds. A
    # relative import has the empty name.
    uses: dict[str, Use] = field(default_factory=dict)

    # It begins a class or decorates something, so its calls cannot be made later.
    is_definition: bool = False
    # The names that its import statements bind.
    names: tuple[str, ...] = ()
    # Those around it in its function, innermost first.
    loops: tuple[Loop, ...] = ()

    def use_of(self, module: str) -> Use | None:
        return self.uses.get(module.partition(".")[0]) or next(iter(self.uses.values()), None)


@dataclass
class SourceFacts:
    """What an analysis asked of `SourceFiles`. A question that had no answer is left out."""

    # By file and line.
    lines: dict[str, dict[int, LineFacts]] = field(default_factory=dict)
    # By an installed file.
    releases: dict[str, Release] = field(default_factory=dict)
    # By a word, such as a variable's name: whether the package that should know it does.
    words: dict[str, bool] = field(default_factory=dict)
    # By a package: the lines that import it while they load, of its first importer's owner.
    importers: dict[str, list[Use]] = field(default_factory=dict)
    # By a group of entry points and an installed file: the names that its distribution has there.
    entry_points: dict[str, list[str]] = field(default_factory=dict)


class SourceFiles(Protocol):
    """The files of a run that has just ended. Each method gives None where they cannot tell."""

    def line(self, file: str, line: int) -> LineFacts | None: ...

    def release_of(self, file: str) -> Release | None: ...

    def hold(self, word: str, files: Iterable[str]) -> bool | None: ...

    def importers_of(self, package: str, files: Iterable[str]) -> list[Use] | None: ...

    def entry_points_of(self, file: str, group: str) -> list[str] | None: ...
