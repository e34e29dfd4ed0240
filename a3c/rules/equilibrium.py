"""Rules that make self-play settle at an equilibrium, instead of circling around it."""

import copy
from typing import Any

import torch
from torch import Tensor

from a3c.context import Context
from a3c.experience.rollout import Rollout
from a3c.losses import masked_mean
from a3c.policy.distributions import Distribution, Mixed
from a3c.policy.normalizer import Tensors
from a3c.rules.base import Rule, Setup


def _per_step(weight: float, rule: Rule) -> float:
    """Spread a weight over an agent's steps in an episode.

    In a long game, one action changes the outcome by little, so a fixed weight would swamp it.
    """
    return weight * (rule.state["termination_rate"] + rule.state["timeout_rate"])


class Magnet(Rule):
    """Pulls the policy towards a moving average of itself (Sokota et al. 2023).

    Where the best action depends on the opponent's mix, as in rock-paper-scissors, each side chases
    the other in widening circles. A penalty on the KL divergence from the recent average damps
    them. It vanishes at rest, so unlike an entropy bonus it does not move the equilibrium.

    Each learner keeps its own average, which starts again from the weights when a run resumes.
    """

    name, setting, off = "magnet", "magnet_coef", 0.0
    summary = (
        "penalises the KL from the policy's mean over {rule.memory} rollouts, with a weight of "
        "{magnet_coef:g}"
    )
    memory = 30
    max_log_ratio = 3.0  # so that one rare action cannot outweigh all the advantages

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        self._average: Any = copy.deepcopy(context.weights.network)
        both = self._average, context.weights.network
        self._pairs = list(zip(*(x.state_dict().values() for x in both), strict=True))
        self._rollouts = 0

    @torch.no_grad()
    def advantages(self, advantages: Tensor, rollout: Rollout) -> Tensor:
        self._rollouts += 1
        for average, latest in self._pairs:
            average.lerp_(latest, 1 / min(self._rollouts, self.memory))
        observations = {
            k: x[:-1].reshape(-1, *x.shape[2:]) for k, x in rollout.observations.items()
        }
        steps = rollout.actions, rollout.extras["log_probs"], rollout.state, rollout.ended
        log_ratios = self.context.weights.compiler.call(self._log_ratios, observations, *steps)
        valid = torch.from_numpy(rollout.valid.ravel()).to(log_ratios.device)
        self.metrics["magnet_kl"] = float(masked_mean(log_ratios, valid))
        return advantages - _per_step(self.settings.magnet_coef, self) * log_ratios

    def _log_ratios(
        self,
        observations: Tensors,
        actions: Tensor,
        log_probs: Tensor,
        state: Tensor,
        ended: Tensor,
    ) -> Tensor:
        """log(policy / average) of each action taken, whose gradient is that of the KL: [T * B]."""
        inputs = self._average.preprocess(observations)
        distribution = self._average.forward(inputs, state, ended, None, False).distribution
        log_ratios: Tensor = log_probs.flatten() - distribution.log_prob(actions.flatten(0, 1))
        return log_ratios.clamp(-self.max_log_ratio, self.max_log_ratio)


class EntropyAnnealing(Rule):
    """A further entropy bonus that falls with the learning rate.

    Early on it keeps both sides playing every opening, so that neither forgets how to answer one.
    """

    name, setting, off = "entropy-annealing", "annealed_entropy_coef", 0.0
    summary = "adds an entropy bonus of {annealed_entropy_coef:g} that falls with the learning rate"
    compilable = True

    @classmethod
    def applies(cls, run: Setup) -> bool:
        """A Gaussian's entropy has no bound, so it would raise the std without end."""
        return super().applies(run) and run.task.actions.discrete_width > 0

    def loss_coef(self) -> float:
        return _per_step(self.settings.annealed_entropy_coef, self) * self.context.optimizer.decay

    def loss(self, distribution: Distribution, valid: Tensor | None) -> Tensor:
        discrete = distribution.discrete if isinstance(distribution, Mixed) else distribution
        return -masked_mean(discrete.entropy(), valid)
