"""Every private call into torch. tests/test_structure.py names any that a release removes."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


def fused_adam(
    weights: Tensor,
    gradient: Tensor,
    moments: Sequence[Tensor],
    step: int,
    lr: float,
    betas: tuple[float, float],
    epsilon: float,
) -> None:
    """One step in place. A third moment makes it AMSGrad."""
    torch._fused_adam_(
        [weights],
        [gradient],
        [moments[0]],
        [moments[1]],
        list(moments[2:]),
        [torch.tensor(float(step))],
        lr=lr,
        beta1=betas[0],
        beta2=betas[1],
        weight_decay=0.0,
        eps=epsilon,
        amsgrad=len(moments) > 2,
        maximize=False,
    )


def copy_each(targets: list[Tensor], sources: Sequence[Tensor]) -> None:
    torch._foreach_copy_(targets, list(sources))


def cpu_has_bfloat16() -> bool:
    return torch.cpu._is_avx512_bf16_supported()


def is_batch_norm(module: nn.Module) -> bool:
    return isinstance(module, nn.modules.batchnorm._BatchNorm)


def convolution_relu_backward(
    gradient: Tensor,
    layer: nn.Conv2d,
    inputs: Tensor,
    weight: Tensor,
    outputs: Tensor,
    wanted: Sequence[bool],
) -> tuple[Tensor | None, ...]:
    """The `wanted` gradients of the inputs, the weight and the bias."""
    gradient = torch.ops.aten.threshold_backward(gradient, outputs, 0)
    geometry = layer.stride, layer.padding, layer.dilation, False, (0, 0), 1
    return tuple(
        torch.ops.aten.convolution_backward(
            gradient, inputs, weight, [len(weight)], *geometry, wanted
        )
    )
