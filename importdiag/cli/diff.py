"""Say what changed between two reports, by cause, package, module and library."""

from __future__ import annotations

import argparse
import sys

from importdiag.cli import destinations, exit_codes
from importdiag.model.errors import UsageError
from importdiag.output.replacing import require_harmless, write_outputs

FORMATS = {"json": "every row", "markdown": "a comment for a pull request"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="a report, a bundle or a log")
    parser.add_argument("new", metavar="NEW", help="another")
    parser.add_argument("--all", action="store_true", help="every row, noise included")
    destinations.add_formats(parser, FORMATS)


def execute(options: argparse.Namespace) -> int:
    from importdiag.diff import markdown
    from importdiag.diff.comparing import compare
    from importdiag.diff.terminal import comparison_lines
    from importdiag.model.json_forms.codec import indented_json
    from importdiag.output.terminal.screen import Screen
    from importdiag.readers.loading import files_read_for, load

    if options.old == options.new == "-":
        raise UsageError("only one of the reports can come from standard input")
    files = destinations.given(options, FORMATS, "diff ")
    require_harmless(files, files_read_for([options.old, options.new]))
    old = load(options.old)
    # Only the main processes are compared, and two reports of large jobs may not fit in memory.
    del old.processes[1:]
    comparison = compare(old, load(options.new))
    renderers = {
        "diff json": lambda: indented_json(comparison),
        "diff markdown": lambda: markdown.render(comparison, options.all),
    }
    write_outputs(files, lambda kind: renderers[kind]())
    screen = Screen(sys.stderr if "-" in files.values() else sys.stdout)
    screen.show(comparison_lines(comparison, screen.width, options.all))
    return exit_codes.DONE
