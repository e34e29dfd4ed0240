"""Translation between an env's own actions and the rows of numbers that networks give."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from a3c.envs.spaces.observations import Description, walk
from a3c.errors import BadInput


class Part(NamedTuple):
    """One array of an action."""

    path: tuple[Any, ...]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    continuous: bool
    columns: slice  # among the choices, or among the reals


class ActionCodec:
    """A row holds zero-based choices, and then reals where -1 and 1 are a Box's bounds."""

    def __init__(self, space: Description) -> None:
        self._space = space
        self.parts: list[Part] = []
        self.sizes: list[int] = []  # of the choices
        start: list[int] = []
        lows: list[float] = []
        highs: list[float] = []
        for path, part in walk(space):
            shape, continuous = tuple(part["shape"]), part["kind"] == "box"
            first, count = len(lows if continuous else start), math.prod(shape)
            columns = slice(first, first + count)
            self.parts.append(Part(path, shape, np.dtype(part["dtype"]), continuous, columns))
            if continuous:
                lows += part["low"]
                highs += part["high"]
            else:
                self.sizes += part.get("sizes", [2] * count)
                start += part.get("start", [0] * count)
        self.discrete_width, self.continuous_width = len(start), len(lows)
        self.width = self.discrete_width + self.continuous_width
        if not self.width:
            raise BadInput("the action space is empty; give the env something to choose")
        self.continuous = not self.discrete_width
        self.nested = space["kind"] == "parts"
        self.dtype = "float32" if self.continuous_width else "int64"
        self.start = np.array(start, np.int64)
        self.low, self.high = np.array(lows, float), np.array(highs, float)
        # Many envs write "no bound" as the largest float32.
        has_low, has_high = self.low > -1e30, self.high < 1e30
        low = np.where(has_low, self.low, np.where(has_high, self.high - 2, -1))
        high = np.where(has_high, self.high, low + 2)
        self.centre, self.radius = (high + low) / 2, (high - low) / 2
        self.bounded = bool((has_low & has_high).all())

    @property
    def neutral(self) -> np.ndarray:
        """In the network's units, the env's own 0, or the middle of bounds that exclude it."""
        has_zero = (self.low <= 0) & (self.high >= 0) & (self.radius > 0)
        zeros = np.zeros(self.continuous_width)
        return np.asarray(np.divide(-self.centre, self.radius, zeros, where=has_zero))

    @property
    def kind(self) -> str:
        """What an algorithm must be able to choose."""
        if self.continuous:
            return "bounded" if self.bounded else "unbounded"
        if self.continuous_width:
            return "mixed"
        return "discrete" if self.width == 1 else "multi-discrete"

    def decode(self, actions: np.ndarray) -> np.ndarray:
        """The env's own action for each row. Tuples and dicts come in an array of objects."""
        if not self.nested:
            return self._decode_part(self.parts[0], actions)
        arrays = [self._decode_part(part, actions) for part in self.parts]
        rows = (self.nest(x[i, ...] for x in arrays) for i in range(len(actions)))
        return np.fromiter(rows, object, len(actions))

    def decode_batch(self, actions: np.ndarray) -> Any:
        """As a Gymnasium vector env takes them: each array with a leading axis."""
        return self.nest(self._decode_part(part, actions) for part in self.parts)

    def nest(self, arrays: Iterable[np.ndarray]) -> Any:
        """The env's own action, from an array for each part."""
        return _nest(self._space, iter(arrays))

    def decode_continuous(self, actions: np.ndarray) -> np.ndarray:
        """The continuous columns, in the env's units and within its bounds."""
        reals = self.centre + self.radius * actions[:, self.discrete_width :]
        return np.asarray(np.minimum(np.maximum(reals, self.low), self.high))

    def _decode_part(self, part: Part, actions: np.ndarray) -> np.ndarray:
        if part.continuous:
            values = self.decode_continuous(actions)
            if part.dtype.kind != "f":
                values = values.round()
        else:
            values = actions[:, : self.discrete_width] + self.start
        return np.asarray(values[:, part.columns], part.dtype).reshape(len(actions), *part.shape)


def _nest(space: Description, arrays: Iterator[np.ndarray]) -> Any:
    if space["kind"] != "parts":
        array = next(arrays)
        return int(array) if space["kind"] == "discrete" and not array.ndim else array
    parts = {key: _nest(part, arrays) for key, part in space["parts"]}
    return tuple(parts.values()) if space["tuple"] else parts
