"""The CNN. Its convolutions can run in bfloat16, and an update can reuse those from acting."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from a3c import torch_internals
from a3c.envs.spaces.images import MIN_IMAGE_SIDE
from a3c.errors import BadInput
from a3c.policy.layers import mlp, normed_relu, orthogonal, relu

# Channels, kernel, stride and padding of each convolution.
CONVOLUTIONS = {
    "tiny": ((32, 6, 4, 1), (32, 3, 2, 1)),
    "small": ((16, 4, 2, 1), (32, 3, 2, 1), (32, 3, 2, 1)),
    "paper": ((16, 8, 4, 0), (32, 4, 2, 0)),
    "nature": ((32, 8, 4, 0), (64, 4, 2, 0), (64, 3, 1, 0)),
}


class Cnn(nn.Module):
    """Takes height x width x channels, the layout in which CPU convolutions are fastest."""

    def __init__(self, model: str, shape: tuple[int, ...], outputs: int) -> None:
        super().__init__()
        height, width, channels = shape
        layers = list(CONVOLUTIONS[model])
        if model == "small" and min(height, width) > 64:
            layers[0] = (16, 8, 4, 2)
        elif model == "small" and min(height, width) < MIN_IMAGE_SIDE:
            # Every cell of a grid matters, so the stride is 1 (Young and Tian 2019).
            layers = [(16, 3, 1, int(min(height, width) < 7))]
        self._layers: list[nn.Conv2d] = []
        for filters, kernel, stride, padding in layers:
            height, width = ((n + 2 * padding - kernel) // stride + 1 for n in (height, width))
            if min(height, width) < 1:
                raise BadInput(
                    f"{shape[0]}x{shape[1]} images are too small for --model {model}; "
                    "use --model small"
                )
            convolution = orthogonal(nn.Conv2d(channels, filters, kernel, stride, padding))
            convolution.weight.data = convolution.weight.data.to(memory_format=torch.channels_last)
            self._layers.append(convolution)
            channels = filters
        self.convolutions = nn.ModuleList(self._layers)
        self.precision = torch.float32  # of the products; weights and features stay float32
        activation = normed_relu if model in ("tiny", "small") else relu
        self.dense = mlp(height * width * channels, outputs, 1, activation)

    def convolve(self, images: Tensor) -> list[Tensor]:
        """The output of each convolution, after its ReLU."""
        maps, outputs = images.to(self.precision).permute(0, 3, 1, 2), []
        for layer in self._layers:
            weight, bias = _weights_like(layer, maps)
            maps = torch.conv2d(maps, weight, bias, layer.stride, layer.padding).relu_()
            outputs.append(maps)
        return outputs

    def forward(self, images: Tensor, known: Sequence[Tensor] = ()) -> Tensor:
        """`known` is what `convolve` gave for these images, with these very weights."""
        if known and torch.is_grad_enabled():
            maps = images.to(self.precision).permute(0, 3, 1, 2)
            for layer, outputs in zip(self._layers, known, strict=True):
                maps = _KnownConvolution.apply(maps, *_weights_like(layer, maps), layer, outputs)
        else:
            maps = (known or self.convolve(images))[-1]
        linear, *activation = self.dense
        flat = maps.permute(0, 2, 3, 1).flatten(1)
        features = nn.functional.linear(flat, *_weights_like(linear, flat)).float()
        for module in activation:
            features = module(features)
        return features


def use_bfloat16(network: nn.Module, device: torch.device) -> None:
    """Switch every CNN to bfloat16, if the CPU has instructions for it. Emulation is slower."""
    if device.type == "cpu" and torch_internals.cpu_has_bfloat16():
        for module in network.modules():
            if isinstance(module, Cnn):
                module.precision = torch.bfloat16


def _weights_like(layer: nn.Module, inputs: Tensor) -> tuple[Tensor, Tensor]:
    """A layer's weight and bias in the precision of its inputs."""
    weight, bias = layer.weight, layer.bias
    assert isinstance(weight, Tensor) and isinstance(bias, Tensor)
    return weight.to(inputs.dtype), bias.to(inputs.dtype)


class _KnownConvolution(torch.autograd.Function):
    """A convolution and ReLU whose result is given, with their usual gradients."""

    @staticmethod
    def forward(
        ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor, layer: nn.Conv2d, outputs: Tensor
    ) -> Tensor:
        ctx.layer = layer
        ctx.save_for_backward(maps, weight, outputs)
        return outputs.detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        maps, weight, outputs = ctx.saved_tensors
        gradients = torch_internals.convolution_relu_backward(
            gradient, ctx.layer, maps, weight, outputs, ctx.needs_input_grad[:3]
        )
        return *gradients, None, None
