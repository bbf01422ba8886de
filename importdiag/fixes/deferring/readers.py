"""What the rest of a project, its tests included, does with one module's names."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping

from importdiag.fixes.survey import Place

# Among the names taken from a module: some code asks for a list of them all.
LISTING = "__dir__"
NAMES = r"[ \t]+import[ \t]+(\([^)]*|.*)"


def names_taken(module: str, is_package: bool, texts: Iterable[str]) -> set[str]:
    """By text alone, so it errs towards too many. `*` stands for a star import."""
    last = module.rpartition(".")[2]
    taken: set[str] = set()
    for text in texts:
        found = re.findall(rf"from \.+{NAMES}", text) if is_package else []
        if last in text:
            found += re.findall(rf"{re.escape(last)}{NAMES}", text)
            for spelling in {last, *re.findall(rf"{re.escape(last)} as (\w+)", text)}:
                found += _attributes_of(spelling, spelling == module, text)
                if re.search(rf"(dir|getmembers)\([\w.]*\b{spelling}[,)]", text):
                    found.append(LISTING)
        taken.update(re.findall(r"\w+|\*", " ".join(found)))
    return taken


def _attributes_of(name: str, is_whole: bool, text: str) -> Iterator[str]:
    """In quotes, only a module's whole name counts: "config.yaml" is the name of a file."""
    # A pattern that opens with plain text is searched for far more quickly.
    for match in re.finditer(rf"""{re.escape(name)}(?:\.|,\s*['"])(\w+)""", text):
        before = text[match.start() - 1 : match.start()]
        if not re.match(r"[\w/-]" if is_whole else r"""[\w/'"-]""", before):
            yield match[1]


def patched_at(module: str, name: str, tests: Mapping[str, str]) -> Place | None:
    """Where a test replaces that attribute of the module, with mock or monkeypatch."""
    last, name = re.escape(module.rpartition(".")[2]), re.escape(name)
    by_path = rf"""['"]{re.escape(module)}\.{name}['"]"""
    by_object = rf"""(?:\.object|setattr)\(\s*[\w.]*\b{last},\s*['"]{name}['"]"""
    for file, text in tests.items():
        if name in text and (match := re.search(f"{by_path}|{by_object}", text)):
            return Place(file, 1 + text.count("\n", 0, match.start()))
    return None
