"""Try fixes for a slow start, and measure what each saves. Nothing of yours is changed."""

from __future__ import annotations

import argparse
import os
import re
import sys

from importdiag.cli import destinations, exit_codes, report_options, target_options
from importdiag.cli.parser import Once
from importdiag.model.errors import UsageError
from importdiag.output.replacing import write_output

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from importdiag.model.report import Report
    from importdiag.model.target import Settings, Target
    from importdiag.sharing.redaction import Redaction
    from importdiag.whatif.experimenting import Outcome, Wishes

DEFAULT_BUDGET_S = 120


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = target_options.add_target(parser)
    target_options.add_python(group)
    target_options.add_ends(
        group, "the limit for one run (default: ten times the usual run, plus 20 s)"
    )
    target_options.add_own(parser)
    group = parser.add_argument_group("a patch for your code")
    group.add_argument(
        "--patch", metavar="FILE", help="write the changes that help there, for git apply"
    )
    group.add_argument(
        "--verify",
        action=Once,
        metavar="COMMAND",
        help="leave out each edit that fails this, such as your tests",
    )
    group.add_argument(
        "--also",
        action="append",
        default=[],
        metavar="COMMAND",
        help="another run that must behave the same, and is timed too (may be repeated)",
    )
    group = parser.add_argument_group("what to try (each may be repeated)")
    for option, metavar, description in (
        ("--defer", "MODULE", "import this on first use"),
        ("--env", "NAME=VALUE", "set this variable"),
        ("--other-python", "PATH", "run with this interpreter or environment"),
    ):
        group.add_argument(option, action="append", default=[], metavar=metavar, help=description)
    group = parser.add_argument_group("measuring")
    group.add_argument(
        "--only", action="store_true", help="try only those, and none of importdiag's suggestions"
    )
    target_options.add_budget(group, DEFAULT_BUDGET_S)
    group.add_argument(
        "--no-native", action="store_true", help="load no native hooks for the diagnosis"
    )
    parser.add_argument_group("on the terminal").add_argument(
        "--all", action="store_true", help="the whole text to paste, for every change"
    )
    report_options.add_formats(parser)


def execute(options: argparse.Namespace) -> int:
    from dataclasses import replace

    from importdiag.capture.launch.interpreter import with_environment_first
    from importdiag.kit.folder import without_kits

    target = target_options.target_from(options)
    settings = with_environment_first(target, target_options.basic_settings(options, target))
    # A kit would serve only the side that is not edited.
    kits = without_kits(os.environ)
    settings = replace(settings, environment={**settings.environment, **kits})
    wishes = _wishes_from(options, target)
    destinations.checked(destinations.given(options, [*report_options.FORMATS, "patch"]), options)

    redaction = report_options.redaction_from(options)
    if redaction:
        outcome = _experiment_in_private(target, settings, wishes, redaction)
    else:
        outcome = _experiment_with_status(target, settings, wishes)
    report = outcome.report
    report.notes += ["The kit on PYTHONPATH was left out of these runs."] * bool(kits)
    try:
        if options.patch is not None:
            _write_patch(outcome, options.patch)
    finally:
        report_options.redact(report, redaction)
        try:
            report_options.present(report, options, on_terminal=False)
        finally:
            _show(report, options)
    return exit_codes.for_status(report.status)


def _write_patch(outcome: Outcome, path: str) -> None:
    from importdiag.output.experiments import NO_PATCH
    from importdiag.output.own_formats import PATCH_MARK

    report, patch, why_no_patch = outcome
    if not patch:
        report.notes.append(f"{NO_PATCH}, as {why_no_patch}.")
        return
    write_output("patch", path, patch + PATCH_MARK.encode())
    for experiment in report.experiments:
        if experiment.patch:
            experiment.patch.written_to = path if path == "-" else os.path.abspath(path)


def _wishes_from(options: argparse.Namespace, target: Target) -> Wishes:
    from importdiag.capture.launch.interpreter import checked_interpreter
    from importdiag.model.paths import is_python_program
    from importdiag.model.target import is_module_name
    from importdiag.whatif.experimenting import Wishes
    from importdiag.whatif.workloads import Also, words_of

    target_options.check_budget_and_verify(options)
    if options.only and not (options.defer or options.env or options.other_python):
        raise UsageError("--only needs something to try: --defer, --env or --other-python")
    for module in options.defer:
        if not is_module_name(module):
            raise UsageError(f"--defer {module}: not a module name")
    for setting in options.env:
        if not re.match(r"[A-Za-z_]\w*=", setting, re.ASCII):
            shown = "--env" if options.redact else f"--env {setting}"
            raise UsageError(f"{shown}: write it as NAME=VALUE")
    if options.other_python and target.command and not is_python_program(target.command[0]):
        raise UsageError("--other-python needs a command that starts with python")
    pythons = [checked_interpreter(path, "--other-python") for path in options.other_python]
    if options.python is not None:
        checked_interpreter(options.python)
    return Wishes(
        budget_s=options.budget,
        deferred=list(dict.fromkeys(options.defer)),
        variables=[setting.partition("=")[::2] for setting in dict.fromkeys(options.env)],
        pythons=list(dict.fromkeys(pythons)),
        suggests=not options.only,
        verify=options.verify,
        wants_patch=options.patch is not None,
        also=[Also.of(words_of(line)) for line in dict.fromkeys(options.also)],
    )


def _experiment_in_private(
    target: Target, settings: Settings, wishes: Wishes, redaction: Redaction
) -> Outcome:
    """What is said before there is a report is masked too."""
    from dataclasses import replace

    from importdiag.model.target import Target
    from importdiag.sharing.failures import without_last_words
    from importdiag.whatif.workloads import Also

    redaction.masked_target(target)
    redaction.masked_line(settings.until_ok or "")
    also = [
        Also.of(command, redaction.masked_target(Target(command=command)).command)
        for command, _ in wishes.also
    ]
    try:
        return _experiment_with_status(
            target,
            redaction.asking_for_variables(settings),
            replace(wishes, also=also, on_recording=redaction.note_variables),
            lambda doing: redaction.masked_title(doing, wishes.variables),
        )
    except UsageError as error:
        message = without_last_words(str(error))
        raise UsageError(redaction.secret_masker().without_known(message)) from None


def _experiment_with_status(
    target: Target, settings: Settings, wishes: Wishes, mask: Callable[[str], str] = str
) -> Outcome:
    from importdiag.whatif.experimenting import experiment
    from importdiag.whatif.progress import ExperimentProgress

    with ExperimentProgress(wishes.budget_s) as progress:
        return experiment(
            target,
            settings,
            wishes,
            lambda doing, spent_s: progress.update(mask(doing), spent_s),
        )


def _show(report: Report, options: argparse.Namespace) -> None:
    from importdiag.output.terminal.screen import Screen
    from importdiag.whatif.screen import whatif_lines

    screen = Screen(sys.stderr if report_options.uses_standard_output(options) else sys.stdout)
    screen.show(whatif_lines(report, screen.width, options.all))
