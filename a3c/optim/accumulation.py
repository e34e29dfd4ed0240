"""Gradient accumulation: several workers' gradients, averaged into one update.

A gradient is stale by the updates that other workers made while it was computed. If k gradients
make one update, there are k times fewer of those.
"""

import torch
from torch import Tensor

from a3c.shared.memory import SharedBlock


class GradientAccumulator:
    """It has no lock and no owner. A race can lose part of a gradient, or apply one twice."""

    def __init__(self, size: int, gradients: int) -> None:
        self._wanted = gradients
        self._block = SharedBlock({"sum": ((size,), "float32"), "count": ((1,), "int64")})

    def add(self, gradient: Tensor) -> bool:
        """Add a flat gradient. If it completes the sum, overwrite it with the mean; return True."""
        total, count = torch.from_numpy(self._block["sum"]), self._block["count"]
        total.add_(gradient)
        count += 1
        if (held := int(count[0])) < self._wanted:
            return False
        count[0] = 0
        torch.div(total, held, out=gradient)
        total.zero_()
        return True
