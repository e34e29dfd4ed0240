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
        new = steps - self._steps
        if self._span and new and (share := new / (new + self._span * steps)) >= smallest_share:
            self._average.lerp_(self._weights, share)
            self._steps = steps

    def at(self, steps: int) -> Tensor:
        self.follow(steps, 0)
        return self._average
