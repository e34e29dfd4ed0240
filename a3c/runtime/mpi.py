"""The MPI topologies. This is the only module that touches mpi4py."""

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

from a3c.errors import import_extra
from a3c.experience.rollout import Rollout
from a3c.runtime.inline import InlineLink
from a3c.runtime.worker import Worker
from a3c.shared.memory import size_of
from a3c.shared.model import SharedModel
from a3c.shared.parameters import Team


class MpiTeam(Team):
    def __init__(self) -> None:
        # Imported late, because the import starts MPI.
        self._mpi: Any = import_extra("mpi4py.MPI", "Training under MPI", "mpi")
        self._mpi.pickle.__init__(cloudpickle.dumps, cloudpickle.loads)
        self._world = self._mpi.COMM_WORLD
        self.rank, self.size = self._world.Get_rank(), self._world.Get_size()
        self.waiting = False  # for other ranks, and so not to blame for a standstill

    def _call(self, collective: Callable[..., Any], *arguments: Any) -> Any:
        self.waiting = True
        result = collective(*arguments)
        self.waiting = False
        return result

    def average(self, gradient: Tensor) -> None:
        self._call(self._world.Allreduce, self._mpi.IN_PLACE, gradient.numpy())
        gradient.div_(self.size)

    def gather(self, value: Any) -> list[Any]:
        return list(self._call(self._world.allgather, value))

    def collect(self, value: Any) -> list[Any]:
        return self._call(self._world.gather, value) or []

    def deal(self, make: Callable[[int], Any]) -> Any:
        values = None if self.rank else [make(rank) for rank in range(self.size)]
        return self._call(self._world.scatter, values)

    def broadcast(self, value: Any) -> Any:
        return self._call(self._world.bcast, value)

    def copy_from_lead(self, tensor: Tensor) -> None:
        self._call(self._world.Bcast, tensor.numpy())

    def collect_bytes(self, own: np.ndarray, everyone: np.ndarray | None) -> None:
        self._call(self._world.Gather, own, everyone)

    def abort(self) -> NoReturn:
        """End every rank; the others would wait for this one for ever."""
        sys.stdout.flush()
        sys.stderr.flush()
        time.sleep(0.2)  # for the launcher to pass on what was printed
        self._world.Abort(1)
        os._exit(1)


@contextlib.contextmanager
def watchdog(team: MpiTeam, link: InlineLink, timeout: float) -> Iterator[None]:
    """Ends the job if this rank hangs in its own work."""
    done = threading.Event()

    def watch() -> None:
        beats, silence, pause = 0, 0.0, min(timeout / 4, 1.0)
        while not done.wait(pause):
            idle = link.beats == beats and beats > 0 and not team.waiting and not link.stop_reason
            beats, silence = link.beats, silence + pause if idle else 0.0
            if silence > timeout:
                print(
                    f"Error: rank {team.rank} made no progress for {timeout:g} s (--timeout).",
                    file=sys.stderr,
                )
                faulthandler.dump_traceback()
                os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def act(actor: Worker, team: MpiTeam, model: SharedModel) -> None:
    """Ranks 1 and up. Each collects its next rollout while rank 0 learns from the last."""
    buffer = np.zeros(size_of(actor.rollout_fields), np.uint8)
    rollout, collected = Rollout.over(actor.rollout_fields, buffer), 1
    actor.open_envs()
    actor.collect(rollout, 0)
    while (steps := actor.link.proceed()) is not None:
        team.collect_bytes(buffer, None)
        team.copy_from_lead(model.weights)
        model.updates("all")[0] = team.broadcast(None)
        if collected % actor.plan.settings.actor_sync == 0:
            actor.params.pull()
        actor.collect(rollout, steps)
        collected += 1
    actor.close()


def learn(learner: Worker, team: MpiTeam, model: SharedModel) -> None:
    buffers = np.zeros((team.size, size_of(learner.rollout_fields)), np.uint8)
    rollouts = [Rollout.over(learner.rollout_fields, buffer) for buffer in buffers[1:]]
    nothing = np.zeros_like(buffers[0])

    def next_batch(steps: int) -> Rollout:
        team.collect_bytes(nothing, buffers)
        team.copy_from_lead(model.weights)
        team.broadcast(model.version)
        return Rollout.join(rollouts)

    learner.learn(next_batch)
