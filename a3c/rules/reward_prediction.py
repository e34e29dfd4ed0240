"""An auxiliary task that teaches a CNN to see what is about to happen."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from a3c import losses, returns
from a3c.experience.rollout import Rollout
from a3c.policy.actor_critic import PREDICTED_EVENTS, PREDICTION_DISCOUNTS
from a3c.rules.base import Rule

_FREQUENCIES = [f"{event}_frequency" for event in PREDICTED_EVENTS]


class RewardPrediction(Rule):
    """Trains a linear head to predict how soon a gain, a loss and a termination will come.

    This is UNREAL's reward prediction (Jaderberg et al. 2017), learned on-policy as general value
    functions (Sutton et al. 2011). In the critic's target, gains and losses cancel and distant ones
    are noise. These targets are short and separate, so they shape the shared features far sooner.
    A gain is a reward above the rollout's median, and a loss one below it, so the rewards' units
    and offset do not matter.
    """

    name, setting, off = "reward-prediction", "predict_rewards", False
    summary = "trains the encoder to predict the next steps' gains, losses and terminations"
    initial_state: ClassVar[Mapping[str, float]] = dict.fromkeys(_FREQUENCIES, 0.0)
    coef, trace_decay = 0.5, 0.9
    memory = 16_000  # steps over which each event's frequency is measured
    min_std = 0.06  # so that a rare event does not become a huge target

    def prediction_targets(self, rollout: Rollout) -> Tensor:
        """Return the lambda-returns of the standardised events, [T * B, events * discounts]."""
        gammas = np.tile(np.array(PREDICTION_DISCOUNTS, np.float32), len(PREDICTED_EVENTS))
        signals = self._events(rollout).repeat(len(PREDICTION_DISCOUNTS), 2)
        signals *= np.sqrt(1 - gammas**2)  # gives a discounted sum of independent events a std of 1
        # Where the next step's prediction is not known, a step's target is its own prediction.
        predictions, is_cut = rollout.extras["predictions"], rollout.truncated.copy()
        is_cut[-1] = True
        is_cut = is_cut & ~rollout.terminated | ~rollout.valid
        signals = np.where(is_cut[..., None], predictions, signals)
        discounts = gammas * ~(is_cut | rollout.terminated)[..., None]
        values = np.concatenate([predictions, np.zeros_like(predictions[:1])])
        errors = returns.gae(
            _columns(signals), _columns(discounts), _columns(values), self.trace_decay
        )
        return errors.view(-1, len(gammas)) + torch.from_numpy(predictions).flatten(0, 1)

    def _events(self, rollout: Rollout) -> np.ndarray:
        """Whether each event happened, standardised by its recent frequency, [T, B, events].

        Gains and losses are weighted by the share of steps that have neither.
        """
        rewards = rollout.rewards
        usual = np.median(rewards[rollout.valid]) if rollout.valid.any() else 0
        events = np.stack([rewards > usual, rewards < usual, rollout.terminated], 2)
        if len(real := events[rollout.valid]):
            seen = max(self.state["measured_steps"], len(real))
            weight = min(len(real) / min(seen, self.memory), 1)
            for name, frequency in zip(_FREQUENCIES, real.mean(0).tolist(), strict=True):
                self.state[name] += weight * (frequency - self.state[name])
        frequencies = np.array([self.state[name] for name in _FREQUENCIES], np.float32)
        variances = np.maximum(frequencies * (1 - frequencies), self.min_std**2)
        standardised: np.ndarray = (events - frequencies) / np.sqrt(variances)
        # Where few steps have the usual reward, the critic's own target is dense, and these only
        # compete with it.
        standardised[..., :2] *= 1 - frequencies[:2].sum()
        return standardised

    @classmethod
    def prediction_loss(cls, predictions: Tensor, targets: Tensor, valid: Tensor | None) -> Tensor:
        """Half the squared error, summed over the predictions and averaged over the rows."""
        return 0.5 * losses.masked_mean((predictions - targets).square().sum(1), valid)


def _columns(array: np.ndarray) -> Tensor:
    """Give each prediction of each env a column: [T, B, predictions] to [T, B * predictions]."""
    return torch.from_numpy(array).flatten(1)
