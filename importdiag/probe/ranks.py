"""The variables by which launchers number their processes."""

# torchrun's, Open MPI's, PMIx's, MPICH's and Slurm's. Each may run inside those after it.
RANK_VARIABLES = (
    "RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID", "LOCAL_RANK",
)  # fmt: skip
