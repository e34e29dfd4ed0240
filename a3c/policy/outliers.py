"""Keeps a glitch out of running statistics, and lets a real change of scale in."""

import torch
from torch import Tensor

from a3c.policy.normalizer import CLIP, Moments, RunningStatistics

_USUAL = 0.9  # the share of a batch that shows how far its values really reach
_SPIKE = 100  # times the limit; less is only an unusual value, and no cause for a warning
_RECENT_SAMPLES = 4096
_SHRUNK = 0.01  # of the spread so far


class OutlierScreen:
    """One process's batches on their way into one set of statistics."""

    def __init__(self, statistics: RunningStatistics) -> None:
        self._statistics = statistics
        self._reach: Tensor | float = 0.0  # of the last batch, from the mean
        self._recent: list[Moments] = []
        self.spikes = 0

    def moments(self, batch: Tensor) -> Moments:
        """With each value cut to the ten deviations that a network sees.

        If the last batch reached further, then to ten times that. So a change that lasts is
        followed tenfold with each batch.
        """
        statistics = self._statistics
        if not batch.is_floating_point():
            return Moments.of(batch)
        batch = batch.cpu()
        if statistics.count and statistics(batch).abs_().amax() <= CLIP:
            self._reach = 0.0
            return Moments.of(batch)
        batch = batch.double()
        centre = statistics.centre if statistics.count else batch.median(0).values
        distances = (batch - centre).abs()
        reach = distances.kthvalue(max(int(_USUAL * len(batch)), 1), 0).values
        spread = statistics.std.double().clamp(min=self._reach) if statistics.count else reach
        limit = (CLIP * spread).where(spread > 0, torch.inf)  # a first change sets the scale
        self._reach = reach.minimum(limit)
        self.spikes += bool((distances > _SPIKE * limit).any() & (reach <= limit).all())
        return Moments.of(batch.clamp(centre - limit, centre + limit))

    def merge(self, batch: Moments) -> None:
        """An average would take too long to forget a far wider past, so that is dropped."""
        statistics = self._statistics
        statistics.merge(batch)
        self._recent.append(batch)
        if len(self._recent) * batch.samples < _RECENT_SAMPLES:
            return
        means = torch.stack([x.mean for x in self._recent])
        variance = torch.stack([x.variance for x in self._recent]).mean(0)
        variance += means.var(0, correction=0)
        self._recent = []
        shrunk = (variance > 0) & (variance.sqrt() < _SHRUNK * statistics.std)
        if variance.dtype == torch.float64 and shrunk.any():  # pixels keep their scale
            statistics.merge(Moments(0, means.mean(0), variance), weight=shrunk.double())
