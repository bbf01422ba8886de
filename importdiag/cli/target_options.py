"""The options that say what to measure and how, for every command that runs a target."""

from __future__ import annotations

import argparse

from importdiag.model.errors import UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importdiag.model.report import Report
    from importdiag.model.target import Settings, Streams, Target

TARGET_USAGE = "MODULE... | -c CODE | -- COMMAND ARG..."


def add_target(parser: argparse.ArgumentParser) -> None:
    parser.usage = f"%(prog)s [options] {TARGET_USAGE}"
    parser.set_defaults(command=[])
    group = parser.add_argument_group("target")
    group.add_argument("modules", nargs="*", metavar="MODULE", help="import these")
    group.add_argument("-c", dest="code", metavar="CODE", help="run this statement")
    group.add_argument(
        "--python", metavar="PATH", help="the interpreter (default: the activated environment's)"
    )
    group.add_argument(
        "--timeout", type=float, metavar="SECONDS", help="stop the target and report where it was"
    )
    group.add_argument("--until", metavar="TEXT", help="stop the target once it has printed this")
    group.add_argument("--until-port", type=int, metavar="PORT", help="... or listens on this port")


def add_collectors(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("measuring")
    group.add_argument(
        "--runs", type=int, default=1, metavar="N", help="run N times and explain the median run"
    )
    group.add_argument(
        "--syscalls",
        choices=("auto", "on", "off"),
        default="auto",
        help="trace system calls (default: when kernel time is unexplained)",
    )
    group.add_argument(
        "--no-native", action="store_true", help="load no native hooks into the target"
    )
    group.add_argument(
        "--cold", action="store_true", help="evict the target's files from memory first"
    )


def target_from(options: argparse.Namespace) -> Target:
    from importdiag.model.target import Target

    if not (options.modules or options.command or options.code is not None):
        raise UsageError(f"nothing to measure: give {TARGET_USAGE}, or see --help")
    target = Target(options.modules, options.code, options.command)
    target.validate()
    return target


def settings_from(options: argparse.Namespace, streams: Streams) -> Settings:
    """For a command that has called both `add_target` and `add_collectors`."""
    from importdiag.model.target import Settings

    return Settings(
        python=options.python,
        runs=options.runs,
        timeout=options.timeout,
        native=not options.no_native,
        syscalls=options.syscalls,
        cold=options.cold,
        until_text=options.until,
        until_port=options.until_port,
        streams=streams,
    )


def measure_with_status(target: Target, settings: Settings) -> Report:
    """A command has the terminal to itself, so it gets no status line."""
    from importdiag.capture.run import Audience
    from importdiag.measuring import measure
    from importdiag.output.terminal.status_line import StatusLine, can_show_status

    if target.command or not can_show_status():
        return measure(target, settings)
    with StatusLine() as status:
        return measure(target, settings, Audience(status.on_progress, status.echo))
