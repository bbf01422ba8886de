"""Say which collectors and protections work on this machine, and how to enable the rest."""

from __future__ import annotations

import argparse
import sys

from importdiag.cli import exit_codes
from importdiag.cli.parser import Once

# Sleeps so that a blocked call can be caught.
TRIAL = "import time; time.sleep(0.05)"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--python", action=Once, metavar="PATH", help="the interpreter to try them on"
    )


def execute(options: argparse.Namespace) -> int:
    from importdiag.capture.host.capabilities import capabilities
    from importdiag.capture.watch.tracing import why_strace_cannot_run
    from importdiag.containment import protections
    from importdiag.measuring import profile
    from importdiag.model.errors import UsageError
    from importdiag.model.shell import setting_variable
    from importdiag.output.terminal.screen import Screen, line, wrapped
    from importdiag.output.text import error_line

    report = profile(code=TRIAL, python=options.python, syscalls="off", output="discard")
    if report.status != "ok":
        python = options.python or "Python"
        raise UsageError(f"{python} cannot run even a trial. {error_line(report) or ''}".rstrip())
    worked, no_strace = report.collectors, why_strace_cannot_run()
    no_hooks = capabilities().no_native_hooks or (
        "this interpreter could not load them; they need glibc 2.17 or later"
    )
    no_stacks = (
        "use a regular build of CPython 3.8 to 3.15, and allow process_vm_readv"
        if worked.native_hooks
        else "they need the native hooks"
    )
    no_calls = "they need Linux's /proc/PID/syscall, and kernel.yama.ptrace_scope no higher than 1"
    no_overlay, no_seccomp = (
        (reason := protections.why_unavailable(protection)) and f"{reason}; {needs}"
        for protection, needs in (
            (protections.OVERLAY_ALONE, "it takes Linux 5.13 and user namespaces"),
            (protections.SHADOW, "it takes Linux 5.9 and libseccomp 2.5"),
        )
    )
    rows = (
        ("import timer", worked.probe, "phases of each import", "it needs CPython 3.8 or later"),
        (
            "-X importtime",
            worked.importtime,
            "start-up, and a cross-check",
            setting_variable("PYTHONPROFILEIMPORTTIME", None, report.shell),
        ),
        (
            "stack samples",
            worked.stacks or worked.portable_sampler,
            "Python lines" + ", from the portable sampler" * (not worked.stacks),
            "they need room for a thread, and CPython 3.14 or later if it has no GIL",
        ),
        ("native hooks", worked.native_hooks, "libraries, constructors, walks", no_hooks),
        ("native stacks", worked.stacks, "native functions", no_stacks),
        (
            "blocked calls",
            worked.blocked_calls,
            "what each wait is for",
            no_calls + "; waits are named by their Python calls instead" * worked.portable_sampler,
        ),
        ("strace", not no_strace, "raw system calls", no_strace),
        ("overlay", not no_overlay, "changed code writes to a private copy", no_overlay),
        ("seccomp", not no_seccomp, "changed code reaches no new host or process", no_seccomp),
    )

    screen = Screen(sys.stdout)
    lines = [line((f"Tried on {report.python.path} {report.python.version}", "bold"))]
    for name, works, gives, fix in rows:
        lines.append(
            line(("works  ", "green") if works else ("missing", "red"), f"  {name:<15}{gives}")
        )
        lines += [] if works else wrapped(fix or "", screen.width, " " * 9, "yellow")
    in_force = protections.DESCRIPTIONS[next(protections.protections())]
    lines += wrapped(f"whatif, --verify and check --against: {in_force}.", screen.width)
    screen.show(lines)
    return exit_codes.DONE
