"""What the algorithms that learn from demonstrations have in common."""

import math
from collections.abc import Iterator

import numpy as np
from torch import Tensor

from a3c.algorithms.base import Context
from a3c.algorithms.ppo import PPO, PpoSettings
from a3c.config.options import setting
from a3c.config.values import count, path
from a3c.envs.task import Task
from a3c.policy.network import as_tensors

_SEQUENCE = 32  # steps through which an LSTM's gradients reach back


# fmt: off
class ImitationSettings(PpoSettings):
    title = "learning from demonstrations"

    demonstrations: str | None = setting(None, path, "PATH",
        "an .npz archive, as from 'a3c eval --record', or a local Minari dataset")
    demonstration_batch: int = setting(256, count(1, 10**6), "N", "recorded steps in one update")
# fmt: on


class Imitation(PPO):
    """PPO's loop and network, so that any actor-critic can carry its model on."""

    settings: ImitationSettings

    @classmethod
    def conflicts(cls, settings: ImitationSettings, task: Task) -> Iterator[str]:
        if not settings.demonstrations:
            yield (
                f"{cls.__name__} needs --demonstrations PATH, which 'a3c eval --record' writes; "
                "to carry a model on without them, give --algo ppo"
            )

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


class Cloning:
    """The negative log-likelihood of demonstrated actions, on one batch after another."""

    def __init__(self, learner: Imitation, rows: np.ndarray) -> None:
        self._random: np.random.Generator = learner.random
        self._network, self._shown = learner.network, learner.demonstrations
        self._tensor, self._rows = learner.tensor, rows
        self._length = _SEQUENCE if self._network.state_size else 1
        self._columns = math.ceil(learner.settings.demonstration_batch / self._length)
        self._places = self._draw_places()
        self._state = self._network.initial_state(self._columns)

    def _draw_places(self) -> np.ndarray:
        return self._random.integers(len(self._rows), size=self._columns)

    def next_loss(self) -> Tensor:
        places = self._places + np.arange(self._length)[:, None]
        loss, state = self.loss(self._rows.take(places, mode="wrap"), self._state)
        # An LSTM reads on from where it stopped, with its state, as it does when it acts.
        self._places = places[-1] + 1 if self._length > 1 else self._draw_places()
        self._state = state.detach()
        return loss

    def loss(self, rows: np.ndarray, state: Tensor) -> tuple[Tensor, Tensor]:
        """Of these steps, [steps, columns]. Also gives the last recurrent state."""
        observations, actions = self._shown.take(rows.ravel())
        ended = self._tensor(self._shown.starts.take(rows + 1, mode="wrap"))
        inputs = self._network.preprocess(as_tensors(observations, self._network.device))
        distribution, _, state = self._network.forward(inputs, state, ended, with_values=False)
        return -distribution.log_prob(self._tensor(actions)).mean(), state
