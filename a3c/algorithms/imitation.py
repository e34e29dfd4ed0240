"""What the algorithms that learn from demonstrations have in common."""

from collections.abc import Iterator

import numpy as np

from a3c.algorithms.ppo import PPO, PpoSettings
from a3c.config.options import setting
from a3c.config.values import choice, count, path, several
from a3c.context import Context
from a3c.envs.task import Task


# fmt: off
class ImitationSettings(PpoSettings):
    title = "learning from demonstrations"

    demonstrations: str | None = setting(None, path, "PATH",
        "an .npz archive, as from 'a3c eval --record', or a local Minari dataset")
    assume: tuple[str, ...] = setting((),
        several(choice("same-env", "terminated", "truncated", "all-legal")), "WORD",
        "settles what the demonstrations leave open: same-env; terminated or truncated; all-legal",
        many=True)
    demonstration_batch: int = setting(256, count(1, 10**6), "N", "recorded steps in one update")
# fmt: on


class Imitation(PPO):
    """Uses PPO's update and network, so that any actor-critic can load its model and train on."""

    needs_terminations = False  # whether it reads which recorded episodes terminated

    settings: ImitationSettings

    @classmethod
    def conflicts(cls, settings: ImitationSettings, task: Task) -> Iterator[str]:
        if not settings.demonstrations:
            yield (
                f"{cls.__name__} needs --demonstrations PATH, which 'a3c eval --record' writes; "
                "to carry a model on without them, give --algo ppo"
            )
        if {"terminated", "truncated"} <= set(settings.assume):
            yield "--assume takes only one of terminated and truncated"

    @classmethod
    def warnings(cls, settings: PpoSettings) -> Iterator[str]:
        yield from ()

    @classmethod
    def samples_per_step(cls, settings: ImitationSettings, rollout_steps: int) -> float:  # type: ignore[override]
        return super().samples_per_step(settings, rollout_steps) + settings.demonstration_batch

    def __init__(self, settings: ImitationSettings, context: Context) -> None:
        super().__init__(settings, context)
        assert context.demonstrations is not None
        self.demonstrations = context.demonstrations
        self.random = np.random.default_rng(context.seed)
