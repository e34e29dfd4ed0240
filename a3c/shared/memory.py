"""Named arrays in one block of shared memory."""

import math
from typing import Any

import numpy as np

from a3c.system.memory import Segment, new_segment

Fields = dict[str, tuple[tuple[int, ...], str]]  # shape and dtype
_CACHE_LINE = 64


def _span(shape: tuple[int, ...], dtype: str) -> int:
    return -(-math.prod(shape) * np.dtype(dtype).itemsize // _CACHE_LINE) * _CACHE_LINE


def size_of(fields: Fields) -> int:
    return sum(_span(*field) for field in fields.values())


def carve(fields: Fields, buffer: Any = None) -> dict[str, np.ndarray]:
    """Views of a byte buffer, one after another; by default of new, private zeros."""
    buffer = np.zeros(size_of(fields), np.uint8) if buffer is None else buffer
    arrays, offset = {}, 0
    for name, (shape, dtype) in fields.items():
        arrays[name] = np.frombuffer(buffer, dtype, math.prod(shape), offset).reshape(shape)
        offset += _span(shape, dtype)
    return arrays


class SharedBlock:
    """Zeroed memory that a child process receives as the same memory, not as a copy."""

    def __init__(self, fields: Fields, segment: Segment | None = None) -> None:
        self._fields, self._segment = fields, segment or new_segment(max(size_of(fields), 1))
        self._arrays = carve(fields, self._segment.buffer)

    def __getitem__(self, name: str) -> np.ndarray:
        return self._arrays[name]

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedBlock, (self._fields, self._segment)
