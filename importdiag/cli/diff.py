"""Say what changed between two reports, or measure a target in two environments and say so."""

from __future__ import annotations

import argparse
import os
import sys

from importdiag.cli import destinations, exit_codes, target_options
from importdiag.model.errors import UsageError
from importdiag.output.replacing import require_harmless, write_outputs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importdiag.diff.comparison import Comparison

FORMATS = {"json": "every row", "markdown": "a comment for a pull request"}
FOR_A_TARGET = ("runs", "timeout", "until", "until_port", "until_ok", "no_native", "own")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "old", metavar="OLD", help="a report, bundle or log; or an environment or interpreter"
    )
    parser.add_argument("new", metavar="NEW", help="another")
    parser.add_argument("--all", action="store_true", help="every row, noise included")
    group = target_options.add_target(parser)
    parser.usage = "%(prog)s [options] REPORT REPORT\n       %(prog)s [options] ENV ENV TARGET"
    target_options.add_ends(group, "the limit for one run")
    group.add_argument(
        "--runs", type=int, metavar="N", help="runs on each side (default: until it is clear)"
    )
    group.add_argument("--no-native", action="store_true", help="load no native hooks")
    target_options.add_own(parser)
    destinations.add_formats(parser, FORMATS)


def execute(options: argparse.Namespace) -> int:
    from importdiag.diff import markdown
    from importdiag.diff.terminal import comparison_lines
    from importdiag.model.json_forms.codec import indented_json
    from importdiag.output.terminal.screen import Screen

    files = destinations.given(options, FORMATS, "diff ")
    is_measured = target_options.has_target(options)
    comparison = (_of_environments if is_measured else _of_reports)(options, files)
    renderers = {
        "diff json": lambda: indented_json(comparison),
        "diff markdown": lambda: markdown.render(comparison, options.all),
    }
    write_outputs(files, lambda kind: renderers[kind]())
    screen = Screen(sys.stderr if "-" in files.values() else sys.stdout)
    screen.show(comparison_lines(comparison, screen.width, options.all))
    if comparison.was_interrupted:
        return exit_codes.INTERRUPTED
    return exit_codes.TARGET_FAILED if is_measured and comparison.unfinished else exit_codes.DONE


def _of_reports(options: argparse.Namespace, files: dict[str, str]) -> Comparison:
    from importdiag.capture.launch.interpreter import is_python_environment
    from importdiag.diff.comparing import compare
    from importdiag.model.paths import is_python_program
    from importdiag.readers.loading import files_read_for, load

    paths = [options.old, options.new]
    if any(
        is_python_environment(it) or (is_python_program(it) and not os.path.isdir(it))
        for it in paths
    ):
        raise UsageError("two environments need a target to measure, as in: diff OLD NEW torch")
    for name in (name for name in FOR_A_TARGET if getattr(options, name)):
        raise UsageError(f"--{name.replace('_', '-')} is for two environments and a target")
    if options.old == options.new == "-":
        raise UsageError("only one of the reports can come from standard input")
    require_harmless(files, files_read_for(paths))
    old = load(options.old)
    # Only the main processes are compared, and two reports of large jobs may not fit in memory.
    del old.processes[1:]
    return compare(old, load(options.new))


def _of_environments(options: argparse.Namespace, files: dict[str, str]) -> Comparison:
    from dataclasses import replace

    from importdiag.capture.launch.interpreter import checked_interpreter
    from importdiag.diff.environments import compare_environments
    from importdiag.output.files import complain

    if os.path.isfile(options.old) and not os.access(options.old, os.X_OK):
        raise UsageError("diff takes two reports, or two environments and a target")
    old, options.python = (checked_interpreter(it, "") for it in (options.old, options.new))
    if options.runs is not None and options.runs < 1:
        raise UsageError("--runs must be 1 or more")
    target = target_options.target_from(options)
    settings = target_options.basic_settings(options, target)
    destinations.checked(files, options)
    complain("running the target several times in each environment, with no input or output")
    settings = replace(settings, streams="discard", syscalls="off")
    return compare_environments(target, settings, (old, options.python), options.runs)
