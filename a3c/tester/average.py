"""The weights that the tester scores: a moving average of the shared ones."""

from torch import Tensor

_MIN_SHARE = 0.05  # blending more often would cost more and change little


class WeightAverage:
    """Each update also adds noise. An average cancels it, as a lower learning rate would in time.

    `span` is the share of all the steps so far that the average looks back over; 0 turns it off.
    Only the first `learned` are blended. The statistics after them are averages already, and a
    trace of their start at zero would ruin an input that lies far from it.
    """

    def __init__(
        self, weights: Tensor, span: float, steps: int, learned: int | None = None
    ) -> None:
        self._learned = slice(learned)
        self._weights, self._span, self._steps = weights, span, steps
        self._average = weights.clone() if span else weights

    def follow(self, steps: int, smallest_share: float = _MIN_SHARE) -> None:
        if self._span and (share := self._share(steps)) and share >= smallest_share:
            self._average = self._blend(self._weights, share)
            self._steps = steps

    def at(self, steps: int) -> Tensor:
        self.follow(steps, 0)
        return self._average

    def including(self, weights: Tensor, steps: int) -> Tensor:
        """The average with a copy from that step, which the shared weights have since left."""
        return self._blend(weights, self._share(steps)) if self._span else weights

    def _blend(self, weights: Tensor, share: float) -> Tensor:
        blend = weights.clone()
        blend[self._learned].lerp_(self._average[self._learned], 1 - share)
        return blend

    def _share(self, steps: int) -> float:
        new = steps - self._steps
        return new / (new + self._span * steps) if new > 0 else 0.0
