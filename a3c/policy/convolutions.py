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
    "pooled": ((16, 4, 2, 1), (32, 5, 1, 2), (128, 3, 1, 1)),
    "paper": ((16, 8, 4, 0), (32, 4, 2, 0)),
    "nature": ((32, 8, 4, 0), (64, 4, 2, 0), (64, 3, 1, 0)),
}
_FITTED = "small", "pooled"  # their first layer depends on the image's size
_POOLING = 3, 2, 1  # kernel, stride and padding of the max pooling, as in IMPALA's network
_POSITION_STD = 0.5


class Cnn(nn.Module):
    """Takes height x width x channels, the layout in which CPU convolutions are fastest."""

    def __init__(self, model: str, shape: tuple[int, ...], outputs: int) -> None:
        super().__init__()
        height, width, channels = shape
        layers = list(CONVOLUTIONS[model])
        self._is_pooled = model == "pooled"
        if model in _FITTED and min(height, width) > 64:
            layers[0] = (16, 8, 4, 2)
        elif model in _FITTED and min(height, width) < MIN_IMAGE_SIDE:
            # Every cell of a grid matters, so the stride is 1 (Young and Tian 2019).
            layers = [(16, 3, 1, int(min(height, width) < 7))]
            self._is_pooled = False
        self._layers: list[nn.Conv2d] = []
        self.positions: nn.Parameter | None = None
        for filters, kernel, stride, padding in layers:
            if self._is_pooled and len(self._layers) == 1:
                # Pooling forgets where a thing is, and normalising each pixel hides the walls of a
                # maze. This embedding tells the second layer where it looks. It is flat, so that
                # whitening leaves it alone.
                size = height * width * channels
                self.positions = nn.Parameter(_POSITION_STD * torch.randn(size))
            convolution = nn.Conv2d(channels, filters, kernel, stride, padding)
            height, width = _sides_after(convolution, height, width)
            if min(height, width) < 1:
                raise BadInput(
                    f"{shape[0]}x{shape[1]} images are too small for --model {model}; "
                    "use --model small"
                )
            if self._is_pooled:
                height, width = (height + 1) // 2, (width + 1) // 2
            orthogonal(convolution)
            convolution.weight.data = convolution.weight.data.to(memory_format=torch.channels_last)
            self._layers.append(convolution)
            channels = filters
        self.convolutions = nn.ModuleList(self._layers)
        self.precision = torch.float32  # of the products; weights and features stay float32
        activation = relu if model in ("paper", "nature") else normed_relu
        self.dense = mlp(height * width * channels, outputs, 1, activation)

    def filters(self) -> list[Tensor]:
        """The weights of the convolutions, without their biases."""
        return [layer.weight for layer in self._layers]

    def _input_of(self, layer: nn.Conv2d, maps: Tensor) -> Tensor:
        """The maps from the layer before, with the position embedding if this layer gets it."""
        if self.positions is None or layer is not self._layers[1]:
            return maps
        embedding = self.positions.to(maps.dtype).view(1, *maps.shape[2:], -1)
        return maps + embedding.permute(0, 3, 1, 2)

    def convolve(self, images: Tensor) -> list[Tensor]:
        """The output of each layer, after its ReLU.

        In a pooled network, the list starts with the places of each layer's maxima.
        """
        maps, places, outputs = images.to(self.precision).permute(0, 3, 1, 2), [], []
        for layer in self._layers:
            weight, bias = _weights_like(layer, maps)
            maps = torch.conv2d(
                self._input_of(layer, maps), weight, bias, layer.stride, layer.padding
            )
            if self._is_pooled:
                maps, indices = nn.functional.max_pool2d(maps, *_POOLING, return_indices=True)
                places.append(indices)
            outputs.append(maps.relu_())
        return places + outputs

    def forward(self, images: Tensor, known: Sequence[Tensor] = ()) -> Tensor:
        """`known` is what `convolve` gave for these images, with these very weights."""
        if known and torch.is_grad_enabled():
            maps = images.to(self.precision).permute(0, 3, 1, 2)
            count = len(self._layers)
            places = known[:count] if self._is_pooled else [None] * count
            for layer, *results in zip(self._layers, known[-count:], places, strict=True):
                maps = self._input_of(layer, maps)
                maps = _KnownConvolution.apply(maps, *_weights_like(layer, maps), layer, *results)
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


def _sides_after(layer: nn.Conv2d, *sides: int) -> list[int]:
    """The height and width of a convolution's output, given those of its input."""
    kernel, stride, padding = layer.kernel_size[0], layer.stride[0], int(layer.padding[0])
    return [(side + 2 * padding - kernel) // stride + 1 for side in sides]


def _weights_like(layer: nn.Module, inputs: Tensor) -> tuple[Tensor, Tensor]:
    """A layer's weight and bias in the precision of its inputs."""
    weight, bias = layer.weight, layer.bias
    assert isinstance(weight, Tensor) and isinstance(bias, Tensor)
    return weight.to(inputs.dtype), bias.to(inputs.dtype)


class _KnownConvolution(torch.autograd.Function):
    """A convolution, any max pooling and a ReLU. Their result is given, and they get gradients."""

    @staticmethod
    def forward(
        ctx: Any,
        maps: Tensor,
        weight: Tensor,
        bias: Tensor,
        layer: nn.Conv2d,
        outputs: Tensor,
        places: Tensor | None,
    ) -> Tensor:
        ctx.layer = layer
        ctx.save_for_backward(maps, weight, outputs, places)
        return outputs.detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        maps, weight, outputs, places = ctx.saved_tensors
        gradient = torch_internals.relu_backward(gradient, outputs)
        if places is not None:
            sides = _sides_after(ctx.layer, *maps.shape[2:])
            gradient = torch_internals.max_pool_backward(gradient, places, sides, *_POOLING)
        gradients = torch_internals.convolution_backward(
            gradient, ctx.layer, maps, weight, ctx.needs_input_grad[:3]
        )
        return *gradients, None, None, None
