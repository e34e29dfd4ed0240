"""A policy as one ONNX graph: normalisation, network, recurrent state and action bounds."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from a3c.envs.spaces.images import FIRST
from a3c.envs.spaces.masks import KEY
from a3c.envs.spaces.observations import MASK, Leaf
from a3c.errors import BadInput, import_extra
from a3c.models.player import Policy, missing_output
from a3c.policy.normalizer import WideStatistics
from a3c.storage import replacing


class _Graph(nn.Module):
    """The greedy policy as a module to trace.

    Its inputs are the arrays of the observation, then the recurrent state and the mask, if any.
    """

    def __init__(self, policy: Policy, takes_mask: bool, extras: Sequence[str]) -> None:
        super().__init__()
        self.network, self._takes_mask, self._extras = policy.network, takes_mask, extras
        self._observations, self._actions = policy.task.observations, policy.task.actions
        self._observes_mask = policy.task.mask == "observation"

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        leaves, observation = self._observations.leaves, {}
        for leaf, x in zip(leaves, inputs, strict=False):
            observation[leaf.key] = self._encode(leaf, x)
        if self._takes_mask:
            observation[MASK] = inputs[-1]
        elif self._observes_mask:
            parts = [x for leaf, x in zip(leaves, inputs, strict=False) if leaf.path[0] == KEY]
            observation[MASK] = torch.cat([x.flatten(1) != 0 for x in parts], 1)
        recurrent = self.network.state_size > 0
        state = inputs[len(leaves)] if recurrent else self.network.initial_state(1)
        found = self.network.assess(observation, state) if self._extras else {}
        for name in set(self._extras) - found.keys():
            raise missing_output(name)
        actions, state = self.network.act(observation, state, greedy=True)
        return (*self._decode(actions), *[state] * recurrent, *(found[x] for x in self._extras))

    def example(self, leaf: Leaf) -> Tensor:
        """Return a batch of two inputs for a leaf, in the env's own shape.

        Images are already resized and grey, and a frame stack has an axis after the batch's.
        """
        leading = (2, leaf.stack) if leaf.stack > 1 else (2,)
        if leaf.description["kind"] == "discrete":
            start = torch.tensor(leaf.description["start"]).reshape(leaf.shape)
            return start.expand(*leading, *leaf.shape).clone()
        dtype = torch.uint8 if leaf.description["dtype"] == "uint8" else torch.float32
        statistics = self.network.normalizer.parts[leaf.part]
        if leaf.description["dtype"] == "float64" and isinstance(statistics, WideStatistics):
            needed = statistics.needs_float64[slice(None) if leaf.image else leaf.columns]
            dtype = torch.float64 if needed.any() else dtype
        shape = leaf.image.shrunk_shape if leaf.image else leaf.shape
        return torch.zeros(*leading, *shape, dtype=dtype)

    def _encode(self, leaf: Leaf, x: Tensor) -> Tensor:
        """Do in torch what `ObservationCodec.encode` does in NumPy."""
        shape, dtype = self._observations.parts[leaf.part]
        if leaf.description["kind"] == "discrete":
            sizes = leaf.description["sizes"]
            choices = x.reshape(-1, len(sizes)) - torch.tensor(leaf.description["start"])
            x = torch.cat([functional.one_hot(choices[:, i], n) for i, n in enumerate(sizes)], 1)
        x = x.double() if dtype == "float64" else x.float()
        if not leaf.image:
            return x.reshape(-1, leaf.columns.stop - leaf.columns.start)
        frames, pixels = leaf.stack * leaf.image.frames, shape[0] * shape[1]
        if leaf.image.layout == FIRST:
            x = x.reshape(-1, shape[2], pixels).transpose(1, 2)
        elif frames > 1:
            x = x.reshape(-1, frames, pixels, shape[2] // frames).transpose(1, 2)
        return x.reshape(-1, *shape)

    def _decode(self, actions: Tensor) -> list[Tensor]:
        """Do in torch what `ActionCodec.decode` does. Returns each array of the action."""
        codec = self._actions
        centre, radius, low, high = (
            torch.tensor(x).float() for x in (codec.centre, codec.radius, codec.low, codec.high)
        )
        outputs = []
        for part in codec.parts:
            if part.continuous:
                x = (centre + radius * actions[:, codec.discrete_width :]).clamp(low, high)
                x = x if part.dtype.kind == "f" else x.round().long()
            else:
                x = actions[:, : codec.discrete_width].long() + torch.tensor(codec.start)
            outputs.append(x[:, part.columns].reshape(-1, *part.shape))
        return outputs


def export_onnx(
    policy: Policy, path: Path, mask: bool = False, extras: Sequence[str] = ()
) -> dict[str, Tensor]:
    """Write the graph to `path`, and return an example of each input by name.

    Args:
        mask: add the input `action_mask`.
        extras: further outputs, from "probabilities" and "value".
    """
    import_extra("onnx", "Exporting", "onnx")
    graph = _Graph(policy, mask, extras).eval()
    inputs = {
        f"observation.{leaf.key}" if leaf.path else "observation": graph.example(leaf)
        for leaf in policy.task.observations.leaves
    }
    outputs = [".".join(["action", *map(str, part.path)]) for part in policy.task.actions.parts]
    if policy.network.state_size:
        inputs["state"] = policy.network.initial_state(2)
        outputs.append("next_state")
    if mask:
        if not policy.task.actions.discrete_width:
            raise BadInput("this model has no discrete action to forbid; drop --mask")
        inputs[KEY] = torch.ones(2, sum(policy.task.actions.sizes), dtype=torch.bool)
    outputs += extras
    with replacing(path) as partial, warnings.catch_warnings(), torch.no_grad():
        # The tracing exporter is deprecated, but ten times faster and needs no further package.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            graph,
            tuple(inputs.values()),
            str(partial),
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes={name: {0: "batch"} for name in (*inputs, *outputs)},
            dynamo=False,
        )
    return inputs
