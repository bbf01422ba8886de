"""The options that say what to measure and how, for every command that runs a target."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from importdiag.cli.parser import Once
from importdiag.model.errors import UsageError
from importdiag.output.replacing import write_output

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importdiag.capture.launch.repeated_input import RepeatedInput
    from importdiag.measuring import Keeper
    from importdiag.model.recording import Masker, Measurement
    from importdiag.model.report import Report
    from importdiag.model.target import Settings, Streams, Target
    from importdiag.sharing.redaction import Redaction

TARGET_FORMS = """\
MODULE...             import these; a distribution's name will do
SCRIPT.py ARG...      as python takes them: all that follows is the target's
-m MODULE ARG...
-c CODE
MODULE:FUNCTION ARG...
-- COMMAND ARG...     run anything that starts Python"""
PYTHON_HELP = "an interpreter or environment (default: the activated one, or the project's .venv)"


def add_target(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    parser.usage = "%(prog)s [options] TARGET"
    parser.set_defaults(command=[], program=[], pid=None)
    group = parser.add_argument_group("TARGET", TARGET_FORMS)
    group.add_argument("modules", nargs="*", help=argparse.SUPPRESS)
    group.add_argument("-c", dest="code", action=Once, help=argparse.SUPPRESS)
    return group


def add_python(group: argparse._ActionsContainer) -> None:
    group.add_argument("--python", action=Once, metavar="PATH", help=PYTHON_HELP)


def add_until_ok(group: argparse._ArgumentGroup) -> None:
    group.add_argument(
        "--until-ok", action=Once, metavar="COMMAND", help="stop a server once this succeeds"
    )


def add_ends(
    group: argparse._ArgumentGroup, timeout_help: str = "stop the target and report where it was"
) -> None:
    add_until_ok(group)
    group.add_argument("--until", action=Once, metavar="TEXT", help="... or it has printed this")
    group.add_argument(
        "--until-port", action=Once, type=int, metavar="PORT", help="... or listens on this port"
    )
    group.add_argument("--timeout", type=float, metavar="SECONDS", help=timeout_help)


def add_budget(group: argparse._ArgumentGroup, default_s: float) -> None:
    group.add_argument(
        "--budget",
        type=float,
        default=default_s,
        metavar="SECONDS",
        help="the most time to spend in all (default: %(default)s)",
    )


def check_budget_and_verify(options: argparse.Namespace) -> None:
    if not 0 < options.budget < float("inf"):
        raise UsageError("--budget must be a positive number of seconds")
    if options.verify is not None and not options.verify.strip():
        raise UsageError('--verify needs a command, such as "python -m pytest"')


def add_measured_target(parser: argparse.ArgumentParser) -> None:
    """For a command that reports on one target, which may be running already."""
    group = add_target(parser)
    group.add_argument(
        "--pid",
        action=Once,
        type=int,
        help="watch this running process for 3 seconds, or for --timeout",
    )
    add_python(group)
    add_ends(group)
    add_collectors(parser)


def add_own(parser: argparse.ArgumentParser) -> None:
    parser.add_argument_group("your code").add_argument(
        "--own",
        action="append",
        default=[],
        metavar="NAME",
        help="take this package or folder as your own code (default: files that are not installed)",
    )


def add_collectors(parser: argparse.ArgumentParser) -> None:
    add_own(parser)
    group = parser.add_argument_group("measuring")
    group.add_argument(
        "--runs", type=int, default=1, metavar="N", help="run N times and explain the median run"
    )
    group.add_argument(
        "--syscalls",
        choices=("auto", "on", "off"),
        default="auto",
        help="trace system calls: auto may attach to the run, and on runs the target again",
    )
    group.add_argument(
        "--no-native", action="store_true", help="load no native hooks into the target"
    )
    group.add_argument(
        "--cold", action="store_true", help="evict the target's files from memory first"
    )
    group.add_argument(
        "--unused",
        action="store_true",
        help="list the imports of your code that go unused (runs the target again)",
    )
    group.add_argument(
        "--save-recording", metavar="FILE", help="save all that was observed, for `show` to analyse"
    )


def has_target(options: argparse.Namespace) -> bool:
    return bool(options.modules or options.command or options.program or options.code is not None)


def target_from(options: argparse.Namespace) -> Target:
    from importdiag.cli.typed_target import read_target
    from importdiag.model.target import Target

    if not has_target(options) and options.pid is None:
        raise UsageError("nothing to measure: give a module, a script or -- COMMAND, or see --help")
    read_target(options)
    target = Target(options.modules, options.code, options.command, options.pid)
    target.validate()
    if target.pid is not None and options.unused:
        raise UsageError("--unused does not apply to --pid, which only watches the process")
    return target


def basic_settings(options: argparse.Namespace, target: Target) -> Settings:
    """For a command that has `--python`, `--no-native`, `--own` and the options of `add_ends`."""
    from importdiag.capture.host.own_names import own_names
    from importdiag.model.target import Settings

    settings = Settings(
        python=options.python,
        timeout=options.timeout,
        native=not options.no_native,
        until_text=options.until,
        until_port=options.until_port,
        until_ok=options.until_ok,
        own=own_names(options.own),
    )
    settings.validate(target)
    return settings


def settings_from(
    options: argparse.Namespace,
    target: Target,
    streams: Streams,
    describes_environment: bool = True,
) -> Settings:
    """For a command that has called `add_measured_target`."""
    from dataclasses import replace

    return replace(
        basic_settings(options, target),
        runs=options.runs,
        syscalls=options.syscalls,
        cold=options.cold,
        streams=streams,
        describes_environment=describes_environment,
    )


def recording_destination(options: argparse.Namespace) -> dict[str, str]:
    """As `destinations` takes it: empty if no recording is asked for."""
    if options.save_recording is None:
        return {}
    if options.redact:
        raise UsageError(
            "--save-recording cannot be redacted: a recording holds arguments, names and paths "
            "unmasked. Leave one of them out, or give a bundle --no-redact"
        )
    if options.save_recording == "-" and sys.stdout.isatty():
        raise UsageError("a recording is not for a terminal: give --save-recording FILE")
    return {"recording": options.save_recording}


@contextmanager
def measured(
    target: Target, settings: Settings, options: argparse.Namespace, redaction: Redaction | None
) -> Iterator[Report]:
    """The recording is saved on the way out, so that neither it nor the report can cost the other.
    It is saved even if the analysis fails, which is when it is wanted most."""
    from importdiag.capture.launch.repeated_input import RepeatedInput
    from importdiag.measuring import is_repeated

    kept: list[Measurement] = []
    settings = redaction.asking_for_variables(settings) if redaction else settings
    stdin = RepeatedInput(is_repeated(settings) or options.unused)
    try:
        keep = kept.append if options.unused or options.save_recording is not None else None
        mask = redaction.mask_recording if redaction else None
        report = _measure(target, settings, stdin, keep, mask)
        if options.unused:
            from importdiag.whatif.surveying import list_unused

            list_unused(report, kept[0].described, target, settings, stdin)
        yield report
    finally:
        for measurement in kept if options.save_recording is not None else ():
            from importdiag.model.json_forms.recording_json import to_file

            write_output("recording", options.save_recording, to_file(measurement))
    refuse_unmatched_own(report)


def refuse_unmatched_own(report: Report) -> None:
    """Last of all, so that a slip of the pen does not cost a long run its report. A target that
    did not succeed may never have come to that package."""
    if report.unmatched_own and report.status == "ok":
        raise UsageError("; ".join(report.unmatched_own))


def _measure(
    target: Target,
    settings: Settings,
    stdin: RepeatedInput,
    keep: Keeper | None,
    mask: Masker | None,
) -> Report:
    from importdiag.capture.run import Audience
    from importdiag.measuring import measure
    from importdiag.output.terminal.status_line import can_show_status

    if target.pid is not None or not can_show_status():
        return measure(target, settings, Audience(input=stdin), keep, mask)
    from importdiag.output.terminal.status_footer import StatusFooter

    with StatusFooter() as footer:
        return measure(target, settings, Audience(footer.doing.on_progress, stdin), keep, mask)
