"""Estimates over a few seeds, after Agarwal et al. 2021 (arXiv:2108.13264).

Seeds lie along the last axis. Each setting is a stratum: its seeds are resampled apart from
those of any other. The random streams are fixed, so the same scores give the same table.
"""

from collections.abc import Callable

import numpy as np

Interval = tuple[float, float]

_RESAMPLES = 20_000
_ENDS = (2.5, 97.5)  # percentiles
_SIGNIFICANCE = 0.05
_MAX_CELLS = 4_000_000  # in one table of resamples, to bound the memory


def iqm(scores: np.ndarray) -> np.ndarray:
    """The interquartile mean: the mean without the lowest and the highest quarter."""
    count = scores.shape[-1]
    return np.asarray(np.sort(scores)[..., count // 4 : count - count // 4].mean(-1))


def mean(scores: np.ndarray) -> np.ndarray:
    return np.asarray(scores.mean(-1))


def _resamples(cells: int) -> int:
    return max(min(_RESAMPLES, _MAX_CELLS // cells), 1000)


def band(statistic: Callable[[np.ndarray], np.ndarray], scores: np.ndarray) -> np.ndarray:
    """The 95% percentile bootstrap interval: its lower ends, and its upper ends."""
    count = scores.shape[-1]
    picks = np.random.default_rng(0).integers(count, size=(_resamples(scores.size), count))
    # Interpolating would turn the infinite time of a missed target into NaN.
    return np.percentile(statistic(np.sort(scores)[..., picks]), _ENDS, -1, method="nearest")


def interval(statistic: Callable[[np.ndarray], np.ndarray], scores: np.ndarray) -> Interval | None:
    """None for one seed, which shows nothing of the spread."""
    low, high = band(statistic, scores)
    return (float(low), float(high)) if len(scores) > 1 else None


def _wins(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.asarray((np.sign(np.subtract.outer(np.sort(first), np.sort(second))) + 1) / 2)


def chance_to_beat(first: np.ndarray, second: np.ndarray) -> float:
    """The probability of improvement: that a run of the first beats one of the second."""
    return float(_wins(first, second).mean())


def chance_interval(first: np.ndarray, second: np.ndarray) -> Interval | None:
    if min(len(first), len(second)) < 2:
        return None
    random, size = np.random.default_rng(0), _resamples(len(first) + len(second))
    rows, columns = (
        random.multinomial(n, np.full(n, 1 / n), size) / n for n in (len(first), len(second))
    )
    low, high = np.percentile((rows @ _wins(first, second) * columns).sum(-1), _ENDS)
    return round(float(low), 9), round(float(high), 9)


def differ(first: np.ndarray, second: np.ndarray) -> bool:
    """By Mann and Whitney's two-sided test, with permutations.

    The bootstrap is too sure of a few seeds: three that all beat three others give it the
    interval [1, 1], though two equal settings separate like that one time in ten.
    """
    pooled = np.concatenate([first, second])
    ranks = np.sign(np.subtract.outer(pooled, pooled)).sum(-1)  # centred on zero
    table = np.tile(np.sort(ranks), (_resamples(len(pooled)), 1))
    shuffled = np.random.default_rng(0).permuted(table, axis=1)[:, : len(first)].sum(-1)
    return bool((abs(shuffled) >= abs(ranks[: len(first)].sum())).mean() < _SIGNIFICANCE)
