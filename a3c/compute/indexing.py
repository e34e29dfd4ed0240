"""Lowers the operations that move elements about: joining, padding, gathering and scattering."""

import math
from typing import Any

from a3c.compute.expressions import Expression, View, where
from a3c.compute.record import Unsupported
from a3c.compute.steps import Rules, Steps


def _cat(s: Steps, out: View, parts: list[View], dim: int = 0) -> None:
    start = 0
    for part in parts:
        if 0 not in part.shape:
            s.assign(out.narrow(dim, start, part.shape[dim]), part)
            start += part.shape[dim]


def _stack(s: Steps, out: View, parts: list[View], dim: int = 0) -> None:
    _cat(s, out, [x.unsqueeze(dim % len(out.shape)) for x in parts], dim)


def _pad(s: Steps, out: View, x: View, widths: list[int], value: float = 0) -> None:
    inside = s.assign(out, value)
    for n, (before, after) in enumerate(zip(widths[::2], widths[1::2], strict=True), 1):
        kept = max(x.shape[-n] + min(before, 0) + min(after, 0), 0)  # a negative width cuts
        x, inside = x.narrow(-n, max(-before, 0), kept), inside.narrow(-n, max(before, 0), kept)
    s.assign(inside, x)


def _flip(s: Steps, out: View, x: View, dims: list[int]) -> None:
    for dim in dims if x.shape else ():
        x = x.narrow(dim, x.shape[dim] - 1, x.shape[dim], step=-1)
    s.assign(out, x)


def _slice_backward(
    s: Steps, out: View, g: View, shape: list[int], dim: int, start: int, end: int, step: int
) -> None:
    start = slice(start, end).indices(shape[dim])[0]
    s.assign(s.assign(out, 0).narrow(dim, start, g.shape[dim], step), g)


def _select_backward(s: Steps, out: View, g: View, shape: list[int], dim: int, index: int) -> None:
    row = s.assign(out, 0).narrow(dim, index % shape[dim], 1)
    s.assign(row, g.unsqueeze(dim % len(shape)))


def _gather(s: Steps, out: View, x: View, dim: int, index: View, sparse_grad: bool = False) -> None:
    start = x.arranged(out.shape, x.narrow(dim, 0, 1, step=0).strides)
    s.assign(out, s.look_up(start, s.checked(index, x.shape[dim]) * x.strides[dim]))


def _along(index: View, axis: int, axes: int) -> View:
    """A list of indices, laid along one of that many axes."""
    return index.unsqueeze(*(n for n in range(axes) if n != axis % axes))


def _index_select(s: Steps, out: View, x: View, dim: int, index: View) -> None:
    _gather(s, out, x, dim, _along(index, dim, len(x.shape)))


def _embedding(s: Steps, out: View, table: View, index: View, *_: Any) -> None:
    """Unlike `_index`, it takes no negative index."""
    start = table.arranged(out.shape, [*[0] * len(index.shape), table.strides[1]])
    rows = s.checked(index.unsqueeze(len(index.shape)), table.shape[0])
    s.assign(out, s.look_up(start, rows * table.strides[0]))


def _only_index(indices: list[View | None]) -> tuple[int, View]:
    """The axis that is indexed, and the index."""
    index = indices[-1]
    if index is None or any(indices[:-1]) or index.dtype not in ("i32", "i64"):
        raise Unsupported("only indexing by one tensor of integers has a compiled form")
    return len(indices) - 1, index


def _from_the_start(s: Steps, index: View, length: int) -> Expression:
    return s.checked(where(index < 0, index + length, index), length)


def _index(s: Steps, out: View, x: View, indices: list[View | None]) -> None:
    dim, index = _only_index(indices)
    strides = *x.strides[:dim], *[0] * len(index.shape), *x.strides[dim + 1 :]
    index = index.unsqueeze(*range(len(index.shape), len(out.shape) - dim))
    offset = _from_the_start(s, index, x.shape[dim]) * x.strides[dim]
    s.assign(out, s.look_up(x.arranged(out.shape, strides), offset))


def _index_put(
    s: Steps, out: View, x: View, indices: list[View | None], values: View, accumulate: bool = False
) -> None:
    """The gradient of `_index`, and so of an embedding."""
    (dim, index), axes = _only_index(indices), len(values.shape) + 1
    end, length = dim + len(index.shape), out.shape[dim]
    if not accumulate or values.shape != (*out.shape[:dim], *index.shape, *out.shape[dim + 1 :]):
        raise Unsupported("assigning by an index has no compiled form")
    index = index.unsqueeze(*range(len(index.shape), axes - dim))
    s.limit_pairs(math.prod(index.shape) * length)
    is_sent = _from_the_start(s, index, length).compare("eq", s.counting(length, end, axes))
    sums = s.new(out.shape, out.dtype)
    s.reduce("sum", where(is_sent, values.unsqueeze(end), 0), range(dim, end), sums)
    s.assign(out, x + sums)


def _scattered(s: Steps, out: View, dim: int, index: View, source: Any) -> View:
    """For each element of `out`, the sum of the elements of `source` that `index` sends there."""
    dim, length = dim % len(out.shape), out.shape[dim]
    s.limit_pairs((index.shape[dim] - 1) * length)
    index, places = index.unsqueeze(dim + 1), s.counting(length, dim + 1, len(out.shape) + 1)
    source = source.unsqueeze(dim + 1) if isinstance(source, View) else source
    terms = where(s.checked(index, length).compare("eq", places), source, 0).to(out.dtype)
    sums = s.new(out.shape, out.dtype)
    s.reduce("sum", terms, [dim], sums)
    return sums


def _indexed_part(source: Any, out: View, dim: int, index: View) -> Any:
    if out.narrow(dim, 0, 1).shape != index.narrow(dim, 0, 1).shape:
        raise Unsupported("scattering into part of a tensor has no compiled form")
    return source.arranged(index.shape, source.strides) if isinstance(source, View) else source


def _scatter_add(s: Steps, out: View, x: View, dim: int, index: View, source: View) -> None:
    s.assign(out, x + _scattered(s, out, dim, index, _indexed_part(source, out, dim, index)))


def _scatter(s: Steps, out: View, x: View, dim: int, index: View, source: Any) -> None:
    if index.shape[dim] != 1:
        raise Unsupported("scattering several values into a row has no compiled form")
    source = _indexed_part(source, out, dim, index)
    places = s.counting(out.shape[dim], dim, len(out.shape))
    s.assign(out, where(s.checked(index, out.shape[dim]).compare("eq", places), source, x))


def _index_add(s: Steps, out: View, x: View, dim: int, index: View, source: View) -> None:
    s.assign(out, x + _scattered(s, out, dim, _along(index, dim, len(x.shape)), source))


RULES: Rules = {
    "cat": _cat,
    "stack": _stack,
    "constant_pad_nd": _pad,
    "flip": _flip,
    "slice_backward": _slice_backward,
    "select_backward": _select_backward,
    "gather": _gather,
    "index_select": _index_select,
    "embedding": _embedding,
    "index": _index,
    "index_put": _index_put,
    "scatter_add": _scatter_add,
    "scatter": _scatter,
    "index_add": _index_add,
}
