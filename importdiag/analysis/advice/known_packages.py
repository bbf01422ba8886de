"""Advises from what is known of a particular package. It never decides a verdict."""

from __future__ import annotations

import json
import re
from dataclasses import field
from functools import cache
from pathlib import Path

from importdiag.analysis.advice.remedy import Remedy
from importdiag.analysis.case import Case
from importdiag.analysis.labels.label import Label
from importdiag.analysis.tree.nodes import Node
from importdiag.model.dataclass import dataclass
from importdiag.model.imports import package_of
from importdiag.model.json_forms.codec import decode
from importdiag.model.kinds import kind_named

ENTRY_POINT_NAME = re.compile(r"[\w.-]+")


@dataclass(frozen=True)
class KnownPackage:
    kinds: list[str]
    package: str
    advice: str
    source: str
    # The advice is given only if this word is in the installed version's source.
    word: str
    switches: dict[str, str] = field(default_factory=dict)
    oldest_python: tuple[int, ...] = ()
    # If set, it is given only where most of the time is in a function that this pattern matches.
    inside: str | None = None
    # If set, it is for the package's plugins in this group of entry points. `{plugin}` names one.
    plugins: str | None = None


@cache
def known_packages() -> list[KnownPackage]:
    return decode(list[KnownPackage], json.loads(Path(__file__).with_suffix(".json").read_bytes()))


def known_remedy(case: Case, label: Label, line: Node | None) -> Remedy | None:
    python = tuple(map(int, re.findall(r"\d+", case.process.python_version or "")[:2]))
    lines = [node for node in (label.way.nodes if label.way else ()) if node.frame]
    for entry in known_packages():
        if label.kind not in entry.kinds or python < entry.oldest_python:
            continue
        plugin = _plugin_of(case, entry, label) if entry.plugins else None
        if entry.inside:
            functions = (case.function_name(node.frame) for node in lines if node.frame)
            fits = any(re.match(entry.inside, function) for function in functions)
        else:
            fits = bool(plugin) if entry.plugins else entry.package in _involved(label, line, lines)
        if fits and _is_there(case, entry):
            settings = " ".join(f"{name}={value}" for name, value in entry.switches.items())
            text = entry.advice.replace("{plugin}", plugin[0] if plugin else "")
            return Remedy(
                f"{text} Set {settings}." if settings else text,
                plugin[1] if plugin and label.imported else None,
                switches=entry.switches,
            )
    return None


def _involved(label: Label, line: Node | None, lines: list[Node]) -> set[str]:
    # A hot spot's advice is for those who call the package, and not on the package's own import.
    is_plain = kind_named(label.kind).is_plain
    names = [] if is_plain else [label.way.module if label.way else None, label.subject]
    # The package with the switch often lies between the caller and the HTTP client.
    called = (node for node in lines if line and node.depth > line.depth and node.span is line.span)
    packages = {package_of(name) for name in names if name} | {it.code.package for it in called}
    return packages - {line.code.package} if line and is_plain else packages


def _plugin_of(case: Case, entry: KnownPackage, label: Label) -> tuple[str, Node] | None:
    """The name of the plugin that the time is beneath, and its innermost line."""
    nodes = label.way.nodes if label.way else []
    if not any(node.code.package == entry.package for node in nodes):
        return None
    theirs = [it for it in nodes if it.frame and case.owners.is_plugin(it.code.package)]
    line = next((it for it in theirs[::-1] if it.code.package == theirs[0].code.package), None)
    names = case.sources.entry_points_of(line.place[0], entry.plugins or "") if line else []
    names = list(filter(ENTRY_POINT_NAME.fullmatch, names))
    return (names[0], line) if line and names else None


def _is_there(case: Case, entry: KnownPackage) -> bool:
    spans = (span for span in case.imports.spans if package_of(span.name) == entry.package)
    return case.sources.holds(entry.word, (span.origin for span in spans if span.origin))
