"""Starts contained runs, and tells what each changed and what it was kept from."""

from __future__ import annotations

import itertools
import os
import socket
import struct
import subprocess
import tempfile
import time
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import psutil

from importdiag.capture.host.small_files import read_text
from importdiag.capture.launch.scratch import open_folders, remove_tree
from importdiag.containment import audit, landlock, neighbours, overlay, shadow
from importdiag.containment.seccomp import HANDOVER, Answer, Call, Filter, Supervisor
from importdiag.containment.upper import REMOVED, Write, writes_in
from importdiag.model.paths import is_within

# The native hooks fall silent under more seccomp filters than this says are harmless.
KNOWN_FILTERS = "IMPORTDIAG_FILTERS"


class Protection(NamedTuple):
    files: Literal["overlay", "shadow", "landlock", "audit"]
    # Without it, only an audit hook keeps the code from hosts and other processes.
    has_seccomp: bool
    reads_back: bool = False


class Containment:
    """What the sides of one comparison share. They are contained alike, so that the cost is too."""

    def __init__(
        self,
        folder: Path,
        protection: Protection,
        in_use: Iterable[str] = (),
        looked_up: Iterable[str] = (),
        is_for_tests: bool = False,
    ) -> None:
        """`in_use` are paths that the code works in, and `looked_up` names of hosts that the
        unchanged code uses."""
        self.protection, self.is_for_tests = protection, is_for_tests
        # Short, as sockets are made in the temporary folder beneath it.
        self.folder = Path(os.path.realpath(tempfile.mkdtemp(prefix="", dir=folder)))
        (self.folder / "t").mkdir()
        usual = [
            os.curdir,
            tempfile.gettempdir(),
            "/var/tmp",
            "/dev/shm",
            "~",
            "~/.cache",
            "~/.config",
        ]
        self.in_use = [os.path.realpath(os.path.expanduser(it)) for it in (*in_use, *usual)]
        # What the unchanged code has done, and so the changed code may.
        self.known = {neighbours.LOOK_UP + name for name in looked_up}
        # What Landlock must let it write for that. None until a run has shown it.
        self.needs: set[str] | None = set() if is_for_tests else None
        self.neighbours = neighbours.Neighbours()
        self._numbers = itertools.count()

    def sandbox(self, is_unchanged: bool) -> Sandbox:
        return Sandbox(self, is_unchanged, self.folder / f"{next(self._numbers):04}")

    def scratch(self) -> list[str]:
        return [str(self.folder.parent), *map(os.path.realpath, open_folders)]

    @cached_property
    def filter(self) -> Filter:
        has_shadow = self.protection.files == "shadow"
        more = shadow.rules(self.protection.reads_back) if has_shadow else []
        return Filter([*neighbours.RULES, *more])


class Sandbox:
    """One side. Each of its runs finds what the earlier ones wrote, as its caches must be warm."""

    def __init__(self, containment: Containment, is_unchanged: bool, home: Path) -> None:
        self._shared, self._is_unchanged, self.home = containment, is_unchanged, home
        self.protection = containment.protection
        self.is_private = self.protection.files in ("overlay", "shadow")
        self.refused: str | None = None
        self.set_up: tuple[float, float] | None = None
        # False after a run that did not load the audit hook on which it relies, as under -I.
        self.was_guarded = True
        self._upper, self._scratch = home / "upper", containment.scratch()
        self._run = ExitStack()
        self._supervisor: Supervisor | None = None
        self.reset()

    def reset(self) -> None:
        """The next run finds the user's files as they really are."""
        remove_tree(self.home / "copies")
        remove_tree(self._upper)
        self._upper.mkdir(parents=True, exist_ok=True)
        self._shadow = shadow.Shadow(self._upper, self._is_scratch)
        self._written: dict[str, Write] = {}

    def writes(self) -> dict[str, Write]:
        """By path, since the last reset."""
        gone = dict.fromkeys(self._shadow.removed, REMOVED)
        return gone | self._written | dict(writes_in(str(self._upper)))

    @property
    def held_ms(self) -> float:
        return self._supervisor.busy_ms if self._supervisor else 0.0

    @property
    def refusal(self) -> str | None:
        return self.refused and f"it tried to {self.refused}, which the unchanged code did not"

    def _is_scratch(self, path: str) -> bool:
        return any(is_within(path, folder) for folder in self._scratch)

    def start(self, arguments: Any, **options: Any) -> subprocess.Popen[bytes]:
        self.finish()
        if self.protection.files == "shadow" and not self.protection.reads_back:
            self.reset()  # It would trip over earlier changes that it cannot see.
        self.refused, self._scratch = None, self._shared.scratch()
        has_overlay = self.protection.files == "overlay"
        places = overlay.places_to_overlay(self._shared.in_use) if has_overlay else []
        if not any(is_within(os.path.realpath(tempfile.gettempdir()), it) for it in places):
            temporary = dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(self._shared.folder / "t"))
            options["env"] = options["env"] | temporary
        if not self.protection.has_seccomp:
            options["env"] = audit.with_guard(options["env"], self.home, self._plan())
            self._run.callback(self._take_notes)
        elif known := options["env"].get(KNOWN_FILTERS):
            options["env"] = options["env"] | {KNOWN_FILTERS: str(int(known) + 1)}
        # A descriptor that was handed to us may be one of the user's files.
        options["close_fds"] = True
        if self.protection.files == "audit":
            return subprocess.Popen(arguments, **options)
        return self._start_confined(arguments, options, places)

    def finish(self) -> None:
        self._run.close()

    def _start_confined(
        self, arguments: Any, options: dict[str, Any], places: list[str]
    ) -> subprocess.Popen[bytes]:
        shared, work = self._shared, Path(tempfile.mkdtemp(dir=self.home))
        self._run.callback(remove_tree, work)
        self._run.callback(self._shadow.remove_shared_memory)
        held = shared.filter if self.protection.has_seccomp else None
        steps = [options.pop("preexec_fn")] if "preexec_fn" in options else []
        is_first = self._is_unchanged and shared.needs is None
        if self.protection.files == "landlock" and not is_first:
            steps.append(partial(landlock.enter, [*self._scratch, *(shared.needs or ())]))
        elif self.protection.files == "overlay":
            # Through an overlay, a socket has nobody listening.
            sockets = [it for it in shared.neighbours.sockets if it.startswith("/")]
            real = [*self._scratch, *sockets]
            overlay.copy_up_folders(shared.in_use, self._upper)
            steps.append(partial(overlay.enter, places, self._upper, work, real))
        guard = neighbours.NeighbourGuard(
            shared.neighbours, shared.known, self._permit, self._is_scratch
        )

        def answer(call: Call) -> Answer:
            is_about_files = call.name == "bind" or call.name in shadow.SHAPES
            return (self._shadow if is_about_files else guard).answer(call)

        ours, theirs = socket.socketpair()
        with ours, theirs:
            try:
                prepare = partial(_prepare, steps, held, theirs)
                child = subprocess.Popen(arguments, preexec_fn=prepare, **options)
            except subprocess.SubprocessError:
                theirs.close()
                raise OSError(0, ours.recv(1024).decode() or "it cannot be contained") from None
            message, descriptors, _, _ = socket.recv_fds(ours, 1024, 2)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        began, queued = map(float, message.split())
        self.set_up = began, queued / 1e6
        # While we hold its mounts, taking them down is no part of the run's exit.
        self._run.callback(os.close, descriptors[0])
        if held:
            self._supervisor = Supervisor(descriptors[1], held, answer)
            self._run.callback(self._supervisor.stop)
        return child

    def _permit(self, act: str, is_signal: bool) -> bool:
        # Even unchanged tests have no business with the user's processes.
        if self._is_unchanged and not (self._shared.is_for_tests and is_signal):
            self._shared.known.add(act)
        elif act not in self._shared.known:
            self.refused = self.refused or act
        return act in self._shared.known

    def _plan(self) -> dict[str, object]:
        shared = self._shared
        return {
            "is_unchanged": self._is_unchanged,
            "is_for_tests": shared.is_for_tests,
            "guards_files": not self.is_private,
            "known": shared.known,
            "copies": str(self.home / "copies"),
            "scratch": tuple(os.path.join(os.path.normcase(it), "") for it in self._scratch),
            "ports": set(shared.neighbours.ports),
            "sockets": shared.neighbours.sockets,
            "processes": set(psutil.pids()),
        }

    def _take_notes(self) -> None:
        notes, has_kernel = audit.take_notes(self.home), self.protection.files != "audit"
        self.refused, self.was_guarded = notes.refused, notes.was_guarded or has_kernel
        self._shared.known |= notes.acts
        self._written = notes.writes()
        if self._is_unchanged:
            self._shared.needs = (self._shared.needs or set()) | notes.needs
        else:
            notes.put_back()


def _prepare(steps: list[partial[None]], held: Filter | None, parent: socket.socket) -> None:
    """Runs between fork and exec. A launcher would be one more Python for the collectors to see."""
    try:
        for step in steps:
            step()
        descriptors = [os.open("/proc/self/ns/mnt", os.O_RDONLY)]
        queued = (read_text("/proc/self/schedstat").split() or ["0", "0"])[1]
        descriptors += [held.install()] if held else []
    except OSError as error:
        parent.send(f"the kernel refuses: {error.strerror}".encode())
        raise
    rights = socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack(f"{len(descriptors)}i", *descriptors)
    parent.sendmsg([f"{time.perf_counter()} {queued}".encode()], [rights], HANDOVER)
