"""Every call that depends on the operating system. Imports nothing heavy."""

import contextlib
import ctypes
import faulthandler
import fcntl
import math
import multiprocessing
import os
import resource
import signal
import tempfile
from collections.abc import Iterator
from multiprocessing import forkserver, reduction, resource_tracker
from pathlib import Path
from typing import Any

from a3c.errors import BadInput

CGROUPS = Path("/sys/fs/cgroup")
CPUS = Path("/sys/devices/system/cpu")
MEMBERSHIP = Path("/proc/self/cgroup")
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
KILLED = -signal.SIGKILL  # as an exit code
PROCESSES = multiprocessing.get_context("forkserver")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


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


def keep_freed_memory() -> None:
    """By default glibc returns each large tensor to the kernel, and faults it in again."""
    with contextlib.suppress(AttributeError, OSError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 128 << 20)


def anonymous_file(size: int) -> int:
    """The descriptor of a file that has no name, to be mapped as shared memory."""
    if hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("a3c")
    else:
        descriptor, path = tempfile.mkstemp()
        os.unlink(path)
    os.ftruncate(descriptor, size)
    return descriptor


def inheritable(descriptor: int) -> Any:
    """Pickles into a child process, where `detach()` gives a descriptor of the same file."""
    return reduction.DupFd(descriptor)


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[bool]:
    """Holds the folder until this process ends, however it does. False if another holds it."""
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


def start_fork_server(preload: list[str]) -> None:
    PROCESSES.set_forkserver_preload(preload)
    resource_tracker.ensure_running()
    # The server inherits the mask, so Ctrl-C cannot break it in the middle of an import.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        forkserver.ensure_running()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def stop_fork_server() -> None:
    """Left alone, the server would linger for as long as torch takes to load or unload."""
    if server := _signal_fork_server(signal.SIGKILL):
        with contextlib.suppress(OSError):
            server._stop()


def wake_fork_server() -> None:
    """A stopped server starts no child and reports no death."""
    _signal_fork_server(signal.SIGCONT)


def _signal_fork_server(number: int) -> Any:
    """Returns the server, if there is one."""
    server = getattr(forkserver, "_forkserver", None)
    if pid := getattr(server, "_forkserver_pid", None):
        with contextlib.suppress(OSError):
            os.kill(pid, number)
            return server
    return None


def become_child(name: str, parent_sentinel: int, stack_file: int) -> None:
    """Leave Ctrl-C to the parent, die with it, and write our stack when it asks or we crash."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    faulthandler.enable(stack_file, all_threads=False)
    faulthandler.register(signal.SIGUSR1, stack_file, all_threads=False)
    if hasattr(fcntl, "F_SETSIG"):
        # Linux then kills us when the parent's pipe closes, even if we are stopped or stuck in C.
        fcntl.fcntl(parent_sentinel, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(parent_sentinel, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(parent_sentinel, fcntl.F_SETFL, os.O_ASYNC)
    with contextlib.suppress(OSError), open("/proc/self/comm", "w") as shown:  # by ps and top
        shown.write(name[:15])


def ask_for_stack(child: int) -> None:
    with contextlib.suppress(OSError):
        os.kill(child, signal.SIGUSR1)
