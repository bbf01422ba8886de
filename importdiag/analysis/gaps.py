"""What a run's evidence can lack, and which answers each lack puts in doubt."""

from __future__ import annotations

from typing import NamedTuple

from importdiag.model.kinds import KINDS
from importdiag.model.recording import Recording

# The questions that a budget asks, besides whether there is a finding of some kind.
MAIN_IMPORTS, ALL_IMPORTS, TIME = "main imports", "all imports", "time"
IMPORTS = (MAIN_IMPORTS, ALL_IMPORTS)
FINDINGS = tuple(kind.name for kind in KINDS)
FROM_SAMPLES = ("import-hook", "native-call", "python-hotspot", "trace-hook")


class Gap(NamedTuple):
    # A clause, so that it can follow "but".
    what: str
    hides: tuple[str, ...] = ()
    advice: str = ""

    @property
    def note(self) -> str:
        return f"{self.what[0].upper()}{self.what[1:]}. {self.advice}".rstrip()


GAPS = {
    "lost": Gap(
        "records were lost",
        (*IMPORTS, *FINDINGS),
        "Imports and findings may be missing. Look for a full TMPDIR, a low ulimit -f or -n, a "
        "change of user or root, or a program that a sandbox started.",
    ),
    "sandbox": Gap(
        "the target entered a seccomp sandbox, and nothing was recorded inside it from then on",
        (*IMPORTS, *FINDINGS),
        "Its filter could have ended it for a system call of importdiag's.",
    ),
    "never-imported": Gap(
        "the target's own import was lazy, and never ran",
        (*IMPORTS, *FINDINGS, TIME),
        "Use the name in the statement, or turn lazy imports off.",
    ),
    "lazy": Gap("all imports were lazy, so only those that the run used are counted"),
    "unknown-importer": Gap(
        "this interpreter's import system is new to importdiag, so modules were timed by "
        "-X importtime alone",
        IMPORTS,
    ),
    "unseen-python": Gap(
        "the target ran a Python that could not be observed",
        (ALL_IMPORTS, *FINDINGS),
        "Look for a child with an environment or a user of its own, one older than 3.8, or, "
        "without the native hooks, one under -I, -E or -S.",
    ),
    "unseen-program": Gap(
        "the command ran a Python that could not be observed, and that may be its program",
        (MAIN_IMPORTS,),
    ),
    "early-exit": Gap(
        "the target exited in the middle of its import, so what follows was never imported",
        (*IMPORTS, *FINDINGS, TIME),
        "If it is a program, give it as a command.",
    ),
    "no-end": Gap(
        "the records stop before the program's end, as after os._exit",
        (*IMPORTS, *FINDINGS),
        "Only the native hooks can tell that none was lost.",
    ),
    "child-without-hooks": Gap(
        "a child Python ran without the native hooks",
        tuple(kind.name for kind in KINDS if kind.needs in ("native_hooks", "stacks")),
        "Let it inherit LD_PRELOAD.",
    ),
    "loads": Gap(
        "a Python ran without the loader's auditor, so its libraries were not timed",
        ("link", "native-constructor"),
        "That happens where a plug-in loads Python, and on old glibc with much static TLS.",
    ),
    "signal-stack": Gap(
        "a thread was not sampled while its alternate signal stack was too small, or a limit on "
        "memory left no room for one",
        FROM_SAMPLES,
    ),
    "timers": Gap(
        "sampling was off, as its timers would have used up much of ulimit -i", FROM_SAMPLES
    ),
    "peers": Gap(
        "the addresses of connections could not be read",
        ("network",),
        "Allow process_vm_readv in the container's seccomp profile.",
    ),
    "looks": Gap(
        "the portable sampler stopped early, so later work has no line",
        FROM_SAMPLES,
        "It stops for sub-interpreters, for code that may enter a namespace or a sandbox, or if an "
        "audit hook refuses it.",
    ),
    # The collectors' caps, each for one process.
    "imports": Gap("only the first 200,000 imports were timed", (*IMPORTS, *FINDINGS)),
    "runs-by-hand": Gap("only the first 20,000 modules run by exec_module were timed", IMPORTS),
    "calls": Gap(
        "only the first 20,000 connections, look-ups, children and library loads were recorded",
        ("network", "subprocess", "wait"),
    ),
    "listings": Gap("only the first 20,000 batches of listed folders were recorded", ("fs-walk",)),
    "opens": Gap("only the first 20,000 opens of data files were recorded"),
    "threads": Gap("only 1,024 threads at once, and 10,000 in all, were sampled", FROM_SAMPLES),
    "libraries": Gap("native stacks cover only the first 1,024 libraries", ("native-call",)),
    "sleeps": Gap("after 1,000 sleeps, the shortest may be missing", ("wait",)),
    "green-sleeps": Gap("only the first 5,000 sleeps of greenlets were recorded"),
    "phases": Gap("only the first 20,000 phases of importdiag.span were recorded"),
    "collections": Gap("after 20,000 collections, the shortest were left out"),
    "wakes": Gap("after 4,000 waits between threads or writes, the shortest were left out"),
}


def gap_named(name: str) -> Gap:
    """A later release's recording may hold a gap that this one does not know."""
    return GAPS.get(name) or Gap(f"the evidence has a gap ({name})", (*IMPORTS, *FINDINGS))


def gaps_in(recording: Recording) -> list[str]:
    main, names = recording.processes[0], []
    for process in recording.processes:
        names += process.gaps
        if process.unreadable_records:
            names.append("lost")
        if main.has_hooks and process.has_probe and not (process.has_hooks or process.was_forked):
            names.append("child-without-hooks")
    return list(dict.fromkeys(names))
