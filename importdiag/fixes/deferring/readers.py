"""What the rest of a project, its tests included, does with one module's names."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from importdiag.capture.source.parsing import parse
from importdiag.fixes.deferring.importing_file import running_statements
from importdiag.fixes.survey import Place
from importdiag.model.paths import is_within

# Among the names taken from a module: some code asks for a list of them all.
LISTING = "__dir__"
# Before the type in `name: module.Class = value`.
ANNOTATED = re.compile(r"(^\s*(?!else:|try:)\b[\w.]+|[(,] ?\w+): [\w.| ]*$")
NAMES = r"[ \t]+import[ \t]+(\([^)]*|.+)"


def names_taken(module: str, folder: str | None, texts: Mapping[str, str]) -> set[str]:
    """By text alone, so it errs towards too many. `*` stands for a star import, and `folder` is
    the module's own if it is a package."""
    last = re.escape(module.rpartition(".")[2])
    found: list[str] = []
    for file, text in texts.items():
        if folder and is_within(file, folder):
            found += re.findall(rf"from \.+{NAMES}", text)
        if last in text:
            taken = re.findall(rf"{last}{NAMES}", text)
            found += (it for it in taken if it[0] != "*" or _runs_a_star(module, text))
            for spelling in _spellings(last, text):
                found += _attributes_of(spelling, spelling == module, text)
                listings = (rf"{call}\((\w+\.)*{spelling}[,)]" for call in ("dir", "getmembers"))
                found += (LISTING for pattern in listings if re.search(pattern, text))
    return set(re.findall(r"\w+|\*", " ".join(found)))


def ways_of_searching(module: str, texts: Iterable[str]) -> set[str]:
    """LISTING if the module is handed on or named in a string, so that any name may be asked for,
    and `__dict__` if its names are read past `__getattr__`."""
    last, found = re.escape(module.rpartition(".")[2]), set()
    for text in (text for text in texts if last in text):
        if re.search(rf"""(?<!getLogger\()['"]{re.escape(module)}['"]""", text):
            found.add(LISTING)
        is_imported = re.search(rf"import (\([^)]*|.*)\b{last}\b", text)
        for spelling in _spellings(last, text) if is_imported else ():
            if re.search(rf"\w\((\w+\.)*{spelling}[,)]", text):
                found.add(LISTING)
            if re.search(rf"vars\((\w+\.)*{spelling}\)|\b{spelling}\.__dict__", text):
                found.add("__dict__")
    return found


def _runs_a_star(module: str, text: str) -> bool:
    """One under `if TYPE_CHECKING:` never does."""
    if not (tree := parse(text)):
        return True
    statements = (node for node, _, _ in running_statements(tree.body))
    stars = (it for it in statements if isinstance(it, ast.ImportFrom) and it.names[0].name == "*")
    return any((it.module or "").endswith(module.rpartition(".")[2]) for it in stars)


def _spellings(last: str, text: str) -> set[str]:
    return {last, *re.findall(rf"{last} as (\w+)", text)}


def _attributes_of(name: str, is_whole: bool, text: str) -> Iterator[str]:
    """In quotes, only a module's whole name counts: "config.yaml" is the name of a file. An
    entry point has a colon for the dot."""
    # A pattern that opens with plain text is searched for far more quickly.
    for match in re.finditer(rf"""{name}(?:[.:]|,\s*['"])(\w+)""", text):
        before = text[match.start() - 1 : match.start()]
        if not re.match(r"[\w/-]" if is_whole else r"""[\w/'"-]""", before):
            yield match[1]


def replaced_names(
    module: str, texts: Mapping[str, str], tests: Collection[str]
) -> dict[str, Place]:
    """The module's attributes that other files assign to or patch, and where."""
    whole, last = re.escape(module), re.escape(module.rpartition(".")[2])
    by_path = rf"""{whole}(?<=['"]{whole})\.(\w+)['"]"""
    places: dict[str, Place] = {}
    for file, text in texts.items():
        # Outside tests, a dotted name in quotes is read and not replaced.
        patterns = [by_path] if file in tests else []
        for spelling in _spellings(last, text) if last in text else ():
            by_object = rf"""\(\s*(?:\w+\.)*{spelling},\s*['"](\w+)['"]"""
            assigned = rf"{spelling}(?<!\w{spelling})\.(\w+) [-+|]?= "
            several = rf"\.multiple\(\s*(?:\w+\.)*{spelling},[^)]*?(\w+)="
            patterns += [several, assigned, rf"\.object{by_object}", rf"setattr{by_object}"]
        for match in (match for pattern in patterns for match in re.finditer(pattern, text)):
            before = text[text.rfind("\n", 0, match.start()) + 1 : match.start()]
            if not (match[0].endswith("= ") and ANNOTATED.search(before)):
                places.setdefault(match[1], Place(file, 1 + text.count("\n", 0, match.start())))
    return places
