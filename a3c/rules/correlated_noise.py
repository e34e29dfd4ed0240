"""Exploration noise that is correlated in time."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from a3c.context import Context
from a3c.rules.base import Rule
from a3c.rules.exploration import SparseRewardPhase

_MAX_HOLD = 50  # steps
_PLANNED_STEPS = 256  # for which the holds are drawn at once


class CorrelatedNoise(Rule):
    """Reuses each env's action noise for n steps, where n follows a Zipf distribution.

    The noise of each step keeps its distribution, but a lasting push moves an env much further
    than independent noise does (after Dabney et al. 2021). Holds are long in the sparse-reward
    phase. Afterwards they are short for continuous actions, and discrete ones have none.
    """

    name, setting = "correlated-noise", "correlated_noise"
    summary = f"reuses action noise for up to {_MAX_HOLD} steps, longest in the sparse phase"
    sparse_exponent, later_exponent = 1.5, 3.0
    discrete_share = 0.5  # of the envs; some goals need one action repeated, and others do not

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        self._discrete = NoiseHolder(context.seed, self.discrete_share)
        self._continuous = NoiseHolder(context.seed)

    def noise(self, noise: Tensor, continuous: bool) -> Tensor:
        exponent = self.later_exponent if continuous else None
        if SparseRewardPhase.is_active(self.context):
            exponent = self.sparse_exponent
        holder = self._continuous if continuous else self._discrete
        self.metrics["noise_reuse"] = holder.reuse if exponent else 0.0
        return holder.hold(noise, exponent)


class NoiseHolder:
    def __init__(self, seed: int, share: float = 1.0) -> None:
        """Only that `share` of the envs hold their noise. They are chosen anew now and then."""
        self.reuse = 0.0  # the share of the planned steps that keep their noise
        self._share = share
        self._random = np.random.default_rng(seed)
        self._noise: Tensor | None = None
        self._exponent = 0.0
        self._renewals: list[Tensor] = []

    def hold(self, fresh: Tensor, exponent: float | None) -> Tensor:
        """Return the noise to use, given new noise with a row per env. None holds nothing."""
        if exponent and self._noise is not None:
            if not self._renewals or exponent != self._exponent:
                self._exponent, self._renewals = exponent, self._plan(fresh, exponent)
            fresh = fresh.where(self._renewals.pop(), self._noise)
        self._noise = fresh
        return fresh

    def _plan(self, like: Tensor, exponent: float) -> list[Tensor]:
        """For each coming step, the last first, a mask of the envs that take new noise."""
        envs, steps = len(like), _PLANNED_STEPS
        holds = self._random.zipf(exponent, (steps, envs)).clip(max=_MAX_HOLD)
        holds[:, self._random.random(envs) >= self._share] = 1
        renews = np.zeros((steps + 1, envs), bool)
        renews[(holds.cumsum(0) - 1).clip(max=steps), np.arange(envs)] = True
        self.reuse = 1 - float(renews[:steps].mean())
        masks = torch.from_numpy(renews[:steps]).to(like.device)
        return list(masks.view(steps, envs, *[1] * (like.ndim - 1)))[::-1]
