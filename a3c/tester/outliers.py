"""Notices a return so large that it would hold best.pt for good, or meet any target."""

import statistics
from collections.abc import Sequence

from a3c.envs.batch import Episode


class OutlierCheck:
    largest_return = 0.0  # in size, of the tests that were accepted
    largest_reward = 0.0  # in training, without spikes; 0 if it is not known

    def passes(self, episodes: Sequence[Episode], anyway: bool = False) -> bool:
        """Whether no return is 30 times the size of both the median and all accepted ones."""
        sizes = [abs(x.score) for x in episodes if x.score] or [0.0]
        median = statistics.median_low(sizes)  # which is an outlier too if most episodes are hit
        possible = self.largest_reward * max(x.length for x in episodes) or median
        if passes := anyway or max(sizes) <= 30 * max(self.largest_return, min(median, possible)):
            self.largest_return = max(self.largest_return, *sizes)
        return passes
