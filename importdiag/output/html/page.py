"""The report as one HTML file that makes no request."""

from __future__ import annotations

import base64
import hashlib
import json
from functools import cache
from pathlib import Path

import jinja2
from markupsafe import Markup

from importdiag.model import shell, units
from importdiag.model.report import CAUSES, Report
from importdiag.output import breakdown, experiments, focus, memory, sections, text, verdict
from importdiag.output.ci_commands import inert_json
from importdiag.output.html import links
from importdiag.output.html.chart_data import chart_data
from importdiag.output.html.views import views_of
from importdiag.output.next_steps import next_steps

ASSETS = Path(__file__).parent / "assets"
SCRIPTS = (
    "shared.js", "state.js", "tree.js", "packages.js", "canvas.js", "icicle.js", "table.js",
    "slices.js", "lanes.js", "timeline.js", "controls.js", "main.js",
)  # fmt: skip
SIDE_NAMES = {"python": "Python", "native": "native", "system": "system"}
# Each side borrows the colour of a cause that is typical of it.
SIDE_COLOURS = {"python": "code", "native": "constructor", "system": "scheduler"}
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
    views, focused = views_of(report), report.focused
    opening = next(view for view in views if view.process is focused)
    script = "".join(map(_asset, SCRIPTS))
    return _template().render(
        report=report,
        views=views,
        opening=opening,
        next_steps=next_steps(report),
        style=Markup(_asset("page.css") + _asset("explorer.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=Markup(_as_json(chart_data(report, opening.index))),
    )


@cache
def _template() -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ASSETS),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_printable,
    )
    templates.globals.update(
        breakdown=breakdown,
        experiments=experiments,
        focus=focus,
        links=links,
        memory=memory,
        sections=sections,
        shell=shell,
        text=text,
        units=units,
        verdict=verdict,
        meanings=MEANINGS,
        side_names=SIDE_NAMES,
        side_colours=SIDE_COLOURS,
        colour=lambda cause: cause if cause in CAUSES else "unattributed",
        percent=lambda part, whole: f"{max(0, min(100, 100 * part / whole)) if whole else 0:.2f}",
        as_json=_as_json,
        verbatim=_verbatim,
    )
    return templates.get_template("page.html")


def _as_json(value: object) -> str:
    """With no `<` in it, nothing in a report can end the element that holds it."""
    return inert_json(json.dumps(value, separators=(",", ":"))).replace("<", "\\u003c")


def _verbatim(to_paste: str) -> Markup:
    """Whatever Copy would take but a browser would hide is shown by its code."""
    shown = Markup()
    for index, piece in enumerate(text.HIDDEN_IN_A_BLOCK.split(to_paste)):
        shown += Markup("<mark>{}</mark>").format(ascii(piece)[1:-1]) if index % 2 else piece
    return shown


def _asset(name: str) -> str:
    return (ASSETS / name).read_text(encoding="utf-8")


def _printable(value: object) -> object:
    is_plain = type(value) is str
    return "\n".join(map(text.printable, str(value).split("\n"))) if is_plain else value
