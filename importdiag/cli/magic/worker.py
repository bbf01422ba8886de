"""The process that does a magic's `run`, and leaves a reply for IPython's process."""

from __future__ import annotations

import argparse
import gc
import pickle
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from rich.text import Text

from importdiag.analysis.own_code import STATEMENT
from importdiag.capture.launch.signals import putting_off_interrupt
from importdiag.cli import report_options, run
from importdiag.cli.magic.messages import REPLY_FILE, REQUEST_FILE, Reply, Request
from importdiag.model.errors import ImportdiagError
from importdiag.model.report import Report
from importdiag.output.html.notebook import notebook_html
from importdiag.output.log import log_to_standard_error

# A kernel cannot know how wide the notebook is.
NOTEBOOK_WIDTH = 100
FRESH_PROCESS = (
    "The code ran in a fresh process, which has none of the variables and imports that you have "
    "in IPython. Define or import each name in the code itself."
)


def main(folder: str) -> None:
    # As on the command line: collecting would delay the polls.
    gc.set_threshold(200_000)
    request: Request = pickle.loads(Path(folder, REQUEST_FILE).read_bytes())
    if request.options.verbose:
        log_to_standard_error()
    reply = Reply()
    try:
        run.execute(request.options, partial(_present, request, reply))
    except ImportdiagError as error:
        reply.error = str(error)
    Path(folder, REPLY_FILE).write_bytes(pickle.dumps(reply))
    gc.freeze()


def _present(
    request: Request, reply: Reply, report: Report, options: argparse.Namespace, on_terminal: bool
) -> None:
    error = report.error
    if options.code and error and (error.type, error.file) == ("NameError", STATEMENT):
        report.notes.append(FRESH_PROCESS)
    with putting_off_interrupt():
        if options.returns_report:
            reply.report = report
        if request.in_notebook:
            reply.display = _display(report, options)
        report_options.present(report, options, on_terminal and not request.in_notebook)


def _display(report: Report, options: argparse.Namespace) -> dict[str, str]:
    screen = _plain(report_options.screen_lines(report, options, NOTEBOOK_WIDTH))
    views = _plain(report_options.view_lines(report, options, NOTEBOOK_WIDTH))
    # These two change the screen and not the page, so whoever gave them wants to see the screen.
    wants_screen = options.all or options.process is not None
    return {
        "text/html": notebook_html(report, screen, views, wants_screen),
        "text/plain": "\n\n".join(filter(None, [screen, views])),
    }


def _plain(lines: Iterable[Text]) -> str:
    return "\n".join(line.plain.rstrip() for line in lines).strip("\n")
