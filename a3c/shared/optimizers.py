"""Adam, AMSGrad and RMSprop as in-place steps on flat vectors, which may be shared memory."""

import torch
from torch import Tensor

from a3c.config.settings import Settings

MOMENTS = {"adam": 2, "amsgrad": 3, "rmsprop": 1}  # vectors of statistics that each keeps
EPSILON = 1e-5
ADAM_DECAY = 0.999
RMSPROP_DECAY = 0.99


def optimizer_kind(settings: Settings) -> str:
    return "amsgrad" if settings.amsgrad and settings.optimizer == "adam" else settings.optimizer


def optimizer_step(
    weights: Tensor, gradient: Tensor, moments: list[Tensor], step: int, lr: float, momentum: float
) -> None:
    """`step` counts from 1. The number of `moments` tells which optimizer this is."""
    if len(moments) == MOMENTS["rmsprop"]:
        squares = (
            moments[0].mul_(RMSPROP_DECAY).addcmul_(gradient, gradient, value=1 - RMSPROP_DECAY)
        )
        weights.addcdiv_(gradient, squares.sqrt().add_(EPSILON), value=-lr)
        return
    # The fused kernel makes one pass, so each element is exposed to a race for nanoseconds.
    torch._fused_adam_(
        [weights],
        [gradient],
        [moments[0]],
        [moments[1]],
        list(moments[2:]),
        [torch.tensor(float(step))],
        lr=lr,
        beta1=momentum,
        beta2=ADAM_DECAY,
        weight_decay=0.0,
        eps=EPSILON,
        amsgrad=len(moments) == MOMENTS["amsgrad"],
        maximize=False,
    )
