"""Behavioural cloning: make the recorded actions likely, until held-out ones stop gaining.

The clone also plays. Its critic and its statistics learn from those games, so that reinforcement
can later start from sound advantages. The rewards never move its actions.
"""

import math

import numpy as np
import torch
from torch import Tensor

from a3c.algorithms.actor_critic import Evaluation
from a3c.algorithms.base import Context, Metrics, Presets
from a3c.algorithms.imitation import Cloning, Imitation, ImitationSettings
from a3c.config.options import setting
from a3c.config.values import count, real
from a3c.experience.rollout import Rollout

_MOST_JUDGED = 2048  # held-out steps
_JUDGE_EVERY = 32  # updates
_LEAST_GAIN = 0.005  # in nats a step; less is no progress

PRESETS: Presets = {
    "default": {
        "envs_per_worker": 8,
        "num_steps": 16,
        "epochs": 4,
        "minibatches": 2,
        "layer_norm": True,
        "whiten": True,
        "lr": 3e-3,
        "decay_steps": 20_000,
        "adaptive_gamma": True,
        "eval_average": 0.05,
        "initial_std": 0.3,
    },
    "continuous": {"entropy_coef": 0.0},
    "image": {"epochs": 2, "lr": 5e-4, "demonstration_batch": 128},
}


# fmt: off
class BcSettings(ImitationSettings):
    title = "behavioural cloning"

    held_out: float = setting(0.1, real(0, 0.5), "F",
        "share of the demonstrations that is only watched; with 0 the run needs a limit")
    patience: int | None = setting(500, count(), "N",
        "end the run when a worker's last N updates have not lowered the held-out loss")
# fmt: on


class BC(Imitation):
    Settings = BcSettings
    presets = PRESETS

    settings: BcSettings

    def __init__(self, settings: BcSettings, context: Context) -> None:
        super().__init__(settings, context)
        trained, self._held = split(self.demonstrations.starts, settings.held_out)
        self._cloning = Cloning(self, trained)
        self._updates = self._judged_at = self._improved_at = 0
        self._lowest = math.inf
        if self.network.log_std is not None:
            # An expert has little spread, and a clone with none could not go on to explore.
            self.network.log_std.register_hook(torch.zeros_like)

    def policy_loss(self, now: Evaluation, advantages: Tensor) -> tuple[Tensor, Metrics]:
        self._updates += 1
        return self._cloning.next_loss(), {}

    def update(self, rollout: Rollout, steps: int) -> Metrics:
        metrics = super().update(rollout, steps)
        if len(self._held) and self._updates >= self._judged_at + _JUDGE_EVERY:
            metrics["held_out_loss"] = self._judge()
        return metrics

    @torch.no_grad()
    def _judge(self) -> float:
        if self.network.state_size:
            rows = self._held[:_MOST_JUDGED, None]
        else:
            rows = self._held[None, :: math.ceil(len(self._held) / _MOST_JUDGED)]
        loss = self._cloning.loss(rows, self.network.initial_state(rows.shape[1]))[0].item()
        self._judged_at = self._updates
        if loss < self._lowest - _LEAST_GAIN:
            self._lowest, self._improved_at = loss, self._updates
        waited = self._updates - self._improved_at
        self.has_converged = waited >= (self.settings.patience or math.inf)
        return loss


def split(starts: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
    """Rows to train on and rows to hold out, alike in every process.

    Neighbouring steps are near copies, so whole episodes are held out if there are enough.
    """
    episodes = starts.cumsum() - 1
    if (episodes[-1] + 1) * share >= 1:
        held = np.floor((episodes + 1) * share + 1e-9) > np.floor(episodes * share + 1e-9)
    else:
        held = np.arange(len(starts)) >= len(starts) * (1 - share)
    return np.flatnonzero(~held), np.flatnonzero(held)
