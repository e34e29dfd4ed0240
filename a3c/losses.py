"""Losses, their targets and their diagnostics, as pure functions.

Arguments are [batch] unless a docstring says otherwise. A discount is gamma * (1 - terminated).
"""

import torch
from torch import Tensor

_MAX_LOG_RATIO = 10  # keeps exp() finite when other workers have moved the policy far


def policy_gradient(log_probs: Tensor, advantages: Tensor) -> Tensor:
    """Mnih et al. 2016."""
    return -(log_probs * advantages).mean()


def clipped_surrogate(log_ratios: Tensor, advantages: Tensor, clip_range: float) -> Tensor:
    """Schulman et al. 2017. A ratio is the action's probability now over that when it was taken."""
    ratios = log_ratios.clamp(max=_MAX_LOG_RATIO).exp()
    clipped = ratios.clamp(1 - clip_range, 1 + clip_range)
    return -torch.min(ratios * advantages, clipped * advantages).mean()


def squared_error(values: Tensor, targets: Tensor) -> Tensor:
    """`values` may be [critics, batch]."""
    return (values - targets).square().mean()


def double_q_values(online: Tensor, target: Tensor) -> Tensor:
    """Van Hasselt et al. 2016: one network chooses and the other judges. Both [batch, actions]."""
    return target.gather(1, online.argmax(1, keepdim=True)).squeeze(1)


def twin_minimum(values: Tensor) -> Tensor:
    """Fujimoto et al. 2018: the lower estimate of [critics, batch] offsets overestimation."""
    return values.amin(0)


def soft_values(values: Tensor, log_probs: Tensor, temperature: Tensor) -> Tensor:
    """Haarnoja et al. 2018: an action's value with its entropy bonus."""
    return values - temperature * log_probs


def td_targets(rewards: Tensor, discounts: Tensor, next_values: Tensor) -> Tensor:
    return rewards + discounts * next_values


def temperature_loss(log_temperature: Tensor, entropy: Tensor, target_entropy: float) -> Tensor:
    """Haarnoja et al. 2018: raises the temperature while the entropy is below its target."""
    return log_temperature * (entropy - target_entropy)


def approximate_kl(log_ratios: Tensor) -> float:
    """An estimate of KL(old, new) that is never negative."""
    return float((log_ratios.expm1() - log_ratios).mean())


def clip_fraction(log_ratios: Tensor, clip_range: float) -> float:
    return float((log_ratios.expm1().abs() > clip_range).float().mean())


def explained_variance(values: Tensor, targets: Tensor) -> float:
    return max(float(1 - (targets - values).var(correction=0) / targets.var(correction=0)), -1.0)
