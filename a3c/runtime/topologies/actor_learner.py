"""IMPALA's layout on one machine: actors pass rollouts to one learner through shared memory."""

import time
from functools import cached_property
from typing import Any

from a3c.experience.rollout import Rollout
from a3c.runtime.processes.jobs import Job
from a3c.runtime.topologies.base import Run
from a3c.runtime.worker import Worker
from a3c.shared.memory import Fields, SharedBlock, size_of

_POLL_SECONDS = 0.001


class Slots:
    """A ring buffer of `depth` rollouts for each actor. An actor whose ring is full must wait.

    Only the actor advances `filled` and only the learner advances `taken`, each after it has
    finished with the slot. So no lock is needed, and either may be killed and restarted.
    """

    def __init__(self, fields: Fields, actors: int, depth: int) -> None:
        self._fields, self._depth = fields, depth
        self._block = SharedBlock(
            {
                "slots": ((actors, depth, size_of(fields)), "uint8"),
                "filled": ((actors,), "int64"),
                "taken": ((actors,), "int64"),
            }
        )
        self._next_actor = 0

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the views of the shared memory, which would be pickled as copies."""
        return {name: value for name, value in vars(self).items() if name != "_rollouts"}

    @cached_property
    def _rollouts(self) -> list[list[Rollout]]:
        return [
            [Rollout.over(self._fields, slot) for slot in ring] for ring in self._block["slots"]
        ]

    def vacant(self, actor: int) -> Rollout | None:
        """Return the slot that the actor should fill next, or None if its ring is full."""
        filled = self._block["filled"][actor]
        if filled - self._block["taken"][actor] >= self._depth:
            return None
        return self._rollouts[actor][int(filled) % self._depth]

    def publish(self, actor: int) -> None:
        """Hand the slot that the actor has just filled to the learner."""
        self._block["filled"][actor] += 1

    def take(self, count: int) -> Rollout | None:
        """Join `count` rollouts, from the actors in turn. Returns None if too few are ready."""
        filled, taken = self._block["filled"].copy(), self._block["taken"].copy()
        if (filled - taken).sum() < count:
            return None
        chosen: list[Rollout] = []
        while len(chosen) < count:
            actor, self._next_actor = self._next_actor, (self._next_actor + 1) % len(filled)
            if taken[actor] < filled[actor]:
                chosen.append(self._rollouts[actor][taken[actor] % self._depth])
                taken[actor] += 1
        batch = Rollout.join(chosen)
        self._block["taken"][:] = taken
        return batch


def train(run: Run) -> None:
    """Train with a child process for each actor, and one for the learner."""
    plan = run.plan
    slots = Slots(
        plan.rollout_fields(run.state_size), plan.workers, plan.settings.queue.queue_depth
    )
    actors = [Job(f"actor {i}", _act, i, learns=False) for i in range(plan.workers)]
    run.supervise([*actors, Job("learner", _learn, 0, acts=False)], slots)


def _act(actor: Worker, slots: Slots) -> None:
    def fill_a_slot(steps: int) -> Rollout | None:
        vacant = _or_pause(slots.vacant(actor.index), actor)
        return vacant and actor.act(vacant, steps)

    actor.open_envs()
    actor.run(fill_a_slot, lambda rollout, steps: slots.publish(actor.index))


def _learn(learner: Worker, slots: Slots) -> None:
    count = learner.plan.settings.queue.batch_rollouts
    learner.run(lambda steps: _or_pause(slots.take(count), learner), learner.learn)


def _or_pause(rollout: Rollout | None, worker: Worker) -> Rollout | None:
    """Return `rollout`. If there is none, first sleep briefly and log that as waiting."""
    if rollout is None:
        started = time.perf_counter()
        time.sleep(_POLL_SECONDS)
        worker.link.report.add_time("waiting", time.perf_counter() - started)
    return rollout
