"""Encoders turn a batch of normalised observations into feature vectors, [B, width].

Their input is a tensor for each part of the observation, under the env's own key. Images are
[B, height, width, channels], and every other part is flat, with discrete values one-hot.
Sets are the tables of `a3c.envs.spaces.sets`.
"""

import copy
import math
from typing import Any

import torch
from torch import Tensor, nn

from a3c import torch_internals
from a3c.config.learning import NetworkSettings
from a3c.envs.spaces.masks import KEY
from a3c.envs.spaces.observations import ObservationCodec
from a3c.envs.spaces.sets import EntitySet
from a3c.errors import BadInput, describe
from a3c.policy.boards import BoardFeatures, boards
from a3c.policy.convolutions import Cnn
from a3c.policy.layers import Activation, mlp, normed_relu, tanh
from a3c.policy.normalizer import Tensors, join_vectors
from a3c.policy.sets import SetLayers

Activations = dict[str, list[Tensor]]  # for each image, the outputs of its convolutions
Encoded = tuple[Tensor, Tensor | None]  # [B, width] and [B, entities, entity_width]
_SET_LAYERS, _GRAPH_LAYERS = 2, 4
_EXAMPLE_ROWS = 3


class Encoder(nn.Module):
    width: int  # of the features
    entity_width = 0  # of each entity's, if actions pick one

    def encode(self, inputs: Tensors, known: Activations | None = None) -> Encoded:
        """Return the features, and those of the entities from which actions pick, if they do."""
        return self(inputs, known), None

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
            if name == "vector" and settings.board_filters and boards(codec):
                features = BoardFeatures(codec, settings.board_filters)
                dense = mlp(features.width, settings.hidden_size, settings.layers, activation)
                self.parts[name] = nn.Sequential(features, dense)
                self.width += settings.hidden_size if settings.layers else features.width
            elif name == "vector" or settings.model == "mlp":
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
        features = self._side_by_side(inputs, known)
        return features[0] if len(features) == 1 else torch.cat(features, 1)

    def _side_by_side(self, inputs: Tensors, known: Activations | None) -> list[Tensor]:
        joined = join_vectors(self._codec, inputs)
        known = {self._codec.leaf(key).part: layers for key, layers in (known or {}).items()}
        return [
            part(joined[name], known[name]) if name in known else part(joined[name])
            for name, part in self.parts.items()
        ]


class SetEncoder(StandardEncoder):
    """Layers over the entities of each set, which also see the other parts, and then an MLP."""

    def __init__(
        self, codec: ObservationCodec, settings: NetworkSettings, activation: Activation
    ) -> None:
        super().__init__(codec, settings, activation)
        layers = settings.entity_layers
        if layers is None:
            layers = _GRAPH_LAYERS if any(x.edges for x in codec.sets) else _SET_LAYERS
        self.sets = SetLayers(codec.sets, self.width, settings.entity_size, layers)
        self.output = mlp(self.sets.width, settings.hidden_size, settings.layers, activation)
        self.width = settings.hidden_size if settings.layers else self.sets.width
        self.entity_width = settings.entity_size

    def encode(self, inputs: Tensors, known: Activations | None = None) -> Encoded:
        summary, entities = self.sets(inputs, self._side_by_side(inputs, known))
        picked = self._codec.picked
        return self.output(summary), entities[self._codec.sets.index(picked)] if picked else None

    def forward(self, inputs: Tensors, known: Activations | None = None) -> Tensor:
        return self.encode(inputs, known)[0]


class UserEncoder(Encoder):
    """The user's module, which gets images with their channels first.

    If it sets `named_parts`, or there are sets, it gets a dict under the env's own keys. Otherwise
    all parts but the images are concatenated, and it gets one tensor or a dict as `join_vectors`
    gives it. It may return a pair, with the features of the entities from which actions pick.
    """

    def __init__(self, codec: ObservationCodec, build: Any) -> None:
        super().__init__()
        self._codec, self._named_parts = codec, getattr(build, "named_parts", False) or codec.sets
        example = {leaf.key: torch.zeros(2, *codec.arrays[leaf.key][0]) for leaf in codec.leaves}
        for table in codec.tables:
            example[table.key] = torch.ones(2, _EXAMPLE_ROWS, table.width)
        given = self._arrange(example)
        shape: Any = (
            tuple(given.shape[1:])
            if isinstance(given, Tensor)
            else {name: tuple(x.shape[1:]) for name, x in given.items()}
        )
        for part in codec.sets:  # the number of entities varies
            shape |= {name: (None, *shape[name][1:]) for name in _named_tensors(part, example)}
        try:
            self.module = copy.deepcopy(build) if isinstance(build, nn.Module) else build(shape)
            self.module.eval()
            features, entities = self.encode(example)
            _, self.width = features.shape
            if entities is not None:
                self.entity_width = entities.view(2, _EXAMPLE_ROWS, entities.shape[2]).shape[2]
        except Exception as error:
            raise BadInput(
                f"the encoder failed ({describe(error)}); it is built as Encoder({shape}) and "
                "must map a batch of that shape to [batch, features]"
                + ", or to that and [batch, entities, features]"
                * bool(codec.picked)
            ) from error
        if any(map(torch_internals.is_batch_norm, self.module.modules())):
            raise BadInput("BatchNorm's statistics cannot be shared; use LayerNorm in the encoder")

    def _arrange(self, inputs: Tensors) -> Tensor | Tensors:
        parts = inputs if self._named_parts else join_vectors(self._codec, inputs)
        parts = {key: x.permute(0, 3, 1, 2) if x.ndim == 4 else x for key, x in parts.items()}
        for part in self._codec.sets:
            parts |= _named_tensors(part, inputs)
        return parts if self._named_parts or len(parts) > 1 else next(iter(parts.values()))

    def encode(self, inputs: Tensors, known: Activations | None = None) -> Encoded:
        output, picked = self.module(self._arrange(inputs)), self._codec.picked
        if picked and isinstance(output, Tensor):  # the head then reads the entities themselves
            return output, inputs[picked.key][..., 1:]
        features, entities = output if picked else (output, None)
        return features, entities

    def forward(self, inputs: Tensors, known: Activations | None = None) -> Tensor:
        return self.encode(inputs, known)[0]


def _named_tensors(part: EntitySet, inputs: Tensors) -> Tensors:
    """A set as a user's encoder gets it; see docs/sets.md."""
    rows, key = inputs[part.key], part.key
    named = {key: rows[..., 1:], f"{key}_mask": rows[..., 0] != 0}
    if part.is_picked:
        named[key], named[KEY] = rows[..., 1:-1], rows[..., -1] != 0
    if part.edges:
        edges = inputs[part.edges.key]
        named[f"{key}.edges"], named[f"{key}.edges_mask"] = edges[..., 1:-2], edges[..., 0] != 0
        named[f"{key}.edge_links"] = edges[..., -2:].long()
    return named


def build_encoder(
    codec: ObservationCodec, settings: NetworkSettings, activation: Activation = tanh
) -> Encoder:
    """Build the encoder that --model or --encoder asks for. `activation` follows MLP layers."""
    if settings.encoder is not None:
        return UserEncoder(codec, settings.encoder)
    kind = SetEncoder if codec.sets else StandardEncoder
    return kind(codec, settings, normed_relu if settings.layer_norm else activation)
