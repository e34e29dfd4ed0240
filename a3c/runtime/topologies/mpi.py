"""Training over MPI. This is the only module that imports mpi4py."""

import contextlib
import faulthandler
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import cloudpickle
import numpy as np
from torch import Tensor

from a3c import system
from a3c.errors import BadInput, import_extra
from a3c.policy.compute import one_thread
from a3c.runtime.processes.watchdog import Watchdog
from a3c.runtime.topologies.base import Run
from a3c.runtime.topologies.inline import InlineLink
from a3c.shared.communicator import Communicator


def _start_mpi() -> Any:
    try:
        return import_extra("mpi4py.MPI", "Training under MPI", "mpi")
    except (RuntimeError, BadInput) as error:
        if isinstance(error.__cause__, ModuleNotFoundError):
            raise
        raise BadInput(
            "mpi4py finds no MPI library; load your cluster's, or run: pip install mpich"
        ) from error


def joins_ranks() -> bool:
    """Return whether MPI connects this process to any others."""
    try:
        return bool(_start_mpi().COMM_WORLD.Get_size() > 1)
    except BadInput:
        return False


class MpiCommunicator(Communicator):
    """The collectives of `Communicator`, over MPI's world communicator."""

    def __init__(self) -> None:
        self._mpi = _start_mpi()
        self._mpi.pickle.__init__(cloudpickle.dumps, cloudpickle.loads)
        self._world = self._mpi.COMM_WORLD
        self.rank, self.size = self._world.Get_rank(), self._world.Get_size()
        if self.size != (launched := system.launched_ranks()) > 1:
            raise BadInput(
                f"the launcher started {launched} processes, but MPI joins {self.size}: mpi4py "
                "uses another MPI than the launcher's. Use the launcher that came with it, or "
                "give --topology hogwild to train without MPI"
            )
        self.waiting = False  # True inside a collective, where a delay is another rank's fault

    def _call(self, collective: Callable[..., Any], *arguments: Any) -> Any:
        self.waiting = True
        result = collective(*arguments)
        self.waiting = False
        return result

    def all_reduce_mean(self, tensor: Tensor) -> None:
        self._call(self._world.Allreduce, self._mpi.IN_PLACE, tensor.numpy())
        tensor.div_(self.size)

    def all_gather(self, value: Any) -> list[Any]:
        return list(self._call(self._world.allgather, value))

    def gather(self, value: Any) -> list[Any]:
        return self._call(self._world.gather, value) or []

    def scatter(self, make: Callable[[int], Any]) -> Any:
        values = None if self.rank else [make(rank) for rank in range(self.size)]
        return self._call(self._world.scatter, values)

    def broadcast(self, value: Any) -> Any:
        return self._call(self._world.bcast, value)

    def broadcast_tensor(self, tensor: Tensor) -> None:
        self._call(self._world.Bcast, tensor.numpy())

    def gather_bytes(self, own: np.ndarray, everyone: np.ndarray | None) -> None:
        """Copy each rank's `own` [bytes] into rank 0's `everyone` [ranks, bytes]."""
        self._call(self._world.Gather, own, everyone)

    def abort(self) -> NoReturn:
        """End every rank, since the others would wait for this one for ever."""
        sys.stdout.flush()
        sys.stderr.flush()
        time.sleep(0.2)  # for the launcher to pass on what was printed
        self._world.Abort(1)
        os._exit(1)


@contextlib.contextmanager
def joined(run: Run) -> Iterator[InlineLink]:
    """Open this rank's link to the run. If the rank hangs for --timeout, the whole job ends."""
    world, link, done = run.world, InlineLink(run), threading.Event()
    assert isinstance(world, MpiCommunicator)
    timeout = run.plan.settings.processes.timeout

    def watch() -> None:
        watchdog, pause = Watchdog(timeout), min(timeout / 4, 1.0)
        while not done.wait(pause):
            busy = link.is_ready and not world.waiting and not link.stop_reason
            if hang := watchdog.check(link.heartbeats, pause, busy, building=False):
                print(f"Error: rank {world.rank} {hang}.", file=sys.stderr)
                faulthandler.dump_traceback()
                os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    try:
        with one_thread(run.plan.seed(world.rank)), link.opened():
            yield link
    finally:
        done.set()


def train(run: Run) -> None:
    """Act and learn on every rank. The ranks average each gradient, so all take the same step."""
    with joined(run) as link:
        run.worker(link, run.world.rank, run.world).act_and_learn()
