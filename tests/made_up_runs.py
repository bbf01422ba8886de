"""Recordings that are written step by step, so that a rule's test needs no clock."""

import copy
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
    MemoryUse,
    Poll,
    ProcessRecording,
    Recording,
    Sample,
    Span,
    ThreadRecording,
    ThreadState,
    Wake,
)
from importdiag.model.stack import Address, Frame, Stack, role_of_library
from importdiag.model.target import Target
from importdiag.output.terminal.report import report_lines

STANDARD = "/usr/lib/python3.11"
SAMPLE_INTERVAL_MS = 5


def frame(file, function, line=1):
    return Frame(file, line, function)


JOIN = frame(f"{STANDARD}/threading.py", "join")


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
        self.children, self.thread = [], pid
        self._cpu = self._queued = 0
        self._switches = 1
        self._files = [self.process.script or "<string>"]
        self._advance(0)

    def function(self, library, name=None):
        """The address of a native function. Without a name, it is a stripped one."""
        names = self.machine.symbols.setdefault(library, {})
        offset = 16 * (len(names) + 1) if name else 8
        names.update({offset: name} if name else {})
        return Address(library, offset, role_of_library(library))

    def stack(self, line=1, python=(), native=()):
        is_main = self.thread == self.process.pid
        function = "<module>" if is_main or self._files[1:] else "work"
        body = [] if is_main and self.process.finished else [Frame(self._files[-1], line, function)]
        return Stack((*python, *body), tuple(native))

    def _advance(self, ms):
        self.now += round(ms * MILLISECOND)
        self.process.end = self.now if self.thread == self.process.pid else self.process.end
        self.process.cpu_clocks[self.thread].append((self.now, self._cpu))

    def _poll(self, blocked=None):
        poll = Poll(self.now, self._cpu, self._queued, self._switches, blocked)
        self.process.polls_of(self.thread).append(poll)

    @contextmanager
    def during(self, span):
        span.thread, span.start = self.thread, self.now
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
        library = LoadedLibrary(path, self.thread, self.now, 0, self.stack(line), **details)
        self.process.libraries.append(library)
        return self.phase(step, path, LibrarySpan, library=library)

    def computes(self, ms, line=1, python=(), native=(), is_sampled=True, **details):
        self._poll()
        stack = self.stack(line, python, native)
        while ms > 0:
            step = min(ms, SAMPLE_INTERVAL_MS) if is_sampled else ms
            self._cpu += round(step * MILLISECOND)
            self._advance(step)
            if is_sampled:
                self.process.samples_of(self.thread).append(Sample(self.now, stack, **details))
            ms -= step

    def blocks(self, ms, kind, call=None, subject=None, line=1, python=(), native=(), **details):
        blocked = Blocked(kind, call, subject, stack=self.stack(line, python, native), **details)
        self._poll()
        self._switches += 1
        self._advance(ms / 2)
        self._poll(blocked)
        self._advance(ms / 2)
        return blocked

    def allocates(self, mb, of_files_mb=0):
        """The first call gives the size that the process starts with."""
        steps = self.process.memory_steps
        last = steps[-1] if steps else MemoryUse(0, 0, 0, 0)
        self.computes(0.001, is_sampled=False)
        sizes = last.resident + (mb + of_files_mb) * 2**20, last.anonymous + mb * 2**20
        steps.append(MemoryUse(self.now, self.thread, *map(round, sizes)))
        self.process.note_private(steps[-1])
        self.computes(0.001, is_sampled=False)

    def starts_up(self, ms):
        """A forked process has no such time."""
        self.computes(ms, is_sampled=False)
        self.process.main_start = self.now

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
        self.process.calls.append(Call(kind, self.thread, self.now, subject, stack, **details))

    def walks(self, ms, root, line=1, native=(), folders=2000, entries=50_000, missing=None):
        start, stack = self.now, self.stack(line, native=native)
        self.computes(ms, line, native=native)
        listing = Listing(self.thread, start, self.now, root, stack, folders, entries, missing)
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

    def starts_thread(self, name, file="/src/loader.py"):
        """Gives the thread, which takes the same steps. Its lines are in a function of `file`."""
        other = copy.copy(self)
        other.thread = self.process.pid + 1 + len(self.process.threads)
        other._cpu, other._queued, other._switches, other._files = 0, 0, 1, [file]
        its = ThreadRecording(self.now, name=name, is_python=True, creator=self.thread)
        self.process.threads[other.thread] = its
        other._advance(0)
        return other

    def ends(self):
        its = self.process.threads[self.thread]
        its.finished = its.end = self.now

    def idles(self, ms):
        return self.blocks(ms, "lock", "futex", python=[frame(f"{STANDARD}/queue.py", "get")])

    def is_woken_by(self, other, line=1, python=(), **details):
        """It waits on a lock until the other thread releases it, where that one has got to."""
        self.process.wakes.append(Wake(other.thread, self.thread, self.now, other.now))
        ms = (other.now - self.now) / MILLISECOND
        return self.blocks(ms, "lock", "futex", line=line, python=python, **details)

    def joins(self, other, line=1, python=(JOIN,)):
        other.ends()
        return self.is_woken_by(other, line, python)

    def nudges(self):
        """Makes the write that wakes an event loop."""
        self.process.wakes.append(Wake(self.thread, None, self.now - 1, self.now))

    def finishes(self):
        """What follows is the interpreter's exit."""
        self.process.finished = self.now

    def is_stopped_in(self, *waits):
        """The blocking call of each thread, the main one's first."""
        self.process.threads_at_stop = [
            ThreadState(self.process.pid + number, "python", wait.stack, wait)
            for number, wait in enumerate(waits)
        ]

    def stopped(self, status="timeout", **facts):
        """Analyses the run as if it had been stopped now, with each thread where it last was."""
        for process in (it for it in self._family() if it.end >= self.now - MILLISECOND):
            process.end = self.now
            alive = [thread for thread, its in process.threads.items() if not its.end]
            for thread in (process.main_thread, *alive):
                wait = next((poll.blocked for poll in process.polls_of(thread)[-1:]), None)
                last = [wait] if wait else process.samples_of(thread)[-1:]
                stack = last[0].stack if last else Stack()
                process.threads_at_stop.append(ThreadState(thread, "python", stack, wait))
        return self.analysed(status, **facts)

    def recording(self, status="ok", code=0, **facts):
        facts = {"cpu_count": 2, "sees_blocked_calls": True} | facts
        return Recording(Target(["app"]), status, code, self._family(), self.machine, 1, **facts)

    def _family(self):
        return [self.process, *(its for child in self.children for its in child._family())]

    def analysed(self, status="ok", **facts):
        recording = self.recording(status, **facts)
        report = analyse(recording).report
        return Result(report, recording, out=screen_of(report))
