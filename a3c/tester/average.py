"""The weights that are tested during training: a moving average of the shared weights."""

from torch import Tensor


class WeightAverage:
    """An exponential moving average over about the last `span` of the steps so far.

    Only the first `learned` elements are averaged, not the statistics and rule state after them.
    """

    def __init__(self, weights: Tensor, span: float, steps: int, learned: int) -> None:
        self._span, self._steps, self._learned = span, steps, learned
        self._average = weights.clone()

    def update(self, weights: Tensor, steps: int) -> None:
        """Add the weights of that step, unless they would count for under 5% of the average."""
        if self._span and self._share(steps) >= 0.05:
            self._average, self._steps = self.including(weights, steps), steps

    def including(self, weights: Tensor, steps: int) -> Tensor:
        """Return a copy of the average with the weights of that step added."""
        blend, n = weights.clone(), self._learned
        blend[:n].lerp_(self._average[:n], 1 - self._share(steps) if self._span else 0)
        return blend

    def _share(self, steps: int) -> float:
        new = steps - self._steps
        return new / (new + self._span * steps) if new > 0 else 0.0
