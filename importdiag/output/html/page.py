"""The report as one HTML file that makes no request."""

from __future__ import annotations

import base64
import hashlib
import json
from pathlib import Path

import jinja2
from markupsafe import Markup

from importdiag.model import units
from importdiag.model.report import CAUSES, Report
from importdiag.output import sections, text
from importdiag.output.html.chart_data import chart_data
from importdiag.output.verdict import opens_with_lines

ASSETS = Path(__file__).parent / "assets"
SCRIPTS = ("shared.js", "icicle.js", "timeline.js", "table.js", "main.js")
MEANINGS = {
    "interpreter": "starting the interpreter",
    "find": "searching for modules",
    "bytecode": "reading and unmarshalling .pyc files",
    "compile": "compiling source",
    "code": "running code",
    "gc": "collecting garbage",
    "link": "finding, mapping and relocating libraries",
    "constructor": "ELF constructors and extension init",
    "filesystem": "file calls and walks",
    "subprocess": "waiting for a child",
    "network": "resolving, connecting and reading",
    "wait": "sleeps, locks, pipes and devices",
    "scheduler": "runnable, but without a CPU",
    "shutdown": "from the last statement to exit",
    "observer": "importdiag's own cost",
    "unattributed": "not explained",
}


def render(report: Report) -> str:
    templates = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, finalize=_printable
    )
    script = "".join(map(_asset, SCRIPTS))
    # With no `<` in it, nothing in a report can end the element that holds it.
    data = json.dumps(chart_data(report), separators=(",", ":")).replace("<", "\\u003c")
    return templates.from_string(_asset("page.html")).render(
        report=report,
        units=units,
        text=text,
        sections=sections,
        opens_with_lines=opens_with_lines(report.main),
        meanings=MEANINGS,
        colour=lambda cause: cause if cause in CAUSES else "unattributed",
        percent=lambda part, whole: f"{max(0, min(100, 100 * part / whole)) if whole else 0:.2f}",
        style=Markup(_asset("page.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=Markup(data),
    )


def _asset(name: str) -> str:
    return (ASSETS / name).read_text(encoding="utf-8")


def _printable(value: object) -> object:
    is_plain = type(value) is str
    return "\n".join(map(text.printable, str(value).split("\n"))) if is_plain else value
