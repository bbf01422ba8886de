"""Advises from what is known of a particular package. It never decides a verdict."""

from __future__ import annotations

import json
import re
from dataclasses import field
from functools import cache
from pathlib import Path

from importdiag.analysis.advice.fix_lines import Fix
from importdiag.analysis.case import Case, Claim, heaviest
from importdiag.model.dataclass import dataclass
from importdiag.model.imports import package_of
from importdiag.model.json_forms.codec import decode
from importdiag.model.kinds import kind_named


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
    # If set, it is given only for this call.
    calls: str | None = None


@cache
def known_packages() -> list[KnownPackage]:
    return decode(list[KnownPackage], json.loads(Path(__file__).with_suffix(".json").read_bytes()))


def add_known_advice(case: Case, claim: Claim, fix: Fix | None) -> None:
    finding = claim.finding
    python = tuple(map(int, re.findall(r"\d+", case.process.python_version or "")[:2]))
    entries = [
        each
        for each in known_packages()
        if finding.kind in each.kinds and each.calls in (None, finding.call)
    ]
    packages = _packages_involved(case, claim, fix) if entries else set()
    for entry in entries:
        if entry.package in packages and python >= entry.oldest_python and _is_there(case, entry):
            settings = " ".join(f"{name}={value}" for name, value in entry.switches.items())
            finding.advice = f"{entry.advice} Set {settings}." if settings else entry.advice
            finding.switches = finding.switches | entry.switches


def _packages_involved(case: Case, claim: Claim, fix: Fix | None) -> set[str]:
    finding = claim.finding
    # A hotspot's advice is for those who call the package, and not on the package's own import.
    module = None if kind_named(finding.kind).is_plain else finding.module
    packages = {package_of(name) for name in (module, finding.subject) if name}
    if fix and fix.spot.callee:
        packages.add(case.routes.package_of(fix.spot.callee))
    if finding.kind == "network":
        # The package with the switch often lies between the caller and the HTTP client.
        frames = heaviest(claim.slices, lambda piece: piece.stack.python or None)
        packages.update(
            map(case.routes.package_of, frames or (claim.leg.frames if claim.leg else ()))
        )
    return packages


def _is_there(case: Case, entry: KnownPackage) -> bool:
    spans = (span for span in case.imports.spans if package_of(span.name) == entry.package)
    return case.sources.holds(entry.word, (span.origin for span in spans if span.origin))
