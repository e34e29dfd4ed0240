"""IMPALA's layout over MPI: rank 0 learns, and the other ranks act.

Each actor collects its next rollout while rank 0 learns from the last, so the policy lag is one
update.
"""

import numpy as np

from a3c.experience.rollout import Rollout
from a3c.runtime.topologies import mpi
from a3c.runtime.topologies.base import Run
from a3c.runtime.worker import Worker
from a3c.shared.communicator import Communicator
from a3c.shared.memory import size_of
from a3c.shared.model import SharedModel


def train(run: Run) -> None:
    """Run this rank's part: the learner on rank 0, and an actor on each other rank."""
    world, model = run.world, run.shared.model
    assert isinstance(world, mpi.MpiCommunicator)
    with mpi.joined(run) as link:
        if world.rank:
            _act(run.worker(link, world.rank - 1, None), world, model)
        else:
            _learn(run.worker(link, 0, Communicator()), world, model)


def _act(actor: Worker, world: mpi.MpiCommunicator, model: SharedModel) -> None:
    buffer = np.zeros(size_of(actor.rollout_fields), np.uint8)
    rollout = Rollout.over(actor.rollout_fields, buffer)

    def send_and_act(steps: int) -> Rollout:
        world.gather_bytes(buffer, None)
        world.broadcast_tensor(model.weights)
        model.version = world.broadcast(None)
        return actor.act(rollout, steps)

    actor.open_envs()
    actor.act(rollout, 0)
    actor.run(send_and_act, lambda rollout, steps: None)


def _learn(learner: Worker, world: mpi.MpiCommunicator, model: SharedModel) -> None:
    buffers = np.zeros((world.size, size_of(learner.rollout_fields)), np.uint8)
    rollouts = [Rollout.over(learner.rollout_fields, buffer) for buffer in buffers[1:]]
    nothing = np.zeros_like(buffers[0])

    def receive(steps: int) -> Rollout:
        world.gather_bytes(nothing, buffers)
        world.broadcast_tensor(model.weights)
        world.broadcast(model.version)
        return Rollout.join(rollouts)

    learner.run(receive, learner.learn)
