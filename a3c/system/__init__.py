"""Every call that depends on the operating system. Imports nothing heavy.

This module reads the machine and its limits. The others start processes and share memory.
"""

import contextlib
import ctypes
import gc
import math
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from a3c.errors import BadInput

try:
    import fcntl
    import resource

    IS_UNIX = True
except ImportError:
    IS_UNIX = False

CAN_FORK = (
    IS_UNIX and hasattr(os, "fork") and "forkserver" in multiprocessing.get_all_start_methods()
)
CGROUPS = Path("/sys/fs/cgroup")
CPUS = Path("/sys/devices/system/cpu")
MEMBERSHIP = Path("/proc/self/cgroup")
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
HANG_UP = getattr(signal, "SIGHUP", None)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def stop_signals() -> list[int]:
    """Those that end a command. Under nohup, a hang-up does not."""
    hang_up = [HANG_UP] if HANG_UP and signal.getsignal(HANG_UP) != signal.SIG_IGN else []
    return [signal.SIGINT, signal.SIGTERM, *hang_up]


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


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """For importing torch, which makes many objects and no garbage."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def times_slept() -> int | None:
    """How often this thread has given up its core to wait; None where that is not counted."""
    if not IS_UNIX or not hasattr(resource, "RUSAGE_THREAD"):
        return None
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw


def usable_cores() -> int:
    """Logical CPUs: by affinity, by CPU quota and by Slurm's allocation."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = [
        *_cgroup_numbers("cpu.max"),
        *_cgroup_numbers("cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    # A cluster need not confine a job to what it has allotted.
    allotted = [os.environ.get(name, "") for name in ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE")]
    limits = [int(x) for x in allotted if x.isdecimal() and int(x)]
    return min([cores or 1, *limits, *(math.ceil(quota / period) for quota, period in quotas)])


def physical_cores() -> int:
    """Of the CPUs that this process may run on. Where the system does not say, all count."""
    try:
        siblings = (CPUS / f"cpu{n}/topology/thread_siblings_list" for n in os.sched_getaffinity(0))
        return len({path.read_text() for path in siblings})
    except (AttributeError, OSError):
        return os.cpu_count() or 1


def usable_memory() -> int:
    physical = sys.maxsize
    if hasattr(os, "sysconf"):
        physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = [*_cgroup_numbers("memory.max"), *_cgroup_numbers("memory.limit_in_bytes")]
    return min([physical, *(limit for (limit,) in limits)])


def process_memory_room() -> float:
    """The bytes that `ulimit -v` and `ulimit -d` leave to a process like this one."""
    if not IS_UNIX:
        return math.inf
    used = [0] * 7
    with contextlib.suppress(OSError):
        pages = Path("/proc/self/statm").read_text().split()
        used = [int(count) * resource.getpagesize() for count in pages]
    kinds = (resource.RLIMIT_AS, used[0]), (resource.RLIMIT_DATA, used[5])
    caps = [(resource.getrlimit(kind)[0], size) for kind, size in kinds]
    return min((cap - x for cap, x in caps if cap != resource.RLIM_INFINITY), default=math.inf)


def reserve_open_files(needed: int) -> None:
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


def launched_ranks() -> int:
    """How many processes an MPI launcher started; 1 without one."""
    names = ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE"]
    if "PMIX_RANK" in os.environ:
        names.append("SLURM_STEP_NUM_TASKS")
    return next((int(os.environ[name]) for name in names if name in os.environ), 1)


def under_slurm() -> bool:
    return any(name in os.environ for name in ("SLURM_STEP_ID", "SLURM_PROCID", "SLURM_JOB_ID"))


def unqueued_seconds() -> float:
    """A clock that stands still while this thread waits for a core, where the system tells that."""
    queued = 0
    with contextlib.suppress(OSError):
        queued = int(Path("/proc/thread-self/schedstat").read_text().split()[1])
    return time.perf_counter() - queued / 1e9


def keep_freed_memory() -> None:
    """By default glibc returns each large tensor to the kernel, and faults it in again."""
    with contextlib.suppress(AttributeError, OSError, TypeError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 128 << 20)


def release_freed_memory() -> None:
    """glibc seldom reuses the gap that an aligned tensor leaves, so the kept memory grows."""
    with contextlib.suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[bool]:
    """Holds the folder until this process ends, however it does. False if another holds it."""
    if not IS_UNIX:
        yield True
        return
    descriptor, held = os.open(folder, os.O_RDONLY), True
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            held = False
        except OSError:
            pass  # this file system has no locks
        yield held
    finally:
        os.close(descriptor)
