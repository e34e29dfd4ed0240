"""PPO (Schulman et al. 2017): several epochs over each rollout, with a clipped loss.

The rest of its update, from the rewards to the advantages, is `ActorCritic.update`.
"""

from collections.abc import Iterator
from statistics import fmean

import torch
from torch import Tensor

from a3c import losses
from a3c.algorithms.actor_critic import ActorCritic, Batch, Evaluation
from a3c.algorithms.base import Loss, Presets
from a3c.algorithms.recipes import ATARI, POOLED, RECIPE
from a3c.config.learning import ActorCriticSettings
from a3c.config.options import setting
from a3c.config.values import choice, count, real
from a3c.context import Metrics

PRESETS: Presets = {
    "default": RECIPE
    | {"num_steps": 32, "epochs": 4, "minibatches": 2, "lr": 3e-3, "max_kl": 0.03},
    "continuous": {"entropy_coef": 0.0},
    "set": {"lr": 1.5e-3},  # at the default rate, the ranking of similar entities stays noisy
    "image": {"model": "pooled", "epochs": 2, "minibatches": 4}
    | {"lr": 1.5e-3, "momentum": 0.5, "value_coef": 1.0},
    "grid": {"model": "small"},
    "atari": ATARI,
    "model.pooled": POOLED,
}


# fmt: off
class PpoSettings(ActorCriticSettings):
    title = "PPO"

    epochs: int = setting(1, count(1, 1000), "N", "passes over each rollout",
        aliases=("n_epochs", "update_epochs"))
    minibatches: int = setting(1, count(1, 65536), "N", "gradient steps in each epoch",
        aliases=("num_minibatches",))
    clip_range: float = setting(0.2, real(0, 10, above=True), "X",
        "how far a probability ratio may move from 1", aliases=("clip_coef",))
    advantage: str = setting("auto", choice("auto", "gae", "vtrace"), "NAME",
        "gae or vtrace; auto is vtrace under --topology actor-learner, and gae otherwise")
# fmt: on


class PPO(ActorCritic):
    Settings = PpoSettings
    presets = PRESETS
    compilable = True
    takes_one_step = False

    settings: PpoSettings

    @classmethod
    def lag_conflict(cls, settings: PpoSettings) -> str | None:
        if settings.advantage != "gae":
            return None
        return f"{super().lag_conflict(settings)} with --advantage gae"

    @classmethod
    def warnings(cls, settings: PpoSettings) -> Iterator[str]:
        if settings.epochs * settings.minibatches == 1:
            yield "With one step a rollout PPO is A3C. Raise --epochs or --minibatches."

    @classmethod
    def samples_per_step(cls, settings: PpoSettings, rollout_steps: int) -> float:
        return rollout_steps / settings.minibatches

    def optimize(self, batch: Batch, advantages: Tensor, targets: Tensor) -> Metrics:
        history: list[Metrics] = []
        for _ in range(self.settings.epochs):
            epoch = []
            for rows in self._minibatches(batch):
                self.weights.pull()
                chosen = advantages.index_select(0, rows), targets.index_select(0, rows)
                epoch.append(self.gradient_step(batch.take(rows), *chosen))
            history += epoch
        # As in Stable-Baselines3, the KL is the last epoch's and the rest are means over all.
        return {
            name: fmean(step[name] for step in (epoch if name == "approx_kl" else history))
            for name in history[0]
        }

    def policy_loss(self, now: Evaluation, advantages: Tensor) -> Loss:
        clip_range, log_ratios = self.settings.clip_range, now.log_ratios.detach()
        return losses.clipped_surrogate(now.log_ratios, advantages, clip_range, now.valid), {
            "approx_kl": losses.approximate_kl(log_ratios, now.valid),
            "clip_fraction": losses.clip_fraction(log_ratios, clip_range, now.valid),
        }

    def _minibatches(self, batch: Batch) -> Iterator[Tensor]:
        """Yield the rows of each minibatch. An LSTM gets whole envs, in time order."""
        (length, envs), is_recurrent = batch.ended.shape, self.network.state_size > 0
        count = envs if is_recurrent else length * envs
        for part in torch.randperm(count).tensor_split(min(self.settings.minibatches, count)):
            rows = (torch.arange(length)[:, None] * envs + part).flatten() if is_recurrent else part
            yield rows.to(self._device)
