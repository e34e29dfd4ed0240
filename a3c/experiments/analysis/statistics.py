"""Estimates over a few seeds, following Agarwal et al. 2021 (arXiv:2108.13264).

Seeds lie along the last axis. Each setting's seeds are resampled separately, and the random
generator is seeded, so the same scores always give the same table.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

_SIGNIFICANCE = 0.05
_BATCH = 500  # resamples that are held in memory at once


def iqm(scores: np.ndarray, axis: int = -1) -> Any:
    """The interquartile mean: the mean without the lowest and the highest quarter."""
    return stats.trim_mean(scores, 0.25, axis)


def interval(statistic: Callable[..., Any], *samples: np.ndarray, resamples: int = 9999) -> Any:
    """The 95% percentile bootstrap interval of `statistic(*samples, axis=-1)`.

    Returns:
        (low, high), or None if a sample has only one seed. An end that depends on an infinite
        score, such as the time to a missed target, is infinite or NaN.
    """
    if min(sample.shape[-1] for sample in samples) < 2:
        return None
    options = {"n_resamples": resamples, "batch": _BATCH, "method": "percentile", "rng": 0}
    with warnings.catch_warnings(action="ignore"):  # scipy warns about infinite scores
        result = stats.bootstrap(list(map(np.sort, samples)), statistic, axis=-1, **options)
    return result.confidence_interval


def chance_to_beat(first: np.ndarray, second: np.ndarray, axis: int = -1) -> Any:
    """The probability that a run of the first setting outscores one of the second."""
    ranks = stats.rankdata(np.concatenate([first, second], axis), axis=axis)
    count = first.shape[axis]
    return (ranks[..., :count].sum(axis) - count * (count + 1) / 2) / (count * second.shape[axis])


def chance_table(samples: list[np.ndarray]) -> np.ndarray:
    """`chance_to_beat` for every pair of settings, [settings, settings]."""
    pooled, sizes = np.concatenate(samples), np.array(list(map(len, samples)))
    starts = np.cumsum(sizes) - sizes
    wins = np.array([(np.sign(x[:, None] - pooled) + 1).sum(0) / 2 for x in samples])
    return np.asarray(np.add.reduceat(wins, starts, axis=1) / np.outer(sizes, sizes))


def differ(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two settings differ, by a two-sided Mann-Whitney permutation test.

    The bootstrap is overconfident with few seeds: three that all beat three others give it the
    interval [1, 1], though two equal settings separate like that one time in ten.
    """
    if min(len(first), len(second)) < 2:
        return False
    method = stats.PermutationMethod(batch=_BATCH, rng=0)
    return bool(stats.mannwhitneyu(first, second, method=method).pvalue < _SIGNIFICANCE)
