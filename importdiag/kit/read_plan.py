"""Plans what a kit reads ahead. runtime/reading_ahead.py carries the plan out."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from importdiag.kit.mapped_pages import CHUNK, Touched
from importdiag.kit.secrets import SHORTEST_SECRET, looks_secret
from importdiag.model.file_uses import FileUse
from importdiag.model.paths import below, is_installed, is_standard

# In bytes: one read, a file that is read whole though only a part may be needed, and all files.
MOST_READ, LARGEST_WHOLE, MOST_IN_ALL = 1 << 20, 1 << 24, 1 << 30
# Some file systems answer one look-up at a time in each folder, so one thread gets those.
STEPS_IN_A_JOB = 8
SAMPLES_FOR_A_ROOT = 3
ENVIRONMENT, INTERPRETER, PROJECT, NO_ROOT = range(4)

Ranges = list[tuple[int, int]]


class Step(NamedTuple):
    root: int
    # What follows the root.
    path: str
    # "source" and "folder" need no more than a look-up, unless their stamp has changed.
    how: str
    ranges: Ranges | None = None


class Roots:
    """The folders that may be somewhere else when the kit is used."""

    def __init__(self, environment: str, interpreter: str, project: str) -> None:
        self.folders = [*(it.rstrip("/\\") for it in (environment, interpreter, project)), ""]
        spellings = [
            (spelling, root)
            for root, folder in enumerate(self.folders)
            for spelling in ((folder, os.path.realpath(folder)) if folder else ())
        ]
        self._innermost_first = sorted(spellings, key=lambda pair: -len(pair[0]))

    def split(self, path: str) -> tuple[int, str]:
        for folder, root in self._innermost_first:
            if below(path, folder) is not None:
                return root, path[len(folder) :]
        return NO_ROOT, path


class ReadPlan:
    def __init__(self, roots: Roots, touched: Touched, arguments: Iterable[str] = ()) -> None:
        """No path that may have been made from one of the `arguments` goes into the plan."""
        self._roots, self._touched = roots, touched
        values = (os.path.basename(word.rpartition("=")[2].rstrip("/")) for word in arguments)
        self._arguments = {value for value in values if len(value) >= SHORTEST_SECRET}
        self.jobs: list[list[Step]] = []
        self._open_jobs: dict[tuple[int, str], list[Step]] = {}
        self._planned: set[tuple[str, str]] = set()
        self.size = 0
        # Those whose content is read.
        self.files: list[str] = []

    def add_module(self, name: str, origin: str) -> None:
        """What the search for it asks. The pack has its code."""
        folder, file = os.path.split(origin)
        if file.startswith("__init__."):
            self._add(folder, "folder" if "." in name else "package")
            folder = os.path.dirname(folder)
        self._add(folder, "folder" if "." in name else "list")
        if origin.endswith(".py"):
            self.add_source(origin)

    def add_source(self, path: str) -> None:
        self._add(path, "source")

    def add_use(self, use: FileUse) -> None:
        """A name that is merely asked about may be anything, such as a password."""
        is_of_a_package = is_installed(use.path) or is_standard(use.path) or use.how == "library"
        exists, rest = os.path.exists(use.path), self._roots.split(use.path)[1]
        if (is_of_a_package and exists) or (
            (is_of_a_package or exists)
            and not any(word in rest for word in self._arguments)
            and not looks_secret(rest)
        ):
            if use.how in ("list", "look"):
                self._add(use.path, use.how)
            else:
                self.add_file(use.path)

    def add_file(self, path: str) -> None:
        if (path, "read") in self._planned:
            return
        self._planned.add((path, "read"))
        with suppress(OSError, ValueError):
            status = os.stat(path)
            ranges = list(self._ranges_of(path, status.st_size))
            size = sum(min(length, status.st_size - at) for at, length in ranges)
            if stat.S_ISREG(status.st_mode) and self.size + size <= MOST_IN_ALL:
                self.size += size
                self.files.append(path)
                self.jobs += (
                    [Step(*self._roots.split(path), "read", part)] for part in _batches(ranges)
                )

    def _ranges_of(self, path: str, size: int) -> Iterator[tuple[int, int]]:
        chunks = self._touched.get(os.path.realpath(path)) if size > MOST_READ else None
        count = -(-size // CHUNK) if size <= LARGEST_WHOLE else MOST_READ // CHUNK
        start = end = 0
        for at in (CHUNK * chunk for chunk in sorted(chunks or range(count))):
            if at != end or end - start >= MOST_READ:
                yield from [(start, end - start)] * (end > start)
                start = at
            end = at + CHUNK
        yield start, end - start

    def _add(self, path: str, how: str) -> None:
        if (path, how) not in self._planned:
            self._planned.add((path, how))
            step = Step(*self._roots.split(path), how)
            key = step.root, os.path.dirname(step.path)
            if key not in self._open_jobs or len(self._open_jobs[key]) >= STEPS_IN_A_JOB:
                self.jobs.append([])
                self._open_jobs[key] = self.jobs[-1]
            self._open_jobs[key].append(step)

    def samples(self) -> list[tuple[Any, ...]]:
        """A few questions whose speed tells whether the files are cold. Each root may be on
        storage of its own, and a file's pages may leave memory before its name does."""
        samples: list[tuple[Any, ...]] = []
        for root in range(len(self._roots.folders)):
            steps = [step for job in self.jobs for step in job if step.root == root]
            sources = _spread([step for step in steps if step.how == "source"])
            reads = _spread([step for step in steps if step.ranges])
            samples += [(root, step.path, None) for step in sources]
            samples += [(root, step.path, step.ranges[0][0]) for step in reads if step.ranges]
        return samples

    def landmark(self) -> str:
        """A file by which the project is known in another folder."""
        steps = (step for job in self.jobs for step in job if step.root == PROJECT)
        return next((step.path for step in steps if step.how in ("source", "read")), "")


def _batches(ranges: Iterable[tuple[int, int]]) -> Iterator[Ranges]:
    """Each open is a request too, so short ranges share one."""
    batch: Ranges = []
    for piece in ranges:
        batch.append(piece)
        if sum(length for _, length in batch) >= MOST_READ:
            yield batch
            batch = []
    yield from [batch] * bool(batch)


def _spread(steps: Sequence[Step]) -> Sequence[Step]:
    """From the last one back, as any Python may have read the first."""
    return steps[:: -(len(steps) // SAMPLES_FOR_A_ROOT + 1)]
