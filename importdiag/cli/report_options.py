"""The options that say how to present a report, and the code that does so."""

from __future__ import annotations

import argparse
import importlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import dropwhile

from importdiag.cli import destinations
from importdiag.model.errors import UsageError
from importdiag.output.replacing import Content, write_outputs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from rich.text import Text

    from importdiag.model.report import Report
    from importdiag.sharing.redaction import Redaction

    # `present`, or a function that takes its place.
    Presenter = Callable[[Report, argparse.Namespace, bool], None]

# The option, the function that renders a report, and the help.
FORMATS = {
    "json": ("importdiag.model.json_forms.report_json:json_pieces", "the whole report"),
    "html": ("importdiag.output.html.page:render", "one self-contained page to explore"),
    "markdown": ("importdiag.output.markdown:render", "a summary for an issue"),
    "trace": ("importdiag.output.chrome_trace:render", "a timeline for Perfetto"),
    "speedscope": ("importdiag.output.speedscope:render", "a profile for speedscope"),
}
DESCRIPTIONS = {name: description for name, (_, description) in FORMATS.items()}


def add_views(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("on the terminal")
    group.add_argument(
        "--all",
        action="store_true",
        help="every finding with its evidence, your lines, causes and packages",
    )
    group.add_argument(
        "--process", metavar="ROLE|PID", help='the process to describe, such as "rank 1"'
    )
    group.add_argument("--tree", action="store_true", help="the import tree")
    group.add_argument(
        "--min-ms", type=float, metavar="MS", help="the quickest import in the tree (default: 1%%)"
    )
    group.add_argument(
        "--why",
        action="append",
        metavar="MODULE",
        help="only this: the lines that imported it, and the cost",
    )


def add_formats(parser: argparse.ArgumentParser) -> None:
    destinations.add_formats(parser, DESCRIPTIONS)
    parser.add_argument(
        "--redact", action="store_true", help="mask names, home folders and secrets in every output"
    )
    add_keep_arguments(parser)


def add_keep_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--keep-arguments",
        action="store_true",
        help="when redacting, mask only the arguments of commands that look secret",
    )


def uses_standard_output(options: argparse.Namespace) -> bool:
    return "-" in destinations.given(options, [*FORMATS, "save_recording", "patch"]).values()


def redaction_from(options: argparse.Namespace) -> Redaction | None:
    if not options.redact:
        return None
    from importdiag.sharing.redaction import Redaction

    redaction = Redaction(options.keep_arguments, getattr(options, "pid", None))
    mask_log(redaction)
    return redaction


def mask_log(redaction: Redaction) -> None:
    from importdiag.output import log

    if log.is_logging():
        log.mask_with(redaction.secret_masker().masked)


def redact(report: Report, redaction: Redaction | None) -> None:
    if redaction:
        from importdiag.sharing.redaction import masking_summary

        summary = masking_summary(redaction.mask_report(report))
        report.notes.append(summary)


@contextmanager
def focusing(report: Report, options: argparse.Namespace) -> Iterator[None]:
    """For a run. A wrong `--process` is refused on the way out, so that the report is not lost."""
    refusal = None
    try:
        if options.process is not None:
            from importdiag.readers.choosing import set_focus

            set_focus(report, options.process)
    except UsageError as error:
        refusal = error
    yield
    if refusal:
        raise refusal


def present(report: Report, options: argparse.Namespace, on_terminal: bool = True) -> None:
    """Files come first, as a closed pipe must not lose them. The screen follows in any case."""

    def rendered(name: str) -> Content:
        module, _, function = FORMATS[name][0].partition(":")
        content: Content = getattr(importlib.import_module(module), function)(report)
        return content

    try:
        write_outputs(destinations.given(options, FORMATS), rendered)
    finally:
        if on_terminal:
            _show_on_terminal(report, options)


def _show_on_terminal(report: Report, options: argparse.Namespace) -> None:
    from importdiag.output.terminal.screen import Screen

    screen = Screen(sys.stderr if uses_standard_output(options) else sys.stdout)
    lines = screen_lines(report, options, screen.width) + view_lines(report, options, screen.width)
    screen.show(dropwhile(lambda text: not text, lines))


def screen_lines(report: Report, options: argparse.Namespace, width: int) -> list[Text]:
    """Empty for --why, which answers one question, unless the target ended before it could."""
    from importdiag.output.terminal.report import report_lines

    if options.why and not options.all and report.status == "ok":
        return []
    if not report.experiments:
        return report_lines(report, width, options.all)
    from importdiag.whatif.screen import experiment_lines

    return report_lines(report, width, options.all, experiment_lines(report, width, options.all))


def view_lines(report: Report, options: argparse.Namespace, width: int) -> list[Text]:
    """What --tree and --why add, each after a blank line."""
    wants_tree = options.tree or options.min_ms is not None
    if not (wants_tree or options.why):
        return []
    from importdiag.output.terminal.imports import tree_lines, why_lines
    from importdiag.output.terminal.screen import line

    lines = []
    if wants_tree:
        lines += [line(), *tree_lines(report.focused, width, options.min_ms)]
    for module in options.why or ():
        lines += [line(), *why_lines(report, module, width)]
    return lines
