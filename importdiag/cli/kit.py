"""Make a folder that starts the target sooner once it is on PYTHONPATH, above all on network
storage. Nothing is installed or edited."""

from __future__ import annotations

import argparse
import re
import sys

from importdiag.cli import destinations, exit_codes, target_options
from importdiag.cli.parser import Once
from importdiag.model.errors import UsageError
from importdiag.output.replacing import write_outputs

DEFAULT_BUDGET_S = 600
FORMATS = {"json": "what the kit holds and saves"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = target_options.add_target(parser)
    parser.usage = "%(prog)s [options] -o FOLDER TARGET"
    parser.set_defaults(own=[])
    target_options.add_python(group)
    target_options.add_ends(group, "the limit for one run")
    group = parser.add_argument_group("the kit")
    group.add_argument(
        "-o", "--output", action=Once, metavar="FOLDER", help="a new folder, or an earlier kit"
    )
    group.add_argument(
        "--lazy", action="store_true", help="also defer the unused imports inside dependencies"
    )
    group.add_argument(
        "--verify",
        action=Once,
        metavar="COMMAND",
        help="with --lazy, keep each import whose deferral fails this, such as your tests",
    )
    group = parser.add_argument_group("measuring")
    group.add_argument(
        "--cold",
        action="store_true",
        help="evict the files from memory before each timed run (default: if on a network mount)",
    )
    target_options.add_budget(group, DEFAULT_BUDGET_S)
    group.add_argument("--no-native", action="store_true", help="load no native hooks")
    parser.add_argument_group("on the terminal").add_argument(
        "--all", action="store_true", help="every import that was deferred or kept"
    )
    destinations.add_formats(parser, FORMATS)


def execute(options: argparse.Namespace) -> int:
    from importdiag.capture.host.shell import users_shell
    from importdiag.capture.launch.interpreter import with_environment_first
    from importdiag.kit.folder import require_replaceable
    from importdiag.kit.making import Wishes, make_kit
    from importdiag.kit.screen import kit_lines
    from importdiag.model.json_forms.codec import indented_json
    from importdiag.output.terminal.screen import Screen
    from importdiag.whatif.progress import ExperimentProgress

    target = target_options.target_from(options)
    settings = with_environment_first(target, target_options.basic_settings(options, target))
    if options.output is None:
        is_misplaced = "-o" in target.command
        hint = ", before the target: all that follows it is the target's" * is_misplaced
        raise UsageError(f"say where the kit goes with -o FOLDER{hint}")
    if options.verify is not None and not options.lazy:
        raise UsageError("--verify is for --lazy: without that, a kit changes no code")
    if re.search(r"PYTHONPATH=(?!\S*[$%]\{?PYTHONPATH)", options.verify or ""):
        raise UsageError("--verify would not see the edits: set PYTHONPATH outside its command")
    target_options.check_budget_and_verify(options)
    files = destinations.checked(destinations.given(options, FORMATS, "kit "), options)
    folder = require_replaceable(options.output, files.values())
    wishes = Wishes(folder, options.budget, options.lazy, options.verify, options.cold)
    with ExperimentProgress(options.budget) as progress:
        result = make_kit(target, settings, wishes, progress.update)
    try:
        write_outputs(files, lambda _: indented_json(result))
    finally:
        screen = Screen(sys.stderr if "-" in files.values() else sys.stdout)
        screen.show(kit_lines(result, users_shell(), screen.width, options.all))
    return exit_codes.for_status(result.status)
