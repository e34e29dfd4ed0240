"""What this machine allows: cores, memory, open files, and whether MPI launched us."""

import contextlib
import math
import os
import resource
from collections.abc import Iterator
from pathlib import Path

from a3c.errors import BadInput

CGROUPS = Path("/sys/fs/cgroup")
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
MEMBERSHIP = Path("/proc/self/cgroup")


def _cgroup_numbers(*names: str) -> Iterator[list[int]]:
    """The numbers in these files, in our own cgroup and each above it. Unlimited ones give none."""
    folders = {CGROUPS}
    with contextlib.suppress(OSError):
        for line in MEMBERSHIP.read_text().splitlines():
            _, controller, path = line.split(":", 2)
            own = Path(path.lstrip("/"))
            folders |= {CGROUPS / controller / part for part in (own, *own.parents)}
    for folder in folders:
        with contextlib.suppress(OSError, ValueError):
            numbers = [int(word) for name in names for word in (folder / name).read_text().split()]
            if numbers and min(numbers) > 0:
                yield numbers


def usable_cores() -> int:
    """By affinity and by CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [
        *_cgroup_numbers("cpu.max"),
        *_cgroup_numbers("cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    return min([cores or 1, *(math.ceil(quota / period) for quota, period in quotas)])


def usable_memory() -> int:
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = [*_cgroup_numbers("memory.max"), *_cgroup_numbers("memory.limit_in_bytes")]
    return min([physical, *(limit for (limit,) in limits)])


def reserve_open_files(needed: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= needed:
        return
    if hard != resource.RLIM_INFINITY and hard < needed:
        raise BadInput(
            f"this run needs {needed} open files and the limit is {hard}; "
            f"raise it with 'ulimit -n {needed}', or use fewer --workers"
        )
    resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))


def launched_ranks() -> int:
    """How many processes an MPI launcher started; 1 without one."""
    names = ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE"]
    if "PMIX_RANK" in os.environ:
        names.append("SLURM_STEP_NUM_TASKS")
    return next((int(os.environ[name]) for name in names if name in os.environ), 1)
