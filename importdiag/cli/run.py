"""Explain why an import, or a program's start, is slow."""

from __future__ import annotations

import argparse
import os

from importdiag.cli import destinations, exit_codes, report_options, target_options
from importdiag.model.errors import UsageError
from importdiag.output.files import require_writable, write_whole

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importdiag.cli.report_options import Presenter
    from importdiag.model.report import Report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    target_options.add_measured_target(parser)
    report_options.add_views(parser)
    report_options.add_formats(parser)
    parser.add_argument_group("many machines").add_argument(
        "--output-dir", metavar="DIR", help="save the report there, named by its rank"
    )


def execute(options: argparse.Namespace, present: Presenter = report_options.present) -> int:
    target = target_options.target_from(options)
    files = destinations.given(options, report_options.FORMATS)
    files = destinations.checked(files | target_options.recording_destination(options), options)
    if options.output_dir is not None:
        _prepare_folder(options.output_dir)
    is_stdout_taken = report_options.uses_standard_output(options)
    is_kept = files or options.output_dir is not None or present is not report_options.present
    settings = target_options.settings_from(
        options,
        target,
        "stderr" if is_stdout_taken else "inherit",
        describes_environment=bool(is_kept),
    )
    redaction = report_options.redaction_from(options)

    with (
        target_options.measured(target, settings, options, redaction) as report,
        report_options.focusing(report, options),
    ):
        report_options.redact(report, redaction)
        _present(report, options, present)
    return exit_codes.for_status(report.status)


def _present(report: Report, options: argparse.Namespace, present: Presenter) -> None:
    try:
        if options.output_dir is not None:
            _save_in_folder(report, options.output_dir)
    finally:
        # A thousand ranks must not each print a screen into the job's log.
        is_quiet = options.output_dir is not None and report.rank not in (None, 0)
        present(report, options, not is_quiet)


def _prepare_folder(folder: str) -> None:
    try:
        os.makedirs(folder, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot make the folder {folder}: {error.strerror}") from None
    # Other hosts share the folder, and may have a process with our id.
    require_writable(os.path.join(folder, os.urandom(8).hex()))


def _save_in_folder(report: Report, folder: str) -> None:
    from importdiag.model.json_forms.report_json import to_json

    rank = "" if report.rank is None else f"rank{report.rank}-"
    # Process ids repeat across hosts and containers.
    name = f"{rank}{report.main.pid}-{os.urandom(4).hex()}.json"
    write_whole(os.path.join(folder, name), to_json(report))
