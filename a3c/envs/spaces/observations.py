"""Translation between an env's own observations and the arrays that networks use.

Spaces are held as plain descriptions, so that a saved model carries them and needs no env.
"""

import math
import numbers
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from a3c.envs.spaces.images import FLAT, ImageFormat, find_layout
from a3c.errors import BadInput

# An array for each leaf of the env's space, under `Leaf.key`. Images are height x width x
# channels; the rest are flat, with discrete values one-hot. A stack lies along the last axis.
Observation = dict[str, np.ndarray]
Description = dict[str, Any]

PLAIN = "observation"  # the key of an observation that is one array
MASK = "legal actions"  # the key of the flags that travel with it, if the env has an action mask
GOALS = ("achieved_goal", "desired_goal")
_USABLE = (
    *(spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary),
    *(spaces.Dict, spaces.Tuple),
)


def describe_space(
    space: spaces.Space[Any], *, bounds: bool = False, layout: str = "auto"
) -> Description:
    """An action space needs its `bounds`."""
    if isinstance(space, spaces.Box):
        box: Description = {"kind": "box", "shape": [int(n) for n in space.shape]}
        if bounds:
            box |= {"low": space.low.ravel().tolist(), "high": space.high.ravel().tolist()}
            return box | {"dtype": str(space.dtype)}
        return _observed_box(box, space, layout)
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
        shape = tuple(map(int, space.shape))
        bits = {"kind": "binary", "shape": list(shape), "dtype": "int8"}
        may_be_image = not bounds and len(shape) > 2 and layout != FLAT
        found = may_be_image and find_layout(shape, True, True, layout)
        return bits | {"layout": found} if found else bits
    if isinstance(space, spaces.Dict | spaces.Tuple):
        items = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        if bounds:  # in the env's own order, which a flat action mask follows
            parts = [[key, describe_space(part, bounds=True)] for key, part in items]
            return {"kind": "parts", "parts": parts, "tuple": isinstance(space, spaces.Tuple)}
        parts = [[_plain_key(key), _observed_part(key, part, layout)] for key, part in items]
        return {"kind": "parts", "parts": sorted(parts, key=lambda x: _key_order(x[0]))}
    raise BadInput(
        f"a {type(space).__name__} {'action' if bounds else 'observation'} space is not "
        "supported; wrap the env so that it has a Box, Discrete, MultiDiscrete or MultiBinary "
        "one, or a Dict or Tuple of them"
    )


def _observed_part(key: Any, space: spaces.Space[Any], layout: str) -> Description:
    if not isinstance(space, _USABLE):
        return {"kind": "unusable", "name": type(space).__name__}
    return describe_space(space, layout=FLAT if key in GOALS else layout)


def _plain_key(key: Any) -> Any:
    """One that a model file can hold."""
    if isinstance(key, numbers.Integral):
        return int(key)
    if isinstance(key, str):
        return "".join(key)  # of an enum, its value
    if isinstance(key, tuple):
        return tuple(map(_plain_key, key))
    return key if type(key) in (float, bytes) else str(key)


def _key_order(key: Any) -> tuple[str, Any]:
    """Keys of one type in their own order, and those of different types apart."""
    kind = "" if isinstance(key, int | float) else type(key).__name__
    return kind, tuple(map(_key_order, key)) if isinstance(key, tuple) else key


def _observed_box(box: Description, space: spaces.Box, asked: str) -> Description:
    shades = bool((space.low == 0).all() and any((space.high == top).all() for top in (1, 255)))
    cells = np.dtype(space.dtype).kind != "f"
    layout = find_layout(space.shape, cells, shades, asked)
    if cells:
        largest = np.abs(np.array([space.low, space.high], float)).max(initial=0)
        is_wide = largest > 2**24
    else:
        is_wide = np.dtype(space.dtype).itemsize > 4 and not (layout and shades)
    box["dtype"] = "uint8" if space.dtype == np.uint8 else "float64" if is_wide else "float32"
    return box | {"layout": layout} if layout else box


@dataclass(frozen=True)
class Leaf:
    """One array of an observation."""

    path: tuple[Any, ...]
    key: str  # the env's own, with dots between nested ones
    role: Literal["image", "vector", "goal"]
    description: Description
    part: str  # the network's input that it joins: "image0", "image1"... or "vector"
    columns: slice  # within "vector"
    shape: tuple[int, ...]  # the env's own
    image: ImageFormat | None
    stack: int  # of the latest values, oldest first

    @property
    def label(self) -> str:
        return label(self.path)


def label(path: tuple[Any, ...]) -> str:
    return "observation" + "".join(f"[{key!r}]" for key in path)


def walk(space: Description, path: tuple[Any, ...] = ()) -> Iterator[tuple[Any, Description]]:
    if space["kind"] == "parts":
        for key, part in space["parts"]:
            yield from walk(part, (*path, key))
    else:
        yield path, space


class ObservationCodec:
    def __init__(self, space: Description, mask_width: int = 0) -> None:
        self.leaves: list[Leaf] = []
        # Shapes and dtypes: of the leaves by key, and of the network's inputs by name.
        self.arrays: dict[str, tuple[tuple[int, ...], str]] = {}
        self.parts: dict[str, tuple[tuple[int, ...], str]] = {}
        if mask_width:
            self.arrays[MASK] = (mask_width,), "bool"
        self.dropped: list[str] = []  # what cannot be an input
        width = 0
        for path, leaf in walk(space):
            if leaf["kind"] == "unusable":
                self.dropped.append(f"{label(path)}, a {leaf['name']}")
                continue
            key = ".".join(map(str, path)) if path else PLAIN
            while key in self.arrays:  # {"a.b": x} beside {"a": {"b": y}}
                key += "_"
            picture, stack = ImageFormat.of(leaf), leaf.get("stack", 1)
            own = tuple(leaf["shape"]), picture, stack
            dtype = leaf["dtype"] if leaf["kind"] == "box" else "float32"
            if picture:
                name, (*sides, channels) = f"image{len(self.parts)}", picture.shape
                self.parts[name] = self.arrays[key] = (*sides, stack * channels), dtype
                self.leaves.append(Leaf(path, key, "image", leaf, name, slice(0), *own))
            else:
                discrete = leaf["kind"] == "discrete"
                size = stack * (sum(leaf["sizes"]) if discrete else math.prod(leaf["shape"]))
                self.arrays[key] = (size,), "float32" if dtype == "uint8" else dtype
                role: Literal["vector", "goal"] = "goal" if key in GOALS else "vector"
                columns, width = slice(width, width + size), width + size
                self.leaves.append(Leaf(path, key, role, leaf, "vector", columns, *own))
        self.has_images = bool(self.parts)
        if width:
            dtypes = (self.arrays[leaf.key][1] for leaf in self.leaves if not leaf.image)
            self.parts["vector"] = (width,), max(dtypes)
        if not self.parts:
            but = f" but for {self.dropped[0]}, which cannot be an input" if self.dropped else ""
            raise BadInput(f"the observation space is empty{but}; give the env numbers to observe")
        # The commonest observation, one vector of floats, needs no translation.
        is_ready = space["kind"] == "box" and (width,) == self.leaves[0].shape
        self._ready_shape = (width,) if is_ready else None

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

    def encode(self, observation: Any, out: Observation, row: int, starts: bool = True) -> None:
        """Unless it `starts` an episode, it joins the stack that is in the row."""
        is_array = type(observation) is np.ndarray
        if is_array and observation.shape == self._ready_shape and observation.dtype.kind == "f":
            out[PLAIN][row] = observation
            return
        for leaf in self.leaves:
            value = _pick(observation, leaf)
            if leaf.image:
                value = _as_image(value, leaf, leaf.image, self.arrays[leaf.key][1])
            elif leaf.description["kind"] == "discrete":
                value = _one_hot(value, leaf)
            else:
                value = value.ravel()
            if leaf.stack == 1:
                out[leaf.key][row] = value
            elif starts:
                out[leaf.key][row] = np.tile(value, leaf.stack)
            else:
                push(out[leaf.key][row], value)


def push(stack: np.ndarray, frame: np.ndarray) -> None:
    """Make `frame` the last channels of a contiguous stack, dropping the first."""
    # One flat shift moves every pixel's channels; what spills over is overwritten next.
    flat, channels = stack.reshape(-1), frame.shape[-1]
    if channels:
        flat[:-channels] = flat[channels:]
        stack[..., -channels:] = frame


def _misfit(leaf: Leaf, problem: str) -> BadInput:
    return BadInput(
        f"the env's {leaf.label} does not fit its own observation_space: {problem}; "
        "correct the space, or what reset() and step() return"
    )


def _pick(observation: Any, leaf: Leaf) -> np.ndarray:
    try:
        for key in leaf.path:
            if isinstance(observation, Mapping) and key not in observation:
                observation = {_plain_key(own): x for own, x in observation.items()}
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
    space, offset = leaf.description, 0
    encoded = np.zeros(sum(space["sizes"]), np.float32)
    for item, start, size in zip(value.flat, space["start"], space["sizes"], strict=True):
        if not start <= item < start + size:
            raise _misfit(leaf, f"{item} is not in {start}..{start + size - 1}")
        encoded[offset + int(item) - start] = 1
        offset += size
    return encoded


def _as_image(value: np.ndarray, leaf: Leaf, picture: ImageFormat, dtype: str) -> np.ndarray:
    if dtype == "uint8" and value.dtype.kind == "f" and not np.array_equal(value, value.round()):
        raise _misfit(leaf, "it holds fractions, not uint8 values")
    return picture.convert(value, dtype)
