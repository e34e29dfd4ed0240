"""Dense layers and their first weights."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar, cast

import torch
from torch import Tensor, nn

Layer = TypeVar("Layer", nn.Linear, nn.Conv2d)
Activation = Callable[[int], list[nn.Module]]  # the modules that follow a dense layer this wide
MIN_ORDINAL_ACTIONS = 8  # so few are soon learned one by one
_MAX_CURVES = 8
_CONSTANT_INPUT = 5  # std, beside a single standardised input


def orthogonal(layer: Layer, gain: float = math.sqrt(2)) -> Layer:
    nn.init.orthogonal_(layer.weight, gain)
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer


def tanh(width: int) -> list[nn.Module]:
    return [nn.Tanh()]


def relu(width: int) -> list[nn.Module]:
    return [nn.ReLU(inplace=True)]


def normed_relu(width: int) -> list[nn.Module]:
    return [nn.LayerNorm(width), nn.ReLU(inplace=True)]


def mlp(inputs: int, width: int, layers: int, activation: Activation) -> nn.Sequential:
    modules: list[nn.Module] = []
    for layer in range(layers):
        modules += [orthogonal(nn.Linear(width if layer else inputs, width)), *activation(width)]
    if layers and activation is normed_relu:
        _add_constant_input(cast(nn.Linear, modules[0]))
    return nn.Sequential(*modules)


def _add_constant_input(layer: nn.Linear) -> None:
    """Give the layer the biases that one more input, with a constant value, would give it.

    With biases of 0, LayerNorm would show the direction of the inputs and hide their length. A
    single input would then count only by its sign. The more inputs there are, the less is hidden,
    so the smaller the constant is.
    """
    weight_size = float(layer.weight.data.square().mean().sqrt())
    nn.init.normal_(layer.bias, 0, weight_size * _CONSTANT_INPUT / max(layer.in_features, 1))


class OrdinalLinear(nn.Linear):
    """A score for each action, plus smooth curves over the numbers of each choice's actions.

    If the actions are amounts, such as prices, a curve lets what is learned about one carry over
    to its neighbours. If they have no order, the curves stay flat and the free scores do the work.
    The curves are the slowest cosines, and the slower one is, the faster it is learned.
    """

    _curves: Tensor

    def __init__(self, inputs: int, sizes: Sequence[int]) -> None:
        super().__init__(inputs, sum(sizes))
        curves = torch.block_diag(*map(_cosines, sizes))
        self.register_buffer("_curves", curves, persistent=False)
        self.heights = orthogonal(nn.Linear(inputs, len(curves)), 0.01)

    def forward(self, input: Tensor) -> Tensor:
        scores: Tensor = super().forward(input) + self.heights(input) @ self._curves
        return scores


def _cosines(size: int) -> Tensor:
    """[curves, size]"""
    count = min(size // 2, _MAX_CURVES) if size >= MIN_ORDINAL_ACTIONS else 0
    frequencies = torch.arange(1.0, count + 1)[:, None]
    return 2 / frequencies * torch.cos(math.pi * frequencies * (torch.arange(size) + 0.5) / size)


def action_head(inputs: int, sizes: Sequence[int], is_ordinal: bool) -> nn.Linear:
    """The layer that scores each action of choices of these sizes. Any other output has size 1."""
    if is_ordinal and max(sizes) >= MIN_ORDINAL_ACTIONS:
        return orthogonal(OrdinalLinear(inputs, sizes), 0.01)
    return orthogonal(nn.Linear(inputs, sum(sizes)), 0.01)
