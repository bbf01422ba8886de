"""Explain a report, a recording, a bundle, a folder of reports, an importtime or strace log."""

from __future__ import annotations

import argparse

from importdiag.cli import exit_codes, report_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="- is standard input")
    report_options.add_views(parser)
    report_options.add_formats(parser)


def execute(options: argparse.Namespace) -> int:
    from importdiag.readers.loading import load

    report_options.check_destinations(options)
    report_options.present(load(*options.paths), options)
    return exit_codes.DONE
