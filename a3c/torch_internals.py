"""Every private call into torch. tests/test_structure.py names any that a release removes."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch._decomp import get_decompositions
from torch.utils._python_dispatch import TorchDispatchMode


def fused_adam(
    weights: Tensor,
    gradient: Tensor,
    moments: Sequence[Tensor],
    step: Tensor | float,
    lr: Tensor | float,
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
        [torch.as_tensor(step, dtype=torch.float32)],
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


def relu_backward(gradient: Tensor, outputs: Tensor) -> Tensor:
    masked: Tensor = torch.ops.aten.threshold_backward(gradient, outputs, 0)
    return masked


def max_pool_backward(
    gradient: Tensor, places: Tensor, sides: Sequence[int], kernel: int, stride: int, padding: int
) -> Tensor:
    """The gradient of inputs with this height and width, whose maxima were at `places`."""
    # Torch reads only the shape and the layout of the inputs.
    inputs = gradient.new_empty(len(gradient), *sides, gradient.shape[1]).permute(0, 3, 1, 2)
    geometry = [kernel] * 2, [stride] * 2, [padding] * 2, [1, 1], False
    spread: Tensor = torch.ops.aten.max_pool2d_with_indices_backward(
        gradient, inputs, *geometry, places
    )
    return spread


def convolution_backward(
    gradient: Tensor, layer: nn.Conv2d, inputs: Tensor, weight: Tensor, wanted: Sequence[bool]
) -> tuple[Tensor | None, ...]:
    """The `wanted` gradients of the inputs, the weight and the bias."""
    geometry = layer.stride, layer.padding, layer.dilation, False, (0, 0), 1
    return tuple(
        torch.ops.aten.convolution_backward(
            gradient, inputs, weight, [len(weight)], *geometry, wanted
        )
    )


# They change a tensor's shape or strides, and none of its elements.
IN_PLACE_VIEWS = {"squeeze_", "unsqueeze_", "t_", "transpose_", "as_strided_", "detach_"}


class OperationHook(TorchDispatchMode):
    """While it is entered, every operation goes to `on_operation`, those of autograd too."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch would spend a second importing its own compiler

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunction():
            return self.on_operation(func, func.overloadpacket.__name__, args, kwargs or {})

    def on_operation(self, operation: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError


def decomposition(operation: Any) -> Callable[..., Any] | None:
    """Torch's own definition of an operation in terms of simpler ones, if it has one."""
    return get_decompositions([operation]).get(operation)
