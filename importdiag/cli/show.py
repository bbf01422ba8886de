"""Explain a report, a recording, a bundle, a folder of reports, an importtime or strace log."""

from __future__ import annotations

import argparse

from importdiag.cli import destinations, exit_codes, report_options, target_options
from importdiag.output.replacing import require_harmless


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="- is standard input")
    target_options.add_own(parser)
    report_options.add_views(parser)
    report_options.add_formats(parser)


def execute(options: argparse.Namespace) -> int:
    from importdiag.readers.choosing import set_focus
    from importdiag.readers.loading import files_read_for, load_for, load_with_own

    files = destinations.given(options, report_options.FORMATS)
    require_harmless(files, files_read_for(options.paths))
    redaction = report_options.redaction_from(options)
    mask = redaction.mask_recording if redaction else None
    if options.own:
        report = load_with_own(options.paths, options.own, mask)
        target_options.refuse_unmatched_own(report)
    else:
        report = load_for(options.paths, options.process, mask)
    if options.process is not None:
        set_focus(report, options.process)
    report_options.redact(report, redaction)
    report_options.present(report, options)
    return exit_codes.DONE
