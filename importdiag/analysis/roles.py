"""Names each process by what it is for."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from importdiag.model.recording import ProcessRecording, Worker
from importdiag.model.report import RoleKind
from importdiag.model.units import shortened


class Role(NamedTuple):
    kind: str
    name: str
    number: int | None = None


MAIN = Role(RoleKind.MAIN, "main")
# What the helpers of multiprocessing and its forks have on their command line.
HELPERS = {
    ".resource_tracker": Role(RoleKind.TRACKER, "resource tracker"),
    "multiprocessing.forkserver": Role(RoleKind.FORK_SERVER, "fork server"),
}
HELPER_KINDS = tuple(role.kind for role in HELPERS.values())


def role_of(process: ProcessRecording, parent: ProcessRecording | None = None) -> Role:
    if process.worker:
        return _role_of_worker(process.worker)
    if process.was_forked:
        return Role(RoleKind.FORK, "fork")
    command = " ".join(process.command)
    if helper := next((role for sign, role in HELPERS.items() if sign in command), None):
        return helper
    if process.rank is not None and (parent is None or parent.rank != process.rank):
        return Role(RoleKind.RANK, f"rank {process.rank}", process.rank)
    if "multiprocessing.spawn" in command:
        return Role(RoleKind.WORKER, "worker")
    return Role(RoleKind.OTHER, short_command(command, 40) or "child")


def _role_of_worker(worker: Worker) -> Role:
    if worker.number is None:
        return Role(RoleKind.WORKER, f"worker {worker.name}")
    if worker.function.startswith("torch.utils.data."):
        return Role(RoleKind.DATA_LOADER, f"DataLoader worker {worker.number}", worker.number)
    if worker.function.startswith(("torch.multiprocessing.", "torch.distributed.")):
        return Role(RoleKind.RANK, f"rank {worker.number}", worker.number)
    return Role(RoleKind.WORKER, f"worker {worker.number}", worker.number)


def short_command(command: str, limit: int) -> str:
    """Paths lose their folders: what is run says more than where it lives."""
    words = (
        os.path.basename(word) or word if re.match("/(?!dev/)", word) else word
        for word in command.split()
    )
    return shortened(" ".join(words), limit)
