"""Names each process by what it is for."""

from __future__ import annotations

import os

from importdiag.model.recording import ProcessRecording
from importdiag.model.units import shortened

# What multiprocessing's helpers have on their command line.
HELPERS = {
    "multiprocessing.resource_tracker": "resource tracker",
    "multiprocessing.forkserver": "fork server",
}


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
        os.path.basename(word) or word if word.startswith("/") else word for word in command.split()
    )
    return shortened(" ".join(words), limit)
