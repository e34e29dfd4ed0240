"""Losses, their targets and their diagnostics, as pure functions of tensors.

B is the batch size. Where a function takes `valid` (bool, [B]), the rows where it is False have
no effect on the result or its gradient. None means that every row is valid.
"""

import torch
from torch import Tensor
from torch.nn import functional

_MAX_LOG_RATIO = 10  # keeps exp() finite when other workers have moved the policy far


def masked_mean(values: Tensor, valid: Tensor | None = None) -> Tensor:
    """The mean of `values`, [..., B], over the valid rows. It is 0 if there is none."""
    if valid is None:
        return values.mean()
    return (torch.where(valid, values, 0).sum(-1) / valid.sum().clamp(min=1)).mean()


def policy_gradient(log_probs: Tensor, advantages: Tensor, valid: Tensor | None = None) -> Tensor:
    """The policy-gradient loss of A3C (Mnih et al. 2016).

    Args:
        log_probs: log pi(a|s) of the actions taken, [B].
        advantages: Their advantages, with no gradient, [B].

    Returns:
        A scalar to minimise.
    """
    return -masked_mean(log_probs * advantages, valid)


def clipped_surrogate(
    log_ratios: Tensor, advantages: Tensor, clip_range: float | Tensor, valid: Tensor | None = None
) -> Tensor:
    """The clipped loss of PPO (Schulman et al. 2017).

    Args:
        log_ratios: log(pi(a|s) / pi_old(a|s)) of the actions taken, [B].
        advantages: Their advantages, with no gradient, [B].
        clip_range: How far a ratio may move from 1 before it stops gaining.

    Returns:
        A scalar to minimise.
    """
    ratios = log_ratios.clamp(max=_MAX_LOG_RATIO).exp()
    clipped = ratios.clamp(1 - clip_range, 1 + clip_range)  # type: ignore[arg-type]
    return -masked_mean(torch.min(ratios * advantages, clipped * advantages), valid)


def squared_error(values: Tensor, targets: Tensor, valid: Tensor | None = None) -> Tensor:
    """The mean squared error, a scalar, of `values` ([B] or [critics, B]) from `targets` ([B])."""
    return masked_mean((values - targets).square(), valid)


def huber_error(values: Tensor, targets: Tensor) -> Tensor:
    """The mean Huber loss, a scalar, of `values` from `targets`, both [B]. It is linear past 1."""
    return functional.smooth_l1_loss(values, targets)


def double_q_values(online: Tensor, target: Tensor) -> Tensor:
    """The target network's value of the online network's best action (van Hasselt et al. 2016).

    Args:
        online, target: Each network's action values, [B, actions].

    Returns:
        One value for each row, [B].
    """
    return target.gather(1, online.argmax(1, keepdim=True)).squeeze(1)


def twin_minimum(values: Tensor) -> Tensor:
    """The lowest of `values`, [critics, B], as [B]. It offsets overestimation, as in TD3."""
    return values.amin(0)


def soft_values(values: Tensor, log_probs: Tensor, temperature: Tensor) -> Tensor:
    """Action values with SAC's entropy bonus (Haarnoja et al. 2018).

    Args:
        values, log_probs: Q(s, a) and log pi(a|s) of sampled actions, [B].
        temperature: The weight of the entropy, a scalar.

    Returns:
        Q(s, a) - temperature * log pi(a|s), [B].
    """
    return values - temperature * log_probs


def td_targets(rewards: Tensor, discounts: Tensor, next_values: Tensor) -> Tensor:
    """Bootstrapped targets. All are [B], and a discount is gamma * (1 - terminated)."""
    return rewards + discounts * next_values


def temperature_loss(log_temperature: Tensor, entropy: Tensor, target_entropy: float) -> Tensor:
    """SAC's loss for its temperature, which rises while the entropy is below its target.

    The arguments and the result are scalars, and `entropy` has no gradient.
    """
    return log_temperature * (entropy - target_entropy)


def approximate_kl(log_ratios: Tensor, valid: Tensor | None = None) -> Tensor:
    """An estimate of KL(old, new) that is never negative, as a scalar.

    Args:
        log_ratios: log(new / old) of actions that were sampled from the old policy, [B].
    """
    return masked_mean(log_ratios.expm1() - log_ratios, valid)


def clip_fraction(
    log_ratios: Tensor, clip_range: float | Tensor, valid: Tensor | None = None
) -> Tensor:
    """The share, a scalar, of PPO's ratios ([B], as logarithms) outside the clip range."""
    return masked_mean((log_ratios.expm1().abs() > clip_range).float(), valid)


def explained_variance(values: Tensor, targets: Tensor, valid: Tensor | None = None) -> Tensor:
    """The share of the variance of `targets` that `values` predict, both [B]: from -1 to 1."""
    errors, variance = (
        masked_mean((x - masked_mean(x, valid)).square(), valid)
        for x in (targets - values, targets)
    )
    return (1 - errors / variance).clamp(min=-1)
