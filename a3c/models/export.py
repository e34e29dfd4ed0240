"""A policy as one ONNX graph: normalisation, network, recurrent state and action bounds."""

import warnings
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from a3c.envs.spaces import Leaf
from a3c.errors import import_extra
from a3c.models.player import Policy
from a3c.storage import replacing


class _Graph(nn.Module):
    """The greedy policy, with one input for each array of the observation and then the state."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.network = policy.network
        self._observations, self._actions = policy.task.observations, policy.task.actions

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        leaves = self._observations.leaves
        observation = {
            leaf.key: self._encode(leaf, x) for leaf, x in zip(leaves, inputs, strict=False)
        }
        recurrent = self.network.state_size > 0
        state = inputs[-1] if recurrent else self.network.initial_state(1)
        actions, state = self.network.act(observation, state, greedy=True)
        return (*self._decode(actions), *[state] * recurrent)

    def example(self, leaf: Leaf) -> Tensor:
        if leaf.description["kind"] == "discrete":
            return torch.tensor([leaf.description["start"]] * 2).reshape(2, *leaf.shape)
        dtype = torch.uint8 if leaf.description["dtype"] == "uint8" else torch.float32
        return torch.zeros(2, *self._input_shape(leaf), dtype=dtype)

    def _input_shape(self, leaf: Leaf) -> tuple[int, ...]:
        """The env's own, except that a large image comes already shrunk."""
        if leaf.role != "image":
            return leaf.shape
        height, width, channels = self._observations.arrays[leaf.key][0]
        if leaf.channels_first:
            return channels, height, width
        return (height, width, channels)[: len(leaf.shape)]

    def _encode(self, leaf: Leaf, x: Tensor) -> Tensor:
        if leaf.role == "image":
            x = x.float().permute(0, 2, 3, 1) if leaf.channels_first else x.float()
            return x.reshape(-1, *self._observations.arrays[leaf.key][0])
        if leaf.description["kind"] != "discrete":
            return x.float().reshape(-1, leaf.columns.stop - leaf.columns.start)
        sizes = leaf.description["sizes"]
        choices = x.reshape(-1, len(sizes)) - torch.tensor(leaf.description["start"])
        return torch.cat(
            [functional.one_hot(choices[:, i], n) for i, n in enumerate(sizes)], 1
        ).float()

    def _decode(self, actions: Tensor) -> list[Tensor]:
        """An output for each array of the action."""
        codec = self._actions
        centre, radius, low, high = (
            torch.tensor(x).float() for x in (codec.centre, codec.radius, codec.low, codec.high)
        )
        outputs = []
        for part in codec.parts:
            if part.continuous:
                x = (centre + radius * actions[:, codec.choices :]).maximum(low).minimum(high)
                x = x if part.dtype.kind == "f" else x.round().long()
            else:
                x = actions[:, : codec.choices].long() + torch.tensor(codec.start)
            outputs.append(x[:, part.columns].reshape(-1, *part.shape))
        return outputs


def export_onnx(policy: Policy, path: Path) -> dict[str, Tensor]:
    """Returns an example of each input."""
    import_extra("onnx", "Exporting", "onnx")
    graph = _Graph(policy).eval()
    inputs = {
        ".".join(["observation", *map(str, leaf.path)]): graph.example(leaf)
        for leaf in policy.task.observations.leaves
    }
    outputs = [".".join(["action", *map(str, part.path)]) for part in policy.task.actions.parts]
    if policy.network.state_size:
        inputs["state"] = policy.network.initial_state(2)
        outputs.append("next_state")
    with replacing(path) as partial, warnings.catch_warnings(), torch.no_grad():
        # The tracing exporter is deprecated, but ten times quicker and needs no further package.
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
