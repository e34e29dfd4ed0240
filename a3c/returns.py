"""Advantage estimators, as pure functions over time-major tensors.

`rewards` and `discounts` are [T, B] and `values` is [T + 1, B], with
discounts = gamma * (1 - terminated). Where a time limit cut an episode, pass `truncated`
([T, B], bool) and `final_values` ([T, B], the value of the episode's last observation):
row t + 1 of `values` then belongs to the next episode, so the step bootstraps from
`final_values` and the trace stops there.
"""

import torch
from torch import Tensor


@torch.no_grad()
def gae(
    rewards: Tensor,
    discounts: Tensor,
    values: Tensor,
    lam: float = 0.95,
    *,
    truncated: Tensor | None = None,
    final_values: Tensor | None = None,
) -> Tensor:
    """Generalised advantage estimates (Schulman et al. 2016), [T, B].

    A[t] = delta[t] + discounts[t] * lam * A[t + 1]. The value targets are A + values[:-1];
    with lam = 1 they are A3C's n-step returns.
    """
    deltas, carry = _td_errors(rewards, discounts, values, truncated, final_values)
    return _accumulate(deltas, carry * lam)


@torch.no_grad()
def vtrace(
    log_rhos: Tensor,
    rewards: Tensor,
    discounts: Tensor,
    values: Tensor,
    lam: float = 1.0,
    rho_bar: float = 1.0,
    c_bar: float = 1.0,
    *,
    pg_rho_bar: float | None = None,
    truncated: Tensor | None = None,
    final_values: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """V-trace value targets and policy-gradient advantages (Espeholt et al. 2018), [T, B].

    `log_rhos` is log(learner's probability / actor's probability) of each action taken.
    e[t] = min(rho_bar, rho) * delta[t] + discounts[t] * lam * min(c_bar, rho) * e[t + 1],
    and the targets are e + values[:-1]. `pg_rho_bar` (default: `rho_bar`) clips the ratio
    in the advantages. With ratios of 1 both results are GAE's.
    """
    if log_rhos.shape != rewards.shape:
        raise ValueError(f"log_rhos must have the shape of rewards, {list(rewards.shape)}")
    deltas, carry = _td_errors(rewards, discounts, values, truncated, final_values)
    rhos = log_rhos.exp()
    errors = _accumulate(rhos.clamp(max=rho_bar) * deltas, carry * lam * rhos.clamp(max=c_bar))
    next_errors = torch.cat([errors[1:], torch.zeros_like(errors[:1])])
    weights = rhos.clamp(max=rho_bar if pg_rho_bar is None else pg_rho_bar)
    return errors + values[:-1], weights * (deltas + carry * lam * next_errors)


def _td_errors(
    rewards: Tensor,
    discounts: Tensor,
    values: Tensor,
    truncated: Tensor | None,
    final_values: Tensor | None,
) -> tuple[Tensor, Tensor]:
    """One-step errors, and the factor by which later errors reach each step."""
    if discounts.shape != rewards.shape or values[1:].shape != rewards.shape:
        raise ValueError(
            "rewards and discounts must be [T, B] and values [T + 1, B]; got "
            f"{list(rewards.shape)}, {list(discounts.shape)} and {list(values.shape)}"
        )
    next_values, carry = values[1:], discounts
    if truncated is not None and final_values is not None:
        next_values = torch.where(truncated.bool(), final_values, next_values)
        carry = discounts * ~truncated.bool()
    elif truncated is not None or final_values is not None:
        raise ValueError("pass truncated and final_values together")
    return rewards + discounts * next_values - values[:-1], carry


def _accumulate(terms: Tensor, factors: Tensor) -> Tensor:
    """x[t] = terms[t] + factors[t] * x[t + 1], with x[T] = 0."""
    sums = terms.clone()
    rows, factor_rows = sums.unbind(), factors.unbind()
    for t in reversed(range(len(rows) - 1)):
        rows[t].addcmul_(factor_rows[t], rows[t + 1])
    return sums
