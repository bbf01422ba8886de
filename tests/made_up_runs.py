"""Recordings that are written step by step, so that a rule's test needs no clock."""

from contextlib import contextmanager

from stage import Result

from importdiag.analysis.report import analyse
from importdiag.model.machine import Machine
from importdiag.model.recording import (
    MILLISECOND,
    Blocked,
    Call,
    ImportSpan,
    LibrarySpan,
    Listing,
    LoadedLibrary,
    Poll,
    ProcessRecording,
    Recording,
    Sample,
    Span,
    ThreadState,
)
from importdiag.model.stack import Address, Frame, Stack, role_of_library
from importdiag.model.target import Target
from importdiag.output.terminal.report import report_lines

STANDARD = "/usr/lib/python3.11"
SAMPLE_INTERVAL_MS = 5


def frame(file, function, line=1):
    return Frame(file, line, function)


def screen_of(report, everything=False):
    return "\n".join(line.plain.rstrip() for line in report_lines(report, 80, everything))


class MadeUpRun:
    """One Python process. Each step moves its main thread on by so many milliseconds.

    A step's `line` is in the body of the module being imported. `python` and `native` are the calls
    that were made from there, innermost first.
    """

    def __init__(self, pid=1, start_ms=0, machine=None, **facts):
        self.now = start = 1 + start_ms * MILLISECOND
        seen = dict.fromkeys(("is_python", "has_probe", "has_hooks", "has_stacks"), True)
        self.process = ProcessRecording(
            pid, start, start, main_thread=pid, main_start=start, **(seen | facts)
        )
        self.machine = machine or Machine()
        self.children = []
        self._cpu = self._queued = 0
        self._switches = 1
        self._files = ["<string>"]
        self._advance(0)

    def function(self, library, name=None):
        """The address of a native function. Without a name, it is a stripped one."""
        names = self.machine.symbols.setdefault(library, {})
        offset = 16 * (len(names) + 1) if name else 8
        names.update({offset: name} if name else {})
        return Address(library, offset, role_of_library(library))

    def stack(self, line=1, python=(), native=()):
        body = [] if self.process.finished else [Frame(self._files[-1], line, "<module>")]
        return Stack((*python, *body), tuple(native))

    def _advance(self, ms):
        self.now += round(ms * MILLISECOND)
        self.process.end = self.now
        self.process.cpu_clocks[self.process.pid].append((self.now, self._cpu))

    def _poll(self, blocked=None):
        self.process.polls.append(Poll(self.now, self._cpu, self._queued, self._switches, blocked))

    @contextmanager
    def during(self, span):
        span.thread, span.start = self.process.pid, self.now
        self.process.spans.append(span)
        yield span
        span.end = self.now

    def phase(self, kind, name="", span_type=Span, **details):
        return self.during(span_type(kind, name, 0, 0, 0, **details))

    @contextmanager
    def importing(self, name, line=1, python=(), **details):
        details.setdefault("origin", f"/src/{name.replace('.', '/')}.py")
        asked_by = self.stack(line, python).python
        with self.phase("import", name, ImportSpan, asked_by=asked_by, **details):
            # Time passes before and after any real import's children, which is what nests them.
            self.now += 1
            self._files.append(details["origin"])
            yield
            self._files.pop()
            self.now += 1
        self._cpu += 2
        self._advance(0)

    def loading(self, path, step="constructors", line=1, **details):
        library = LoadedLibrary(path, self.process.pid, self.now, 0, self.stack(line), **details)
        self.process.libraries.append(library)
        return self.phase(step, path, LibrarySpan, library=library)

    def computes(self, ms, line=1, python=(), native=(), is_sampled=True, **details):
        self._poll()
        stack = self.stack(line, python, native)
        while ms > 0:
            step = min(ms, SAMPLE_INTERVAL_MS) if is_sampled else ms
            self._cpu += round(step * MILLISECOND)
            self._advance(step)
            self.process.samples += [Sample(self.now, stack, **details)] if is_sampled else []
            ms -= step

    def blocks(self, ms, kind, call=None, subject=None, line=1, python=(), native=(), **details):
        blocked = Blocked(kind, call, subject, stack=self.stack(line, python, native), **details)
        self._poll()
        self._switches += 1
        self._advance(ms / 2)
        self._poll(blocked)
        self._advance(ms / 2)
        return blocked

    def sleeps(self, ms, line=1, **details):
        return self.blocks(ms, "sleep", "clock_nanosleep", line=line, **details)

    def waits_for_a_cpu(self, ms):
        self._poll()
        self._queued += ms * MILLISECOND
        self._switches += 1
        self._advance(ms)
        self._poll()

    def calls(self, kind, subject="", line=1, python=(), **details):
        self.computes(0.001, is_sampled=False)
        stack = self.stack(line, python)
        self.process.calls.append(Call(kind, self.process.pid, self.now, subject, stack, **details))

    def walks(self, ms, root, line=1, native=(), folders=2000, entries=50_000, missing=None):
        start, stack = self.now, self.stack(line, native=native)
        self.computes(ms, line, native=native)
        listing = Listing(self.process.pid, start, self.now, root, stack, folders, entries, missing)
        self.process.listings.append(listing)

    def starts(self, *command, line=1, **facts):
        """Gives the child, for the test to say what it does."""
        self.calls("spawn", " ".join(command), line)
        pid = 10 * self.process.pid + len(self.children)
        facts |= {"parent_pid": self.process.pid, "command": list(command)}
        child = MadeUpRun(pid, self.now // MILLISECOND + 1, self.machine, **facts)
        self.children.append(child)
        self.process.python_children += [pid] if child.process.is_python else []
        return child

    def waits_for(self, child, line=1, **details):
        ms = (child.now - self.now) / MILLISECOND
        self.blocks(ms, "child", "wait4", line=line, children=(child.process.pid,), **details)

    def finishes(self):
        """What follows is the interpreter's exit."""
        self.process.finished = self.now

    def is_stopped_in(self, *waits):
        """The blocking call of each thread, the main one's first."""
        self.process.threads_at_stop = [
            ThreadState(self.process.pid + number, "python", wait.stack, wait)
            for number, wait in enumerate(waits)
        ]

    def recording(self, status="ok", **facts):
        processes = [self.process, *(child.process for child in self.children)]
        facts = {"cpu_count": 2, "sees_blocked_calls": True} | facts
        return Recording(Target(["app"]), status, 0, processes, self.machine, 1, **facts)

    def analysed(self, status="ok", **facts):
        recording = self.recording(status, **facts)
        report = analyse(recording).report
        return Result(report, recording, out=screen_of(report))
