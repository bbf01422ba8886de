"""The variables that are recorded: the ranks always, and all of them in a run that is to be masked,
so that its secrets can be known."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .activity import decoded, handlers
    from .journal import add, system, variable, write

# Launchers number their processes by the first of each pair, and count them in the second:
# torchrun, Open MPI, PMIx, MPICH and Slurm. Each may run inside those after it.
SIZE_VARIABLES = {
    "RANK": "WORLD_SIZE",
    "OMPI_COMM_WORLD_RANK": "OMPI_COMM_WORLD_SIZE",
    "PMIX_RANK": "SLURM_NTASKS",
    "PMI_RANK": "PMI_SIZE",
    "SLURM_PROCID": "SLURM_NTASKS",
}
RANK_VARIABLES = (*SIZE_VARIABLES, "LOCAL_RANK")
JOB_VARIABLES = (*RANK_VARIABLES, *SIZE_VARIABLES.values())
LONGEST_VALUE = 2000
# A program may set one variable in a loop, and must not crowd the others out.
MOST_VALUES_OF_A_NAME, MOST_NAMES = 100, 5000
values_seen: "dict[str, set[str]]" = {}


def is_new_variable(name: str, value: str) -> bool:
    if name not in values_seen and len(values_seen) >= MOST_NAMES:
        return False
    values = values_seen.setdefault(name, set())
    if value in values or len(values) >= MOST_VALUES_OF_A_NAME:
        return False
    values.add(value)
    return True


def on_putenv(arguments: "tuple[Any, ...]") -> None:
    name, value = decoded(arguments[0]), decoded(arguments[1])[:LONGEST_VALUE]
    if is_new_variable(name, value):
        write("variable", name, value)


def watch_variables() -> None:
    """Those that it starts with count too, as a wrapper or a parent may have set them."""
    if variable("IMPORTDIAG_VARIABLES"):
        handlers["os.putenv"] = on_putenv
        for name, value in system.environ.items():
            add("variable", decoded(name), decoded(value)[:LONGEST_VALUE])
