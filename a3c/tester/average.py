"""The weights that the tester scores: a moving average of the shared ones."""

from torch import Tensor

_SMALLEST_SHARE = 0.05  # blending more often would cost more and change little


class WeightAverage:
    """Each update also adds noise. An average cancels it, as a lower learning rate would in time.

    `span` is the share of all the steps so far that the average looks back over; 0 turns it off.
    """

    def __init__(self, weights: Tensor, span: float, steps: int) -> None:
        self._weights, self._span, self._steps = weights, span, steps
        self._average = weights.clone() if span else weights

    def follow(self, steps: int, smallest_share: float = _SMALLEST_SHARE) -> None:
        if self._span and (share := self._share(steps)) and share >= smallest_share:
            self._average.lerp_(self._weights, share)
            self._steps = steps

    def at(self, steps: int) -> Tensor:
        self.follow(steps, 0)
        return self._average

    def including(self, weights: Tensor, steps: int) -> Tensor:
        """The average with a copy from that step, which the shared weights have since left."""
        return self._average.lerp(weights, self._share(steps)) if self._span else weights

    def _share(self, steps: int) -> float:
        new = steps - self._steps
        return new / (new + self._span * steps) if new > 0 else 0.0
