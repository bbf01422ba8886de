"""Measure a target, and pack a bug report that is safe to post into one zip."""

from __future__ import annotations

import argparse
import sys

from importdiag.cli import destinations, exit_codes, report_options, target_options
from importdiag.model.errors import UsageError
from importdiag.output.replacing import write_output

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importdiag.model.report import Report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    target_options.add_measured_target(parser)
    group = parser.add_argument_group("the bundle")
    group.add_argument(
        "-o",
        "--output",
        default="importdiag-bundle.zip",
        metavar="FILE",
        help="where to write it (default: %(default)s; - is standard output)",
    )
    group.add_argument(
        "--redact",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="mask names, home folders and secrets",
    )
    report_options.add_keep_arguments(parser)


def execute(options: argparse.Namespace) -> int:
    target = target_options.target_from(options)
    files = {"bundle": options.output} | target_options.recording_destination(options)
    is_piped = "-" in destinations.checked(files, options).values()
    if options.output == "-" and sys.stdout.isatty():
        raise UsageError("a zip is not for a terminal: give -o FILE.zip")
    settings = target_options.settings_from(options, target, "stderr" if is_piped else "inherit")
    redaction = report_options.redaction_from(options)
    with target_options.measured(target, settings, options, redaction) as report:
        _pack(report, redaction.mask_report(report) if redaction else None, options, is_piped)
    return exit_codes.for_status(report.status)


def _pack(
    report: Report, masked: dict[str, int] | None, options: argparse.Namespace, is_piped: bool
) -> None:
    from importdiag.output.terminal.report import report_lines
    from importdiag.output.terminal.screen import Screen, line, wrapped
    from importdiag.sharing import bundle
    from importdiag.sharing.redaction import masking_summary

    members = bundle.members_of(report, masked)
    write_output("bundle", options.output, bundle.zipped(members))

    screen = Screen(sys.stderr if is_piped else sys.stdout)
    lines = [*report_lines(report, screen.width), line()]
    name = "the bundle" if options.output == "-" else options.output
    lines.append(line((f"Wrote {name}:", "bold")))
    for member in members:
        size = f"{-(-len(member.content) // 1000):,} kB"
        lines.append(line(f"  {member.name:<15}{size:>9}  ", (member.description, "dim")))
    lines += wrapped(masking_summary(masked), screen.width, style="yellow" * (masked is None))
    if masked is not None:
        if "arguments" in masked:
            lines += wrapped("--keep-arguments keeps those that do not look secret.", screen.width)
        left_out = "Left out: the target's output, source files, memory and buffers."
        lines += wrapped(f"{left_out} Read summary.md before you post it.", screen.width)
    screen.show(lines)
