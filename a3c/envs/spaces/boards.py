"""Which arrays of a game's observation are boards, and which cells its actions may name."""

import copy
import math

import numpy as np

from a3c.envs.spaces.actions import ActionCodec
from a3c.envs.spaces.images import FIRST, LAST, MIN_IMAGE_SIDE, guess_layout
from a3c.envs.spaces.observations import Description, Leaf, ObservationCodec

_MIN_SIDE = 3


def with_boards(space: Description, moves: int | None, asked: str) -> Description:
    """Mark each board with its layout. A board is read as a vector, for `policy.boards`.

    Every grid is a board. So is any other small array whose size fits the number of moves.

    Args:
        space: An agent's observation space.
        moves: What `count_moves` gives in a turn-based game, and otherwise None.
        asked: The value of --image-layout.
    """
    space = copy.deepcopy(space)
    for leaf in ObservationCodec(space).leaves:
        described = leaf.description
        if described.keys() & {"size", "grey"} or (leaf.image and not leaf.image.is_grid):
            continue
        if layout := _fitting_layout(leaf, moves, asked) or described.get("layout"):
            described.pop("layout", None)
            described["board"] = layout
    return space


def count_moves(actions: ActionCodec) -> int | None:
    """The number of actions, if there is a single choice among a fixed number."""
    return actions.sizes[0] if actions.kind == "discrete" and not actions.picks_entity else None


def places(leaf: Leaf) -> np.ndarray:
    """Where each number of a board lies in the vector, as [height, width, channels]."""
    columns, layout = np.arange(leaf.columns.start, leaf.columns.stop), leaf.description["board"]
    frames, sides = leaf.stack * math.prod(leaf.shape[:-3]), _sides(leaf.shape, layout)
    if layout == FIRST:
        return columns.reshape(-1, *sides).transpose(1, 2, 0)
    return columns.reshape(frames, *sides, -1).transpose(1, 2, 0, 3).reshape(*sides, -1)


def actions_of_cells(height: int, width: int, moves: int | None) -> np.ndarray | None:
    """Guess from their number whether the moves name a board's columns, rows or cells.

    Returns:
        Each cell's action under each guess, [cells, guesses], or None if no number fits. One more
        move, such as passing, may come last or first, which makes two guesses.
    """
    cells = np.arange(height * width)
    for spare in (0, 1):
        for count, action in (width, cells % width), (height, cells // width), (len(cells), cells):
            if moves == count + spare:
                return action[:, None] + np.arange(spare + 1)
    return None


def _fitting_layout(leaf: Leaf, moves: int | None, asked: str) -> str | None:
    """The layout in which the array is a small board that the moves may name, if there is one.

    A move for each cell is strong evidence. A move for each row or column can be chance, so it
    counts only for whole numbers in their likeliest layout.
    """
    is_whole = "float" not in leaf.description.get("env_dtype", "")
    for rank, layout in enumerate(_layouts(leaf, asked)):
        height, width = _sides(leaf.shape, layout)
        is_small = all(_MIN_SIDE <= side < MIN_IMAGE_SIDE for side in (height, width))
        fits = is_small and actions_of_cells(height, width, moves) is not None
        if fits and moves and (moves >= height * width or (is_whole and rank == 0)):
            return layout
    return None


def _layouts(leaf: Leaf, asked: str) -> list[str]:
    """The layouts in which an array could be a board, the likeliest first."""
    sizes = set(leaf.description.get("sizes", ()))  # of discrete values, which become one-hot
    if len(leaf.shape) < 2 or len(sizes) > 1 or leaf.role == "goal":
        return []
    if sizes or len(leaf.shape) == 2:
        return [LAST]
    if asked in (FIRST, LAST):
        return [asked]
    return [FIRST, LAST] if guess_layout(leaf.shape) == FIRST else [LAST, FIRST]


def _sides(shape: tuple[int, ...], layout: str) -> tuple[int, ...]:
    return shape[-3:-1] if layout == LAST and len(shape) > 2 else shape[-2:]
