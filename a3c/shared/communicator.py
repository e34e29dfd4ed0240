"""MPI's collective operations, for a run with a single rank. `MpiCommunicator` has several."""

from collections.abc import Callable
from typing import Any

from torch import Tensor


class Communicator:
    rank = 0
    size = 1

    def all_reduce_mean(self, tensor: Tensor) -> None:
        """Replace the tensor by the mean over the ranks."""

    def all_gather(self, value: Any) -> list[Any]:
        """Every rank's value, in the same order for all."""
        return [value]

    def gather(self, value: Any) -> list[Any]:
        """Every rank's value on rank 0, and an empty list elsewhere."""
        return [value]

    def scatter(self, make: Callable[[int], Any]) -> Any:
        """Rank 0 makes a value for each rank; each gets its own."""
        return make(0)

    def broadcast(self, value: Any) -> Any:
        """Rank 0's value."""
        return value

    def broadcast_tensor(self, tensor: Tensor) -> None:
        """Overwrite the tensor with rank 0's."""
