"""Picks the command, and turns every error into one line and an exit code."""

from __future__ import annotations

import atexit
import errno
import gc
import importlib
import os
import sys
from collections.abc import Sequence

from importdiag import __version__
from importdiag.cli import exit_codes
from importdiag.cli.parser import Parser
from importdiag.model.errors import ImportdiagError
from importdiag.output.files import complain, writing_to

# Each is a module here with `add_arguments(parser)` and `execute(options) -> int`. Only the one in
# use is imported, and it puts off its heavy imports until it executes, to keep --help quick.
COMMANDS = {
    "run": "measure a target and explain it (the default)",
    "show": "explain a saved report, a recording, a bundle, a folder of reports or a log",
    "whatif": "try fixes, and measure what each saves",
    "kit": "make a folder that starts a target sooner, above all on network storage",
    "check": "enforce the budgets in pyproject.toml",
    "diff": "say what changed between two reports, or two environments",
    "bundle": "make a redacted bug report",
    "doctor": "say which collectors work here, and how to enable the rest",
}
OUT_OF_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
VERBOSE = ("-v", "--verbose")


def main(arguments: Sequence[str] | None = None) -> int:
    # Our own advice. Nearly all that we allocate is kept, and collecting it delays the polls.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # Python leaves a stream that was closed as None, and the next file opened takes its place.
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "r" if name == "stdin" else "w"))  # noqa: SIM115
    try:
        try:
            return _dispatch(list(sys.argv[1:] if arguments is None else arguments))
        finally:
            with writing_to(sys.stdout):
                sys.stdout.flush()
    except ImportdiagError as error:
        return _fail(str(error), exit_codes.WRONG_USAGE)
    except KeyboardInterrupt:
        return _fail("interrupted", exit_codes.INTERRUPTED)
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        return exit_codes.DONE
    except Exception as error:
        if isinstance(error, OSError) and error.errno in OUT_OF_ROOM:
            place = error.filename or "its output or a temporary file"
            return _fail(f"cannot write {place}: {error.strerror}", exit_codes.WRONG_USAGE)
        if os.environ.get("IMPORTDIAG_TRACEBACK"):
            raise
        message = (
            f"internal error: {error!r}. Please report it; IMPORTDIAG_TRACEBACK=1 shows where."
        )
        return _fail(message, exit_codes.OWN_FAULT)


def _fail(message: str, code: int) -> int:
    complain(message)
    return code


def _dispatch(words: list[str]) -> int:
    if len(words) > 1 and words[0] in VERBOSE and words[1] in COMMANDS:
        words[:2] = words[1], words[0]
    is_named = bool(words) and words[0] in COMMANDS
    name = words.pop(0) if is_named else "run"
    command = importlib.import_module(f"importdiag.cli.{name}")
    parser = Parser(
        prog=f"importdiag {name}" if is_named else "importdiag", description=command.__doc__
    )
    if not is_named:
        listed = "\n".join(f"  {each:<8}{job}" for each, job in COMMANDS.items())
        parser.epilog = (
            f"commands:\n{listed}\n\nWrite `run` before a module that has a command's name."
        )
    parser.add_argument("--version", action="version", version=f"importdiag {__version__}")
    parser.add_argument(*VERBOSE, action="store_true", help="log what each collector did")
    command.add_arguments(parser)
    options = parser.parse_words(words)
    if options.verbose:
        from importdiag.output.log import log_to_standard_error

        log_to_standard_error()
    from importdiag.model.dataclass import put_off_compiling

    put_off_compiling()
    code: int = command.execute(options)
    return code
