"""Adds what is known of a particular package to a finding's advice. It never decides a verdict."""

from __future__ import annotations

import json
from functools import cache
from pathlib import Path
from typing import Any

from importdiag.model.imports import package_of
from importdiag.model.report import Finding


@cache
def _entries() -> list[dict[str, Any]]:
    entries: list[dict[str, Any]] = json.loads(Path(__file__).with_suffix(".json").read_bytes())
    return entries


def add_known_advice(finding: Finding) -> None:
    packages = {package_of(name) for name in (finding.module, finding.subject) if name}
    for entry in _entries():
        if entry["kind"] == finding.kind and entry["package"] in packages:
            settings = " ".join(f"{name}={value}" for name, value in entry["switches"].items())
            specific = f"{entry['advice']} Set {settings}." if settings else entry["advice"]
            finding.advice = f"{specific} {finding.advice}"
            finding.switches |= entry["switches"]
