"""Adam, AMSGrad, RMSprop and SGD. They end the chain, by writing the step into the weights."""

from functools import cached_property

from torch import Tensor

from a3c import torch_internals
from a3c.compute.function import InPlace, compiled
from a3c.config.learning import OptimizerSettings
from a3c.optim.transform import Transform, Update
from a3c.shared.flat import ParameterGroup
from a3c.shared.memory import Fields

EPSILON = OptimizerSettings().optimizer_epsilon
_ADAM_DECAY = 0.999
_RMSPROP_DECAY = 0.99


class _WithMoments(Transform):
    name = "moments"

    def __init__(self, group: ParameterGroup, moments: int) -> None:
        self._group, self._count = group, moments

    def fields(self) -> Fields:
        return {"moments": ((self._count, self._group.size), "float32")}

    def saved_views(self) -> dict[str, Tensor]:
        return {name: self._group.view(self.state["moments"], name) for name in self._group.names}

    @cached_property
    def _moments(self) -> list[Tensor]:
        return list(self.state["moments"])


class Adam(_WithMoments):
    def __init__(
        self, group: ParameterGroup, momentum: float, amsgrad: bool, epsilon: float
    ) -> None:
        super().__init__(group, 3 if amsgrad else 2)
        self._betas, self._epsilon = (momentum, _ADAM_DECAY), epsilon

    def __call__(self, update: Update) -> None:
        self._step(
            InPlace(update.weights), InPlace(update.gradient), float(update.count), update.lr
        )

    @compiled
    def _step(self, weights: Tensor, gradient: Tensor, count: float, lr: float) -> None:
        # The fused kernel makes one pass, so each element is exposed to a race for nanoseconds.
        torch_internals.fused_adam(
            weights, gradient, self._moments, count, lr, self._betas, self._epsilon
        )


class RmsProp(_WithMoments):
    def __init__(self, group: ParameterGroup, epsilon: float) -> None:
        super().__init__(group, 1)
        self._epsilon = epsilon

    def __call__(self, update: Update) -> None:
        gradient, squares = update.gradient, self._moments[0]
        squares.mul_(_RMSPROP_DECAY).addcmul_(gradient, gradient, value=1 - _RMSPROP_DECAY)
        update.weights.addcdiv_(gradient, squares.sqrt().add_(self._epsilon), value=-update.lr)


class Sgd(Transform):
    def __call__(self, update: Update) -> None:
        update.weights.add_(update.gradient, alpha=-update.lr)
