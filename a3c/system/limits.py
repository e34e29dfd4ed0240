"""How many CPUs, how much memory and how many open files this process may use."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

from a3c.errors import BadInput
from a3c.system.cluster import slurm_cpu_limits
from a3c.system.process import IS_UNIX

if IS_UNIX:
    import resource

CGROUPS = Path("/sys/fs/cgroup")
CPUS = Path("/sys/devices/system/cpu")
MEMBERSHIP = Path("/proc/self/cgroup")


def _cgroup_limits(*names: str) -> Iterator[list[int]]:
    """Yield the numbers in the named files, for this process's cgroup and for each parent.

    A cgroup that sets no limit ("max" or -1) yields nothing.
    """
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
    """Return the logical CPUs allowed by the affinity mask, cgroup quotas and Slurm together."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [*_cgroup_limits("cpu.max"), *_cgroup_limits("cpu.cfs_quota_us", "cpu.cfs_period_us")]
    quota_cores = [math.ceil(quota / period) for quota, period in quotas]
    return min([cores or 1, *slurm_cpu_limits(), *quota_cores])


def physical_cores() -> int:
    """Return the physical cores in the affinity mask. Outside Linux, every logical CPU counts."""
    try:
        siblings = (CPUS / f"cpu{n}/topology/thread_siblings_list" for n in os.sched_getaffinity(0))
        return len({path.read_text() for path in siblings})
    except (AttributeError, OSError):
        return os.cpu_count() or 1


def usable_memory() -> int:
    """Return the machine's memory in bytes, or a cgroup's limit if that is lower."""
    limits = [*_cgroup_limits("memory.max"), *_cgroup_limits("memory.limit_in_bytes")]
    return min([psutil.virtual_memory().total, *(limit for (limit,) in limits)])


def process_memory_room() -> float:
    """Return the bytes that this process may still allocate under `ulimit -v` and `ulimit -d`."""
    if not IS_UNIX:
        return math.inf
    memory = psutil.Process().memory_info()
    used = {resource.RLIMIT_AS: memory.vms, resource.RLIMIT_DATA: getattr(memory, "data", 0)}
    caps = [(resource.getrlimit(kind)[0], size) for kind, size in used.items()]
    return min((cap - x for cap, x in caps if cap != resource.RLIM_INFINITY), default=math.inf)


def reserve_open_files(needed: int) -> None:
    """Raise the soft limit on open files to `needed`. Raises BadInput if the hard one is lower."""
    if not IS_UNIX:
        return
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= needed:
        return
    if hard != resource.RLIM_INFINITY and hard < needed:
        raise BadInput(
            f"this run needs {needed} open files and the limit is {hard}; "
            f"raise it with 'ulimit -n {needed}', or use fewer --workers"
        )
    resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))
