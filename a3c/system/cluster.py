"""What an MPI launcher or Slurm tells this process through environment variables."""

import os


def launched_ranks() -> int:
    """Return the number of processes that an MPI launcher started, or 1 without a launcher."""
    names = ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE"]
    if "PMIX_RANK" in os.environ:
        names.append("SLURM_STEP_NUM_TASKS")
    return next((int(os.environ[name]) for name in names if name in os.environ), 1)


def under_slurm() -> bool:
    """Return whether this process is part of a Slurm job."""
    return any(name in os.environ for name in ("SLURM_STEP_ID", "SLURM_PROCID", "SLURM_JOB_ID"))


def slurm_cpu_limits() -> list[int]:
    """Return the CPU counts that Slurm allocated. Not every cluster enforces them."""
    counts = [os.environ.get(name, "") for name in ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE")]
    return [int(count) for count in counts if count.isdecimal() and int(count)]
