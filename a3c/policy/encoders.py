"""Encoders turn a batch of normalised observations into feature vectors, [B, width].

Their input is a tensor for each part of the observation, under the env's own key. Images are
[B, height, width, channels], and every other part is flat, with discrete values one-hot.
"""

import copy
import math
from typing import Any

import torch
from torch import Tensor, nn

from a3c import torch_internals
from a3c.config.settings import NetworkSettings
from a3c.envs.spaces.observations import ObservationCodec
from a3c.errors import BadInput, describe
from a3c.policy.convolutions import Cnn
from a3c.policy.layers import Activation, mlp, normed_relu, tanh
from a3c.policy.normalizer import Tensors, join_vectors

Activations = dict[str, list[Tensor]]  # for each image, the outputs of its convolutions


class Encoder(nn.Module):
    width: int  # of the features

    def cast(self, inputs: Tensors) -> Tensors:
        """Each input in the precision in which it is used, so that a stored one is small."""
        return inputs

    def convolve(self, inputs: Tensors) -> Activations:
        """Run the convolutions. A later `forward` with the same weights can reuse the result."""
        return {}


class StandardEncoder(Encoder):
    """A CNN for each image and an MLP for the rest, side by side."""

    def __init__(
        self, codec: ObservationCodec, settings: NetworkSettings, activation: Activation
    ) -> None:
        super().__init__()
        self.parts, self.width = nn.ModuleDict(), 0
        for name, (shape, _) in codec.parts.items():
            if name == "vector" or settings.model == "mlp":
                dense = mlp(math.prod(shape), settings.hidden_size, settings.layers, activation)
                self.parts[name] = dense if name == "vector" else nn.Sequential(nn.Flatten(), dense)
                self.width += settings.hidden_size if settings.layers else math.prod(shape)
            else:
                self.parts[name] = Cnn(settings.model, shape, settings.hidden_size)
                self.width += settings.hidden_size
        self._codec = codec
        modules = {leaf.key: self.parts[leaf.part] for leaf in codec.leaves if leaf.image}
        self._cnns = {key: module for key, module in modules.items() if isinstance(module, Cnn)}

    def cast(self, inputs: Tensors) -> Tensors:
        return inputs | {name: inputs[name].to(cnn.precision) for name, cnn in self._cnns.items()}

    def convolve(self, inputs: Tensors) -> Activations:
        return {name: cnn.convolve(inputs[name]) for name, cnn in self._cnns.items()}

    def forward(self, inputs: Tensors, known: Activations | None = None) -> Tensor:
        joined = join_vectors(self._codec, inputs)
        known = {self._codec.leaf(key).part: layers for key, layers in (known or {}).items()}
        features: list[Tensor] = [
            part(joined[name], known[name]) if name in known else part(joined[name])
            for name, part in self.parts.items()
        ]
        return features[0] if len(features) == 1 else torch.cat(features, 1)


class UserEncoder(Encoder):
    """The user's module, which gets images with their channels first.

    If it sets `named_parts`, it gets a dict under the env's own keys. Otherwise all parts but the
    images are concatenated, and it gets one tensor or a dict as `join_vectors` gives it.
    """

    def __init__(self, codec: ObservationCodec, build: Any) -> None:
        super().__init__()
        self._codec, self._named_parts = codec, getattr(build, "named_parts", False)
        example = {leaf.key: torch.zeros(2, *codec.arrays[leaf.key][0]) for leaf in codec.leaves}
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
        if any(map(torch_internals.is_batch_norm, self.module.modules())):
            raise BadInput("BatchNorm's statistics cannot be shared; use LayerNorm in the encoder")

    def _arrange(self, inputs: Tensors) -> Tensor | Tensors:
        parts = inputs if self._named_parts else join_vectors(self._codec, inputs)
        parts = {key: x.permute(0, 3, 1, 2) if x.ndim == 4 else x for key, x in parts.items()}
        return parts if self._named_parts or len(parts) > 1 else next(iter(parts.values()))

    def forward(self, inputs: Tensors, known: Activations | None = None) -> Tensor:
        features: Tensor = self.module(self._arrange(inputs))
        return features


def build_encoder(
    codec: ObservationCodec, settings: NetworkSettings, activation: Activation = tanh
) -> Encoder:
    """Build the encoder that --model or --encoder asks for. `activation` follows MLP layers."""
    if settings.encoder is not None:
        return UserEncoder(codec, settings.encoder)
    return StandardEncoder(codec, settings, normed_relu if settings.layer_norm else activation)
