"""Finds a changed version in files of no known form, as a Dockerfile or a requirements.in."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from importdiag.capture.host.distributions import normal_name
from importdiag.capture.host.small_files import read_text
from importdiag.check.against.dependencies.declarations import Wanted
from importdiag.check.against.git_trees import Trees

MAY_DECLARE = re.compile(
    r"pyproject\.toml|setup\.(py|cfg)|Dockerfile.*|.*(requirements|constraints).*|.*\.in"
)
BOUND = r" *(?:[<>]=?|[=~!]=) *\d[\w.*+]*"
# A line with a marker may be for another Python.
MENTION = re.compile(
    rf"(?<![\w.-])([A-Za-z][\w.-]*)(?:\[[\w, -]*\])?({BOUND}(?: *,{BOUND})*)(?!.*;)"
)


def changed_mentions(trees: Trees) -> Iterator[tuple[Wanted, Wanted]]:
    """What a file said of one name, and what it says in its place."""
    for path in trees.changed_in_the_product:
        if MAY_DECLARE.fullmatch(path.name):
            old, new = (_mentions(Path(tree, path)) for tree in (trees.old, trees.new))
            gone, come = ({normal_name(it.name): it for it in at} for at in (old - new, new - old))
            for name in sorted(gone.keys() & come.keys()):
                was, now = (Wanted(it[name], str(path), is_direct=False) for it in (gone, come))
                yield was, now


def _mentions(path: Path) -> set[Requirement]:
    found = set()
    for name, bounds in MENTION.findall(read_text(path, 1 << 20)):
        with suppress(InvalidRequirement):
            found.add(Requirement(name + bounds))
    return found
