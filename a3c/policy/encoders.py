"""Encoders turn a batch of normalised observations into feature vectors."""

import copy
import math
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from a3c.config.settings import Settings
from a3c.envs.spaces import ObservationCodec
from a3c.errors import BadInput, describe
from a3c.policy.normalizer import Tensors
from a3c.policy.precision import weights_like
from a3c.policy.tape import Tape

Layer = TypeVar("Layer", nn.Linear, nn.Conv2d)
Activation = Callable[[int], list[nn.Module]]  # the modules that follow a dense layer this wide

# Channels, kernel, stride and padding of each convolution.
CONVOLUTIONS = {
    "tiny": ((32, 6, 4, 1), (32, 3, 2, 1)),
    "small": ((16, 4, 2, 1), (32, 3, 2, 1), (32, 3, 2, 1)),
    "paper": ((16, 8, 4, 0), (32, 4, 2, 0)),
    "nature": ((32, 8, 4, 0), (64, 4, 2, 0), (64, 3, 1, 0)),
}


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


class Cnn(nn.Module):
    """Takes height x width x channels, the layout in which CPU convolutions are fastest."""

    def __init__(self, model: str, shape: tuple[int, ...], outputs: int) -> None:
        super().__init__()
        height, width, channels = shape
        layers = list(CONVOLUTIONS[model])
        if model == "small" and min(height, width) > 64:
            layers[0] = (16, 8, 4, 2)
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
        self.tape = Tape()
        self.precision = torch.float32  # of the products; weights and features stay float32
        activation = normed_relu if model in ("tiny", "small") else relu
        self.dense = mlp(height * width * channels, outputs, 1, activation)

    def forward(self, images: Tensor) -> Tensor:
        maps = self.tape.run(self._layers, images.to(self.precision).permute(0, 3, 1, 2))
        linear, *activation = self.dense
        flat = maps.permute(0, 2, 3, 1).flatten(1)
        features = nn.functional.linear(flat, *weights_like(linear, flat)).float()
        for module in activation:
            features = module(features)
        return features


class Encoder(nn.Module):
    """A CNN for each image and an MLP for the rest, side by side."""

    def __init__(self, codec: ObservationCodec, settings: Settings, activation: Activation) -> None:
        super().__init__()
        self.parts = nn.ModuleDict()
        for name, (shape, _) in codec.parts.items():
            if name == "vector" or settings.model == "mlp":
                dense = mlp(math.prod(shape), settings.hidden_size, settings.layers, activation)
                self.parts[name] = dense if name == "vector" else nn.Sequential(nn.Flatten(), dense)
            else:
                self.parts[name] = Cnn(settings.model, shape, settings.hidden_size)
        self.width = settings.hidden_size * len(self.parts)

    def forward(self, observation: Tensors) -> Tensor:
        features: list[Tensor] = [part(observation[name]) for name, part in self.parts.items()]
        return features[0] if len(features) == 1 else torch.cat(features, 1)


class UserEncoder(nn.Module):
    """The user's module. It gets one tensor, or a dict of several; images have channels first."""

    def __init__(self, codec: ObservationCodec, build: Any) -> None:
        super().__init__()
        example = {name: torch.zeros(2, *shape) for name, (shape, _) in codec.parts.items()}
        given = self._arrange(example)
        shape: Any = (
            tuple(given.shape[1:])
            if isinstance(given, Tensor)
            else {name: tuple(x.shape[1:]) for name, x in given.items()}
        )
        try:
            self.module = copy.deepcopy(build) if isinstance(build, nn.Module) else build(shape)
            output = self.module.eval()(given)
            _, self.width = output.shape
        except Exception as error:
            raise BadInput(
                f"the encoder failed ({describe(error)}); it is built as Encoder({shape}) and "
                "must map a batch of that shape to [batch, features]"
            ) from error
        if any(isinstance(m, nn.modules.batchnorm._BatchNorm) for m in self.module.modules()):
            raise BadInput("BatchNorm's statistics cannot be shared; use LayerNorm in the encoder")

    @staticmethod
    def _arrange(observation: Tensors) -> Tensor | Tensors:
        parts = {k: x if k == "vector" else x.permute(0, 3, 1, 2) for k, x in observation.items()}
        return parts if len(parts) > 1 else next(iter(parts.values()))

    def forward(self, observation: Tensors) -> Tensor:
        features: Tensor = self.module(self._arrange(observation))
        return features


def build_encoder(
    codec: ObservationCodec, settings: Settings, activation: Activation
) -> Encoder | UserEncoder:
    if settings.encoder is not None:
        return UserEncoder(codec, settings.encoder)
    return Encoder(codec, settings, activation)
