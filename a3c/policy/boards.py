"""Convolutions over a game board, each a gather and a linear layer so that it compiles."""

import math

import torch
from torch import Tensor, nn

from a3c.envs.spaces.boards import actions_of_cells, count_moves, places
from a3c.envs.spaces.observations import Leaf, ObservationCodec
from a3c.envs.task import Task
from a3c.policy.layers import orthogonal

KERNEL = 4  # cells a side
REACH = 3  # cells in each direction, that the head looks at
_DENSE_SHARE = 0.25  # or the dense head's noise would use up the KL limit of each update


def boards(codec: ObservationCodec) -> list[Leaf]:
    """The boards among an observation's vector parts that are larger than one patch."""
    found = (leaf for leaf in codec.leaves if "board" in leaf.description)
    return [leaf for leaf in found if max(places(leaf).shape[:2]) > KERNEL]


class BoardFeatures(nn.Module):
    """Appends to a vector the features of every patch of its boards. All patches share weights."""

    def __init__(self, codec: ObservationCodec, filters: int) -> None:
        super().__init__()
        inputs, self.filters = codec.parts["vector"][0][0], nn.ModuleList()
        # Whitening splits a long axis into blocks of features, so the vector fills whole blocks.
        self._padding = -inputs % filters
        self.width = inputs + self._padding
        self._sizes: list[tuple[int, int]] = []  # each board's patches, and the numbers in one
        for i, leaf in enumerate(boards(codec)):
            patches = torch.tensor(places(leaf))
            for axis in (0, 1):
                patches = patches.unfold(axis, min(KERNEL, patches.shape[axis]), 1)
            count, size = math.prod(patches.shape[:2]), math.prod(patches.shape[2:])
            self.register_buffer(f"_patches{i}", patches.flatten(), persistent=False)
            self.filters.append(orthogonal(nn.Linear(size, filters)))
            self._sizes.append((count, size))
            self.width += count * filters

    def forward(self, vector: Tensor) -> Tensor:
        features = [nn.functional.pad(vector, (0, self._padding))]
        for i, (layer, (count, size)) in enumerate(zip(self.filters, self._sizes, strict=True)):
            patches = vector.index_select(1, self.get_buffer(f"_patches{i}")).reshape(-1, size)
            maps = layer(patches).relu()
            features.append(maps.reshape(-1, count * maps.shape[1]))
        return torch.cat(features, 1)


def cells_of_actions(task: Task) -> tuple[Leaf, Tensor] | None:
    """Find a board whose cells, columns or rows the actions may name.

    Returns:
        The board, and a table [cells, guesses, actions] with 1 where an action stands for a cell
        under a guess of `actions_of_cells`. None if there is no such board.
    """
    moves = count_moves(task.actions)
    for leaf in boards(task.observations):
        height, width, _ = places(leaf).shape
        if moves and (actions := actions_of_cells(height, width, moves)) is not None:
            return leaf, nn.functional.one_hot(torch.tensor(actions).long(), moves).float()
    return None


class BoardHead(nn.Module):
    """Scores every cell by its surroundings, with the same weights, as a term of the logits.

    What it learns about a move in one place then holds in all the others. Each guess about the
    actions has a score of its own. That of a wrong guess stays small, and if all are wrong, the
    dense head does the work.
    """

    def __init__(self, leaf: Leaf, actions: Tensor, filters: int) -> None:
        super().__init__()
        self._key, side = leaf.key, 2 * REACH + 1
        # Place 0 holds a zero, which stands for whatever is off the board.
        own = torch.tensor(places(leaf)) - leaf.columns.start + 1
        padded = nn.functional.pad(own, (0, 0, *[REACH] * 4))
        patches = padded.unfold(0, side, 1).unfold(1, side, 1).flatten(2)
        self.register_buffer("_patches", patches.flatten(), persistent=False)
        self.register_buffer("_actions", actions.flatten(0, 1), persistent=False)
        self.filters = orthogonal(nn.Linear(patches.shape[2], filters))
        self.cell_biases = nn.Parameter(torch.zeros(len(actions) * filters))
        self.hidden = orthogonal(nn.Linear(filters, filters))
        self.score = orthogonal(nn.Linear(filters, actions.shape[1]), 0.01)

    def forward(self, inputs: dict[str, Tensor], logits: Tensor) -> Tensor:
        """Add its term to the dense head's logits, [batch, actions]."""
        board, actions = nn.functional.pad(inputs[self._key], (1, 0)), self.get_buffer("_actions")
        patches = board.index_select(1, self.get_buffer("_patches"))
        maps = self.filters(patches.reshape(-1, self.filters.in_features))
        maps = (maps.reshape(-1, len(self.cell_biases)) + self.cell_biases).relu()
        scores: Tensor = self.score(self.hidden(maps.reshape(-1, self.hidden.in_features)).relu())
        return _DENSE_SHARE * logits + scores.reshape(-1, len(actions)) @ actions
