"""Exploration noise that is correlated in time."""

import numpy as np
import torch
from torch import Tensor

_MAX_HOLD = 50  # steps
_DRAWS = 256  # of holds for each env at once


class HeldNoise:
    """Each env keeps its noise for n steps, with a chance that falls as n to the -`exponent`.

    Each step's noise keeps its distribution, but a lasting push moves an env much further than
    jitter does (after Dabney et al. 2021).
    """

    def __init__(self, seed: int, share: float = 1.0) -> None:
        """Only that `share` of the envs hold, and they are drawn anew every few hundred steps."""
        self._share = share
        self._random = np.random.default_rng(seed)
        self._noise: Tensor | None = None
        self._exponent = 0.0
        self._renewals: list[Tensor] = []

    def follow(self, fresh: Tensor, exponent: float | None) -> Tensor:
        """The noise to use, given new noise with a row for each env. None holds nothing."""
        if exponent and self._noise is not None:
            if not self._renewals or exponent != self._exponent:
                self._exponent, self._renewals = exponent, self._draw(fresh, exponent)
            fresh = fresh.where(self._renewals.pop(), self._noise)
        self._noise = fresh
        return fresh

    def _draw(self, like: Tensor, exponent: float) -> list[Tensor]:
        """For each coming step, the last first, which envs take new noise."""
        envs = len(like)
        holds = self._random.zipf(exponent, (_DRAWS, envs)).clip(max=_MAX_HOLD)
        holds[:, self._random.random(envs) >= self._share] = 1
        renews = np.zeros((_DRAWS + 1, envs), bool)
        renews[(holds.cumsum(0) - 1).clip(max=_DRAWS), np.arange(envs)] = True
        steps = torch.from_numpy(renews[:_DRAWS]).to(like.device)
        return list(steps.view(_DRAWS, envs, *[1] * (like.ndim - 1)))[::-1]
