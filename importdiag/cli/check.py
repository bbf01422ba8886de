"""Enforce the budgets in pyproject.toml, or one that is given as options."""

from __future__ import annotations

import argparse

from importdiag.cli import destinations
from importdiag.cli.target_options import TARGET_USAGE

FORMATS = {
    "junit": "JUnit XML, with a test case for each rule",
    "markdown": "a comment for a pull request",
    "json": "every verdict and timed run",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = f"%(prog)s [options] [{TARGET_USAGE}]"
    parser.set_defaults(command=[])
    add = parser.add_argument
    add("--python", metavar="PATH", help="the interpreter (default: the activated environment's)")
    add("--against", metavar="GIT_REF", help="compare the working tree with this commit")
    add("--update", action="store_true", help="write the lock file")
    add("--bisect", action="store_true", help="exit as `git bisect run` expects")
    add("--config", metavar="FILE", help="the budgets (default: the nearest pyproject.toml)")
    add("--lock", metavar="FILE", help="the lock file (default: importdiag.lock beside them)")
    add("--only", action="append", metavar="NAME", help="check just this budget")
    add("--strict", action="store_true", help="exit with 2 if a rule could not be checked")
    add("--max-seconds", type=float, metavar="SECONDS", help="the time for each timed rule")
    add("--timeout", type=float, metavar="SECONDS", help="the time for one run (default: 600)")
    add("--no-native", action="store_true", help="load no native hooks into the target")

    add = parser.add_argument_group("one budget, without a file").add_argument
    add("modules", nargs="*", metavar="MODULE", help="import these")
    add("-c", dest="code", metavar="CODE", help="run this statement")
    add("--max-ms", type=float, metavar="MS", help="its time, less the interpreter's start-up")
    add("--max-modules", type=int, metavar="N", help="how many modules it may import")
    add("--forbid", action="append", metavar="PACKAGE", help="a package or glob not to import")
    add("--forbid-findings", action="append", metavar="KIND", help="such as network,fs-walk")
    add("--max-regression", metavar="PERCENT", help="the slowdown allowed by --against, as 10%%")
    destinations.add_formats(parser, FORMATS)


def execute(options: argparse.Namespace) -> int:
    from importdiag.check.job import run_job

    return run_job(options, destinations.requested(options, FORMATS))
