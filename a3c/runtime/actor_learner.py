"""Actors that only act, a learner that only learns, and the shared slots between them."""

import time
from functools import cached_property
from typing import Any

from a3c.experience.rollout import Rollout
from a3c.runtime.worker import Worker
from a3c.shared.memory import Fields, SharedBlock, size_of

_POLL_SECONDS = 0.001


class Slots:
    """A ring of rollouts for each actor. An actor whose ring is full must wait.

    Only the actor advances `filled` and only the learner `taken`, each after its work on the
    slot is done. So there is no lock, and either may die and restart at any point.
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
        return {name: value for name, value in vars(self).items() if name != "_rollouts"}

    @cached_property
    def _rollouts(self) -> list[list[Rollout]]:
        return [
            [Rollout.over(self._fields, slot) for slot in ring] for ring in self._block["slots"]
        ]

    def vacant(self, actor: int) -> Rollout | None:
        filled = self._block["filled"][actor]
        if filled - self._block["taken"][actor] >= self._depth:
            return None
        return self._rollouts[actor][int(filled) % self._depth]

    def publish(self, actor: int) -> None:
        self._block["filled"][actor] += 1

    def take(self, count: int) -> Rollout | None:
        """That many rollouts as one batch, from the actors in turn; None until they are there."""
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


def _wait(worker: Worker) -> None:
    started = time.perf_counter()
    time.sleep(_POLL_SECONDS)
    worker.link.report.add_time("waiting", time.perf_counter() - started)


def act(actor: Worker, slots: Slots) -> None:
    actor.open_envs()
    collected = 0
    while (steps := actor.link.proceed()) is not None:
        if (rollout := slots.vacant(actor.index)) is None:
            _wait(actor)
            continue
        if collected % actor.plan.settings.actor_sync == 0:
            actor.params.pull()
        actor.collect(rollout, steps)
        slots.publish(actor.index)
        collected += 1
    actor.close()


def learn(learner: Worker, slots: Slots) -> None:
    def next_batch(steps: int) -> Rollout | None:
        # Polling here saves a copy of the weights for each poll; the loop still sees a stop.
        for _ in range(100):
            if batch := slots.take(learner.plan.settings.batch_rollouts):
                return batch
            _wait(learner)
        return None

    learner.learn(next_batch)
