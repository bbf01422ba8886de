"""Names each process by what it is for."""

from __future__ import annotations

import os
import re

from importdiag.model.recording import ProcessRecording
from importdiag.model.units import shortened

# What the helpers of multiprocessing and its forks have on their command line.
TRACKER, FORK_SERVER = "resource tracker", "fork server"
HELPERS = {".resource_tracker": TRACKER, "multiprocessing.forkserver": FORK_SERVER}


def role_of(process: ProcessRecording, parent: ProcessRecording | None) -> str:
    if worker := process.worker:
        if worker.number is None:
            return f"worker {worker.name}"
        if worker.function.startswith("torch.utils.data."):
            return f"DataLoader worker {worker.number}"
        is_rank = worker.function.startswith(("torch.multiprocessing.", "torch.distributed."))
        return f"{'rank' if is_rank else 'worker'} {worker.number}"
    if process.was_forked:
        return "fork"
    command = " ".join(process.command)
    if helper := next((role for sign, role in HELPERS.items() if sign in command), None):
        return helper
    if process.rank is not None and (parent is None or parent.rank != process.rank):
        return f"rank {process.rank}"
    return "worker" if "multiprocessing.spawn" in command else short_command(command, 40) or "child"


def short_command(command: str, limit: int) -> str:
    """Paths lose their folders: what is run says more than where it lives."""
    words = (
        os.path.basename(word) or word if re.match("/(?!dev/)", word) else word
        for word in command.split()
    )
    return shortened(" ".join(words), limit)
