"""Keeping the steps of a batch's games, in the form of a file of demonstrations."""

from collections import defaultdict

import numpy as np

from a3c.envs.batch import Step
from a3c.envs.spaces.actions import ActionCodec
from a3c.envs.spaces.observations import MASK, Leaf, ObservationCodec
from a3c.experience.demonstration_files import (
    MASKS,
    TERMINATIONS,
    Arrays,
    array_name,
    named_arrays,
    stacked,
)
from a3c.policy.normalizer import Tensors


class Recorder:
    def __init__(self, observations: ObservationCodec, actions: ActionCodec) -> None:
        self._leaves, self._actions = observations.leaves, actions
        self._steps: dict[int, list[Arrays]] = defaultdict(list)  # by env

    def add(self, envs: np.ndarray, seen: Tensors, actions: np.ndarray, step: Step) -> None:
        """`seen` and `actions` have a row for each of `envs`."""
        inputs = {key: x.cpu().numpy() for key, x in seen.items()}
        arrays = {"rewards": step.rewards[envs], TERMINATIONS: step.terminated[envs]}
        arrays |= named_arrays("actions", self._actions.decode_batch(actions))
        if MASK in inputs:
            arrays[MASKS] = inputs[MASK]
        if any(leaf.image or leaf.stack > 1 for leaf in self._leaves):  # there is no way back
            arrays |= {array_name("inputs", x.path): inputs[x.key] for x in self._leaves}
        else:
            arrays |= {array_name("obs", x.path): _decoded(x, inputs[x.key]) for x in self._leaves}
        for row, env in enumerate(envs.tolist()):
            self._steps[env].append({name: x[row] for name, x in arrays.items()})

    def take(self, env: int) -> Arrays:
        return stacked(self._steps.pop(env))


def _decoded(leaf: Leaf, rows: np.ndarray) -> np.ndarray:
    """As the env gave them."""
    space = leaf.description
    if space["kind"] == "discrete":
        flags = np.split(rows, np.cumsum(space["sizes"])[:-1], 1)
        rows = np.stack([x.argmax(1) for x in flags], 1) + space["start"]
    return rows.reshape(len(rows), *leaf.shape)
