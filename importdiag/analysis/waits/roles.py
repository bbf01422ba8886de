"""Names each process by what it is for."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from importdiag.model.paths import basename
from importdiag.model.recording import LOCAL_RANK, ProcessRecording, Recording, Worker
from importdiag.model.report import RoleKind
from importdiag.model.target import module_in_command
from importdiag.model.units import shortened


class Role(NamedTuple):
    kind: str
    name: str
    number: int | None = None
    # torch.multiprocessing.spawn numbers the ranks of each node from 0.
    is_local: bool = False


MAIN = Role(RoleKind.MAIN, "main")
# What the helpers of multiprocessing and its forks have on their command line.
HELPERS = {
    ".resource_tracker": Role(RoleKind.TRACKER, "resource tracker"),
    "multiprocessing.forkserver": Role(RoleKind.FORK_SERVER, "fork server"),
}
HELPER_KINDS = tuple(role.kind for role in HELPERS.values())
OFTEN = {
    "SIGKILL": " (as when memory runs out)",
    "SIGBUS": " (as when /dev/shm is full)",
}
WIDTH_AS_ROLE = 40
KERNEL_MODULES = ("ipykernel", "ipykernel_launcher")
NAMED_AS_PARENTS = (RoleKind.RANK, RoleKind.WORKER, RoleKind.DATA_LOADER)


def roles_in(recording: Recording) -> dict[int, Role]:
    """Of every Python process, each with a name of its own."""
    main, *others = recording.processes
    roles = {main.pid: MAIN}
    taken = Counter([MAIN.name])
    for process in sorted((it for it in others if it.is_python), key=lambda it: it.start):
        ancestors = [it for it in recording.ancestors_of(process) if it.pid in roles]
        above = [roles[it.pid] for it in ancestors if roles[it.pid].kind in NAMED_AS_PARENTS]
        is_below_a_rank = any(role.kind == RoleKind.RANK for role in above)
        rank = None if is_below_a_rank else _rank_given(process, next(iter(ancestors), None))
        role = role_of(process, rank)
        name = ", ".join([*(parent.name for parent in above[:1]), role.name])
        taken[name] += 1
        roles[process.pid] = role._replace(
            name=f"{name} #{taken[name]}" if taken[name] > 1 else name
        )
    ranks = (it for it in others if it.pid in roles and roles[it.pid].kind == RoleKind.RANK)
    if not any(main in recording.ancestors_of(rank) for rank in ranks):
        # Under mpirun the first Python to start is a rank like the rest.
        roles[main.pid] = MAIN._replace(number=main.rank)
    return roles


def _rank_given(process: ProcessRecording, launcher: ProcessRecording | None) -> int | None:
    """A rank that was only handed down is the launcher's own."""
    if launcher is None or not process.rank_variables:
        return None if launcher and launcher.rank == process.rank else process.rank
    variables, inherited = process.rank_variables, launcher.rank_variables
    new = {name: number for name, number in variables.items() if inherited.get(name) != number}
    # A Kubernetes operator numbers the nodes by RANK too, so torchrun may have its first worker's.
    same = variables.get("RANK") if new.get(LOCAL_RANK) == 0 else None
    return next((number for name, number in new.items() if name != LOCAL_RANK), same)


def role_of(process: ProcessRecording, rank: int | None = None) -> Role:
    """By itself, so that its name may be another's too. `rank` is what a launcher gave it."""
    if process.worker:
        return _role_of_worker(process.worker)
    if process.was_forked:
        return Role(RoleKind.FORK, "fork")
    command = " ".join(process.command)
    if helper := next((role for sign, role in HELPERS.items() if sign in command), None):
        return helper
    if rank is not None:
        return Role(RoleKind.RANK, f"rank {rank}", rank)
    if "multiprocessing.spawn" in command:
        return Role(RoleKind.WORKER, "worker")
    if module_in_command(process.command) in KERNEL_MODULES:
        return Role(RoleKind.OTHER, "Jupyter kernel")
    return Role(RoleKind.OTHER, short_command(command, WIDTH_AS_ROLE) or "child")


def endings_of(children: Iterable[ProcessRecording], roles: dict[int, Role]) -> Iterator[str]:
    """Those that ended in the same way share a sentence."""
    names: dict[str, list[str]] = {}
    for child in children:
        program = program_of(" ".join(child.command)) or child.pid
        name = roles[child.pid].name if child.pid in roles else f"the child {program}"
        names.setdefault(_ending_of(child), []).append(name)
    for ending, (first, *rest) in names.items():
        yield f"{first} {ending}" + f", and {len(rest):,} more ended in that way" * bool(rest)


def _ending_of(child: ProcessRecording) -> str:
    code, error = child.exit_code, child.error
    if error and code and code < 0:
        return f"was killed by {error.type}" + OFTEN.get(error.type, "")
    if error:
        return f"failed with {error.type}"
    return "ended" if code is None or code < 0 else f"exited with code {code}"


def _role_of_worker(worker: Worker) -> Role:
    if worker.number is None:
        return Role(RoleKind.WORKER, f"worker {worker.name}")
    if worker.function.startswith("torch.utils.data."):
        return Role(RoleKind.DATA_LOADER, f"DataLoader worker {worker.number}", worker.number)
    if worker.function.startswith(("torch.multiprocessing.", "torch.distributed.")):
        return Role(RoleKind.RANK, f"rank {worker.number}", worker.number, is_local=True)
    return Role(RoleKind.WORKER, f"worker {worker.number}", worker.number)


def program_of(command: str) -> str:
    """Only the first word, as a process can rewrite its name to hold its arguments."""
    return basename(command.partition(" ")[0])


def short_command(command: str, limit: int) -> str:
    """Paths lose their folders: what is run says more than where it lives."""
    words = (
        basename(word) or word if re.match(r"/(?!dev/)|[A-Za-z]:\\", word) else word
        for word in command.split()
    )
    return shortened(" ".join(words), limit)
