"""Several workers' gradients, summed into one write.

A gradient is out of date by the writes that others made while it was computed. If only every
k-th gradient is written, together with those before it, there are k times fewer of those.
"""

import torch
from torch import Tensor

from a3c.shared.memory import SharedBlock


class GradientPool:
    """Has no lock and no owner. A race can lose part of a gradient, or write one twice."""

    def __init__(self, size: int, gradients: int) -> None:
        self._wanted = gradients
        self._block = SharedBlock({"sum": ((size,), "float32"), "count": ((1,), "int64")})

    def add(self, gradient: Tensor) -> bool:
        """True if this one filled the pool. It then holds their mean, for the caller to write."""
        total, count = torch.from_numpy(self._block["sum"]), self._block["count"]
        total.add_(gradient)
        count += 1
        if (held := int(count[0])) < self._wanted:
            return False
        count[0] = 0
        torch.div(total, held, out=gradient)
        total.zero_()
        return True
