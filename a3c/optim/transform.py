"""One link of the optimizer's chain."""

import abc
from dataclasses import dataclass

from torch import Tensor

from a3c.compute.function import Compiler
from a3c.shared.memory import Fields


@dataclass
class Update:
    """A gradient on its way through the chain. Tensors are flat, and changed in place."""

    gradient: Tensor
    norm: float  # of the gradient, before clipping
    weights: Tensor  # shared
    count: int  # of the updates that the chain's state has seen, this one included
    steps: int  # env steps of the whole run
    lr: float = 0.0


class Transform(abc.ABC):
    """Acts on one group of weights. The state in its `fields` is shared by all workers, and saved.

    Other workers may write the state at any moment, so any mix of old and new must be usable.
    """

    name = ""  # of its state in a model file
    state: dict[str, Tensor]
    compiler: Compiler

    def fields(self) -> Fields:
        return {}

    def initialize(self) -> None:  # noqa: B027
        """Fill a new state, if zeros will not do."""

    def saved_views(self) -> dict[str, Tensor]:
        """The state as a model file holds it."""
        return self.state

    @abc.abstractmethod
    def __call__(self, update: Update) -> None: ...
