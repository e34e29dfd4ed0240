"""Which arrays of an observation are images, and how each becomes height x width x channels."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np

MIN_IMAGE_SIDE = 16  # pixels a side; anything smaller is a grid, such as a board
_MIN_GRID, _MAX_GRID = 3, 32
_MAX_IMAGE_SIDE, _SHRUNK_IMAGE_SIDE = 128, 84
LAYOUTS = FIRST, LAST = "channels-first", "channels-last"
FLAT = "flat"  # for a goal: it is a vector unless it is as large as an image


def guess_layout(shape: tuple[int, ...]) -> str:
    """Two equal axes are taken as height and width. Otherwise the shorter end is the channels."""
    if len(shape) == 2:
        return LAST
    first, middle, last = shape[-3:]
    if middle in (first, last):
        return LAST if middle == first else FIRST
    return FIRST if first < last else LAST


def find_layout(shape: tuple[int, ...], integers: bool, pixels: bool, asked: str) -> str | None:
    """Decide whether an array is an image.

    A small or two-dimensional array could also be a table of features, so its values decide.

    Args:
        shape: The array's shape.
        integers: Whether it holds integers.
        pixels: Whether its range is 0 to 1 or 0 to 255.
        asked: The value of --image-layout, or `FLAT`.

    Returns:
        The image's layout, or None if the array is not an image.
    """
    if len(shape) < 2 or not math.prod(shape):
        return None
    if asked in LAYOUTS:
        return asked if len(shape) > 2 else LAST
    layout = guess_layout(shape)
    short, long = sorted(ImageFormat(shape, layout).sides)
    if short >= MIN_IMAGE_SIDE:
        return layout if pixels or len(shape) > 2 else None
    is_grid = asked != FLAT and len(shape) > 2 and (integers or pixels)
    return layout if is_grid and _MIN_GRID <= short <= long <= _MAX_GRID else None


@dataclass(frozen=True)
class ImageFormat:
    """Converts an env's image. Axes before the last three are frames, and become more channels."""

    own_shape: tuple[int, ...]  # as the env gives it
    layout: str
    size: tuple[int, int] | None = None  # --frame-size
    grey: bool = False  # --grayscale

    @classmethod
    def of(cls, space: dict[str, Any]) -> "ImageFormat | None":
        """The format of a described space, or None if it is not an image."""
        if "layout" not in space:
            return None
        size = tuple(space["size"]) if "size" in space else None
        return cls(tuple(space["shape"]), space["layout"], size, space.get("grey", False))

    @property
    def is_grid(self) -> bool:
        """Whether it is so small that each cell matters, as on a game board."""
        return min(self.shape[:2]) < MIN_IMAGE_SIDE

    @property
    def frames(self) -> int:
        return math.prod(self.own_shape[:-3])

    @property
    def sides(self) -> tuple[int, ...]:
        """The env's own height and width."""
        is_last = self.layout == LAST and len(self.own_shape) > 2
        return self.own_shape[-3:-1] if is_last else self.own_shape[-2:]

    @property
    def colours(self) -> int:
        """The number of channels in one of the env's frames."""
        return math.prod(self.own_shape[-3:]) // math.prod(self.sides)

    @property
    def is_ambiguous(self) -> bool:
        """Whether the other layout would be plausible too."""
        height, width = self.sides
        usual = self.colours < min(height, width) and (self.colours <= 4 or height == width)
        return not usual and len(set(self.own_shape[-3:])) > 1 and self.colours > 1

    @cached_property
    def shape(self) -> tuple[int, int, int]:
        """Height, width and channels, as a network gets the image."""
        height, width = self.size or self.sides
        if not self.size and max(height, width) > _MAX_IMAGE_SIDE:
            height, width = min(height, _SHRUNK_IMAGE_SIDE), min(width, _SHRUNK_IMAGE_SIDE)
        return height, width, self.frames * (1 if self.grey else self.colours)

    @property
    def shrunk_shape(self) -> tuple[int, ...]:
        """The shape after resizing and greyscale, but with the env's own order of axes."""
        height, width, channels = self.shape
        if len(self.own_shape) == 2:
            return height, width
        colours = channels // self.frames
        frame = (colours, height, width) if self.layout == FIRST else (height, width, colours)
        return *self.own_shape[:-3], *frame

    def convert(self, value: np.ndarray, dtype: str) -> np.ndarray:
        """Convert one image from `own_shape` to `shape`."""
        shape = self.shape
        if self.layout == FIRST:
            value = np.moveaxis(value, -3, -1)
        if value.shape == shape:
            return value
        frames = list(value.reshape(self.frames, *self.sides, self.colours))
        if self.grey:
            frames = [_grey(np.asarray(x, dtype)) for x in frames]
        value = np.dstack(frames)
        if self.sides != shape[:2]:
            # OpenCV shrinks at most four channels at a time.
            groups = (np.asarray(value[..., c : c + 4], dtype) for c in range(0, shape[2], 4))
            size = shape[1], shape[0]
            value = np.dstack([cv2.resize(x, size, interpolation=cv2.INTER_AREA) for x in groups])
        return value


def _grey(rgb: np.ndarray) -> np.ndarray:
    if rgb.dtype == np.uint8:
        return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    return np.asarray(rgb @ np.array([0.299, 0.587, 0.114], rgb.dtype))
