"""Dense layers and their first weights."""

import math
from collections.abc import Callable
from typing import TypeVar

from torch import nn

Layer = TypeVar("Layer", nn.Linear, nn.Conv2d)
Activation = Callable[[int], list[nn.Module]]  # the modules that follow a dense layer this wide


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
    return nn.Sequential(*modules)
