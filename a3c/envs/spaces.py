"""Translation between an env's own observations and the arrays that networks use.

Spaces are held as plain descriptions, so that a saved model carries them and needs no env.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import cv2
import numpy as np
from gymnasium import spaces

from a3c.errors import BadInput

# An array for each leaf of the env's space, under `Leaf.key`. Images are height x width x
# channels; the rest are flat, with discrete values one-hot.
Observation = dict[str, np.ndarray]
Description = dict[str, Any]

PLAIN = "observation"  # the key of an observation that is one array
MASK = "legal actions"  # the key of the flags that travel with it, if the env has an action mask
GOALS = ("achieved_goal", "desired_goal")
_SMALLEST_IMAGE = 16
_LARGEST_IMAGE = 128
_SHRUNK_IMAGE = 84


def describe_space(space: spaces.Space[Any], *, bounds: bool = False) -> Description:
    if isinstance(space, spaces.Box):
        box: Description = {"kind": "box", "shape": [int(n) for n in space.shape]}
        if bounds:
            box |= {"low": space.low.ravel().tolist(), "high": space.high.ravel().tolist()}
            return box | {"dtype": str(space.dtype)}
        dtype = "uint8" if space.dtype == np.uint8 else "float32"
        return box | {"dtype": dtype, "pictorial": _is_pictorial(space)}
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes = np.asarray(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        return {
            "kind": "discrete",
            "shape": list(sizes.shape),
            "sizes": sizes.ravel().tolist(),
            "start": np.ravel(space.start).tolist(),
            "dtype": str(space.dtype),
        }
    if isinstance(space, spaces.MultiBinary):
        return {"kind": "binary", "shape": [int(n) for n in space.shape], "dtype": "int8"}
    if isinstance(space, spaces.Dict | spaces.Tuple):
        items = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        parts = [[key, describe_space(part, bounds=bounds)] for key, part in items]
        if bounds:  # in the env's own order, which a flat action mask follows
            return {"kind": "parts", "parts": parts, "tuple": isinstance(space, spaces.Tuple)}
        return {"kind": "parts", "parts": sorted(parts)}
    raise BadInput(
        f"a {type(space).__name__} {'action' if bounds else 'observation'} space is not "
        "supported; wrap the env so that it has a Box, Discrete, MultiDiscrete or MultiBinary "
        "one, or a Dict or Tuple of them"
    )


def _is_pictorial(space: spaces.Box) -> bool:
    """Two axes may as well be a table of features, so they count only with a picture's range."""
    if len(space.shape) != 2:
        return len(space.shape) == 3
    return bool((space.low == 0).all() and any((space.high == top).all() for top in (1, 255)))


@dataclass(frozen=True)
class Leaf:
    """One array of an observation."""

    path: tuple[Any, ...]
    key: str  # the env's own, with dots between nested ones
    role: Literal["image", "vector", "goal"]
    description: Description
    part: str  # the network's input that it joins: "image0", "image1"... or "vector"
    columns: slice  # within "vector"

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.description["shape"])

    @property
    def label(self) -> str:
        return "observation" + "".join(f"[{key!r}]" for key in self.path)

    @property
    def channels_first(self) -> bool:
        return len(self.shape) == 3 and self.shape[0] < self.shape[2]


def walk(space: Description, path: tuple[Any, ...] = ()) -> Iterator[tuple[Any, Description]]:
    if space["kind"] == "parts":
        for key, part in space["parts"]:
            yield from walk(part, (*path, key))
    else:
        yield path, space


def _image_shape(space: Description) -> tuple[int, int, int] | None:
    """Height, width and channels after shrinking; None for anything but an image."""
    shape = space["shape"]
    if not space.get("pictorial"):
        return None
    if len(shape) == 2:
        shape = [*shape, 1]
    elif shape[0] < shape[2]:
        shape = [*shape[1:], shape[0]]
    height, width, channels = shape
    if min(height, width) < _SMALLEST_IMAGE:
        return None
    if max(height, width) > _LARGEST_IMAGE:
        height, width = min(height, _SHRUNK_IMAGE), min(width, _SHRUNK_IMAGE)
    return height, width, channels


class ObservationCodec:
    def __init__(self, space: Description, mask_width: int = 0) -> None:
        self.leaves: list[Leaf] = []
        # Shapes and dtypes: of the leaves by key, and of the network's inputs by name.
        self.arrays: dict[str, tuple[tuple[int, ...], str]] = {}
        self.parts: dict[str, tuple[tuple[int, ...], str]] = {}
        if mask_width:
            self.arrays[MASK] = (mask_width,), "bool"
        width = 0
        for path, leaf in walk(space):
            key = ".".join(map(str, path)) if path else PLAIN
            while key in self.arrays:  # {"a.b": x} beside {"a": {"b": y}}
                key += "_"
            if image_shape := _image_shape(leaf):
                name = f"image{len(self.parts)}"
                self.parts[name] = self.arrays[key] = image_shape, leaf["dtype"]
                self.leaves.append(Leaf(path, key, "image", leaf, name, slice(0)))
            else:
                discrete = leaf["kind"] == "discrete"
                size = sum(leaf["sizes"]) if discrete else math.prod(leaf["shape"])
                self.arrays[key], columns = ((size,), "float32"), slice(width, width + size)
                role: Literal["vector", "goal"] = "goal" if key in GOALS else "vector"
                self.leaves.append(Leaf(path, key, role, leaf, "vector", columns))
                width += size
        self.has_images = bool(self.parts)
        if width:
            self.parts["vector"] = (width,), "float32"
        if not self.parts:
            raise BadInput("the observation space is empty; give the env something to observe")

    @property
    def nbytes(self) -> int:
        return sum(
            math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in self.arrays.values()
        )

    def empty(self, *leading: int) -> Observation:
        """Zeros, with every action legal."""
        return {
            key: (np.ones if dtype == "bool" else np.zeros)((*leading, *shape), dtype)
            for key, (shape, dtype) in self.arrays.items()
        }

    def leaf(self, key: str) -> Leaf:
        return next(leaf for leaf in self.leaves if leaf.key == key)

    def encode(self, observation: Any, out: Observation, row: int) -> None:
        for leaf in self.leaves:
            value = _pick(observation, leaf)
            if leaf.role == "image":
                out[leaf.key][row] = _as_image(value, leaf, self.arrays[leaf.key])
            elif leaf.description["kind"] == "discrete":
                out[leaf.key][row] = _one_hot(value, leaf)
            else:
                out[leaf.key][row] = value.ravel()


def _misfit(leaf: Leaf, problem: str) -> BadInput:
    return BadInput(
        f"the env's {leaf.label} does not fit its own observation_space: {problem}; "
        "correct the space, or what reset() and step() return"
    )


def _pick(observation: Any, leaf: Leaf) -> np.ndarray:
    try:
        for key in leaf.path:
            observation = observation[key]
        value = np.asarray(observation)
    except (LookupError, TypeError, ValueError):
        raise _misfit(leaf, "it is missing or not an array") from None
    if value.dtype.kind not in "biuf":
        raise _misfit(leaf, f"it is a {type(observation).__name__}, not numbers")
    if value.shape != leaf.shape and not value.size == math.prod(leaf.shape) == 1:
        raise _misfit(leaf, f"its shape is {value.shape}, not {leaf.shape}")
    return value


def _one_hot(value: np.ndarray, leaf: Leaf) -> np.ndarray:
    encoded = np.zeros(leaf.columns.stop - leaf.columns.start, np.float32)
    offset = 0
    space = leaf.description
    for item, start, size in zip(value.flat, space["start"], space["sizes"], strict=True):
        if not start <= item < start + size:
            raise _misfit(leaf, f"{item} is not in {start}..{start + size - 1}")
        encoded[offset + int(item) - start] = 1
        offset += size
    return encoded


def _as_image(value: np.ndarray, leaf: Leaf, part: tuple[tuple[int, ...], str]) -> np.ndarray:
    shape, dtype = part
    if dtype == "uint8" and value.dtype.kind == "f" and not np.array_equal(value, value.round()):
        raise _misfit(leaf, "it holds fractions, not uint8 values")
    if leaf.channels_first:
        value = value.transpose(1, 2, 0)
    if value.shape[:2] != shape[:2]:
        value, size = np.atleast_3d(value), (shape[1], shape[0])
        # OpenCV shrinks at most four channels at a time.
        groups = [np.ascontiguousarray(value[..., c : c + 4], dtype) for c in range(0, shape[2], 4)]
        value = np.dstack([cv2.resize(x, size, interpolation=cv2.INTER_AREA) for x in groups])
    return value.reshape(shape)
