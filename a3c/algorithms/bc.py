"""Behavioural cloning: maximise the likelihood of the demonstrated actions.

The clone also plays. Its critic and its statistics learn from those episodes, so that
reinforcement learning can later start from sound advantages. The policy's loss ignores rewards.
"""

import math

import numpy as np
import torch
from torch import Tensor

from a3c.algorithms.actor_critic import Batch, Evaluation
from a3c.algorithms.base import Loss, Presets
from a3c.algorithms.imitation import Imitation, ImitationSettings
from a3c.algorithms.recipes import NO_EXPLORATION_RULES, RECIPE
from a3c.compute.trees import leaves
from a3c.config.options import setting
from a3c.config.values import count, real
from a3c.context import Context, Metrics
from a3c.experience.rollout import Rollout
from a3c.policy.network import as_tensors
from a3c.policy.normalizer import Tensors
from a3c.rules.base import Rule, Setup
from a3c.rules.optimization import KlAdaptiveLr

_Steps = tuple[Tensors, Tensor, Tensor]  # observations, actions, and where an episode ended

_MAX_VALIDATION_STEPS = 2048
_SEQUENCE = 32  # steps through which an LSTM's gradients reach back
_VALIDATION_INTERVAL = 32  # updates
_MIN_GAIN = 0.005  # in nats a step; less is no progress

PRESETS: Presets = {
    "default": {
        **RECIPE,
        **NO_EXPLORATION_RULES,
        "entropy_coef": 0.01,
        "envs_per_worker": 8,
        "num_steps": 16,
        "epochs": 4,
        "minibatches": 2,
        "lr": 3e-3,
        "decay_steps": 20_000,
        "initial_std": 0.3,
    },
    "image": {"epochs": 2, "lr": 1e-3, "demonstration_batch": 128},
}


# fmt: off
class BcSettings(ImitationSettings):
    title = "behavioural cloning"

    held_out: float = setting(0.1, real(0, 0.5), "F",
        "share of the demonstrations that is kept for validation; with 0 the run needs a limit")
    patience: int | None = setting(300, count(), "N",
        "end the run when a worker's last N updates have not lowered the held-out loss")
# fmt: on


class EarlyStopping(Rule):
    """Carried out by `BC.update`."""

    name, setting, off = "early-stopping", "patience", None
    summary = "ends the run when {patience} updates have not lowered the held-out loss"


class FrozenStd(Rule):
    """An expert's std is small, and a clone with that std could not go on to explore."""

    name = "frozen-std"
    summary = "keeps the std of continuous actions at {initial_std:g}"

    @classmethod
    def applies(cls, run: Setup) -> bool:
        return run.task.actions.continuous_width > 0

    def __init__(self, settings: BcSettings, context: Context) -> None:
        super().__init__(settings, context)
        context.weights.network.get_parameter("log_std").register_hook(torch.zeros_like)


class CautiousFineTuning(Rule):
    """The first noisy steps of reinforcement learning would otherwise undo the cloning."""

    name = "cautious-fine-tuning"
    summary = "makes a run that loads the clone start slowly, and without intrinsic rewards"

    def __init__(self, settings: BcSettings, context: Context) -> None:
        super().__init__(settings, context)
        self.state["allows_intrinsic_rewards"] = 0
        self.state["lr_multiplier"] = KlAdaptiveLr.min_multiplier


class BC(Imitation):
    Settings = BcSettings
    own_rules = EarlyStopping, FrozenStd, CautiousFineTuning
    presets = PRESETS
    compilable = True

    settings: BcSettings

    def __init__(self, settings: BcSettings, context: Context) -> None:
        super().__init__(settings, context)
        trained, self._held = split(self.demonstrations.starts, settings.held_out)
        self._cloning = _Cloning(self, trained)
        self._updates = self._validated_at = self._improved_at = 0
        self._lowest = math.inf

    def gradient_step(self, batch: Batch, advantages: Tensor, targets: Tensor) -> Metrics:
        self._updates += 1
        self._cloning.draw()
        return super().gradient_step(batch, advantages, targets)

    def policy_loss(self, now: Evaluation, advantages: Tensor) -> Loss:
        return self._cloning.training_loss(), {}

    def update(self, rollout: Rollout, steps: int) -> Metrics:
        metrics = super().update(rollout, steps)
        if len(self._held) and self._updates >= self._validated_at + _VALIDATION_INTERVAL:
            metrics["held_out_loss"] = self._validate()
        return metrics

    @torch.no_grad()
    def _validate(self) -> float:
        if self.network.state_size:
            rows = self._held[:_MAX_VALIDATION_STEPS, None]
        else:
            rows = self._held[None, :: math.ceil(len(self._held) / _MAX_VALIDATION_STEPS)]
        state = self.network.initial_state(rows.shape[1])
        loss = self._cloning.loss(self._cloning.take(rows), state)[0].item()
        self._validated_at = self._updates
        if loss < self._lowest - _MIN_GAIN:
            self._lowest, self._improved_at = loss, self._updates
        waited = self._updates - self._improved_at
        self.has_converged = waited >= (self.settings.patience or math.inf)
        return loss


class _Cloning:
    """The negative log-likelihood of demonstrated actions, on one batch after another."""

    def __init__(self, learner: Imitation, rows: np.ndarray) -> None:
        self._random: np.random.Generator = learner.random
        self._network, self._demonstrations = learner.network, learner.demonstrations
        self._tensor, self._rows = learner.tensor, rows
        self._length = _SEQUENCE if self._network.state_size else 1
        self._columns = math.ceil(learner.settings.demonstration_batch / self._length)
        self._places = self._draw_places()
        self._state = self._network.initial_state(self._columns)
        # A compiled loss reads each new batch from these same tensors.
        self._drawn = self.take(self._next_rows())

    def _draw_places(self) -> np.ndarray:
        return self._random.integers(len(self._rows), size=self._columns)

    def _next_rows(self) -> np.ndarray:
        places: np.ndarray = self._places + np.arange(self._length)[:, None]
        return np.asarray(self._rows.take(places, mode="wrap"))

    def draw(self) -> None:
        """Load the next batch. An LSTM reads on from where it stopped, as it does when it acts."""
        for kept, new in zip(
            leaves(self._drawn), leaves(self.take(self._next_rows())), strict=True
        ):
            kept.copy_(new)
        self._places = self._places + self._length if self._length > 1 else self._draw_places()

    def take(self, rows: np.ndarray) -> _Steps:
        """The demonstrated steps at `rows`, [T, B]."""
        observations, actions = self._demonstrations.take(rows.ravel())
        ended = self._tensor(self._demonstrations.starts.take(rows + 1, mode="wrap"))
        return as_tensors(observations, self._network.device), self._tensor(actions), ended

    def training_loss(self) -> Tensor:
        """The loss on the batch that was drawn last. It moves the recurrent state on."""
        loss, state = self.loss(self._drawn, self._state.clone())
        self._state.copy_(state.detach())
        return loss

    def loss(self, steps: _Steps, state: Tensor) -> tuple[Tensor, Tensor]:
        """Return the loss on these steps, and the last recurrent state."""
        observations, actions, ended = steps
        inputs = self._network.preprocess(observations)
        distribution, _, state, _ = self._network.forward(inputs, state, ended, with_values=False)
        return -distribution.log_prob(actions).mean(), state


def split(starts: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows to train on and the rows to hold out, the same in every process.

    Neighbouring steps are near copies, so whole episodes are held out if there are enough.
    """
    episodes = starts.cumsum() - 1
    if (episodes[-1] + 1) * share >= 1:
        held = np.floor((episodes + 1) * share + 1e-9) > np.floor(episodes * share + 1e-9)
    else:
        held = np.arange(len(starts)) >= len(starts) * (1 - share)
    return np.flatnonzero(~held), np.flatnonzero(held)
