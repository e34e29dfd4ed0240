"""Keeping the convolutions' outputs from acting, so that learning need not compute them again.

This is sound only if the weights have not changed in between, as in A3C.
"""

from typing import Any

import torch
from torch import Tensor, nn

from a3c.policy.precision import weights_like


class Tape:
    def __init__(self) -> None:
        self.recording = False
        self._steps: list[list[Tensor]] = []  # each layer's output, for each step

    def clear(self) -> None:
        self._steps.clear()

    def run(self, layers: list[nn.Conv2d], maps: Tensor) -> Tensor:
        """Each convolution followed by a ReLU, in the precision of `maps`."""
        if torch.is_grad_enabled() and sum(len(step[0]) for step in self._steps) == len(maps):
            for layer, recorded in zip(layers, zip(*self._steps, strict=True), strict=True):
                maps = _Recalled.apply(maps, *weights_like(layer, maps), layer, recorded)
            return maps
        outputs = []
        for layer in layers:
            weight, bias = weights_like(layer, maps)
            maps = torch.conv2d(maps, weight, bias, layer.stride, layer.padding).relu_()
            outputs.append(maps)
        if self.recording:
            self._steps.append(outputs)
        return maps


class _Recalled(torch.autograd.Function):
    """A convolution and ReLU whose result is known, with their usual gradients."""

    @staticmethod
    def forward(
        ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor, layer: nn.Conv2d, recorded: Any
    ) -> Tensor:
        outputs = torch.cat(recorded)
        ctx.layer = layer
        ctx.save_for_backward(maps, weight, outputs)
        return outputs

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        maps, weight, outputs = ctx.saved_tensors
        layer, wanted = ctx.layer, ctx.needs_input_grad[:3]
        gradient = torch.ops.aten.threshold_backward(gradient, outputs, 0)
        geometry = layer.stride, layer.padding, layer.dilation, False, (0, 0), 1
        gradients = torch.ops.aten.convolution_backward(
            gradient, maps, weight, [len(weight)], *geometry, wanted
        )
        return *gradients, None, None
