"""Writes matrix products and transpositions of float32 as kernels.

The matrices of a small network fit in the CPU's cache, so they are used where they lie.
"""

import functools
from collections.abc import Callable
from typing import Any

from a3c.compute.fuse import Access, Loop
from a3c.compute.kernel import Kernel, Position, Value, Written, power_of_two


def _tiles(kernel: Kernel, length: int, size: int, body: Callable[[Any, int], Any]) -> None:
    """Call `body(index, length)` for each tile along an axis. The last may be shorter."""
    whole, rest = divmod(length, size)
    kernel.repeat(whole, lambda n, _: body(n, size) or [], [])
    if rest:
        body(whole, rest)


def write_matrices(loop: Loop, lanes: int) -> Written:
    """Write a loop that is a product or a transposition."""
    (step,) = loop.steps
    accesses = [Access.of(x, step) for x in (*step.views, step.target)]
    # The text does not depend on where the matrices lie, and an LSTM asks for it at every step.
    anywhere = (x._replace(storage=n, offset=0) for n, x in enumerate(accesses))
    write: Any = _product if step.kind == "product" else _transpose
    return write(step.shape, lanes, *anywhere), accesses


@functools.lru_cache(64)
def _product(shape: tuple[int, ...], lanes: int, a: Access, b: Access, result: Access) -> str:
    """Computes the result tile by tile, with all the sums of a tile in registers."""
    batch, rows, columns, depth = shape
    kernel = Kernel((a, b, result), min(lanes, power_of_two(columns)))
    # AVX-512 has 32 registers and AVX2 has 16. A few must stay free for the factors.
    most_vectors, most_sums = (4, 24) if lanes == 16 else (2, 12)
    width, lanes = most_vectors * kernel.lanes, kernel.lanes

    def at(x: Access, *positions: Position) -> Value:
        pairs = zip(x.strides, positions, strict=True)
        return kernel.address(x, [(n, unit * stride) for stride, p in pairs for n, unit in p])

    def tile(item: Position, tops: list[Position], lefts: list[tuple[Position, int]]) -> None:
        def add_terms(k: Any, sums: list[Value]) -> list[Value]:
            row = [kernel.load(at(b, item, [(k, 1)], x), "float", 1, n) for x, n in lefts]
            updated: list[Value] = []
            for top in tops:
                factor = kernel.load(at(a, item, top, [(k, 1)]), "float", 0, lanes)
                for part in row:
                    updated.append(kernel.call("fmuladd", factor, part, sums[len(updated)]))
            return updated

        zeros = [kernel.constant(0, "float")] * (len(tops) * len(lefts))
        sums = iter(kernel.repeat(depth, add_terms, zeros))
        for top in tops:
            for left, count in lefts:
                kernel.store(next(sums), at(result, item, top, left), "float", 1, count)

    def strip(item: Position, index: Any, count: int) -> None:
        lefts: list[tuple[Position, int]] = [
            ([(index, width), (x, 1)], min(lanes, count - x)) for x in range(0, count, lanes)
        ]
        height = min(most_sums // len(lefts), 8)
        _tiles(
            kernel,
            rows,
            height,
            lambda n, used: tile(item, [[(n, height), (x, 1)] for x in range(used)], lefts),
        )

    _tiles(
        kernel,
        batch,
        1,
        lambda n, _: _tiles(kernel, columns, width, lambda *x: strip([(n, 1)], *x)),
    )
    return kernel.text()


def _transpose(shape: tuple[int, ...], lanes: int, source: Access, target: Access) -> str:
    """Works in square blocks. Interleaving a block's two halves again and again turns it over."""
    size = min(lanes, 8, power_of_two(min(shape)))
    kernel, half = Kernel((source, target), size), size // 2
    halves = [[start + n // 2 + n % 2 * size for n in range(size)] for start in (0, half)]

    def block(row: Any, height: int, column: Any, width: int) -> None:
        def at(x: Access, line: int) -> Value:
            down, across = x.strides
            stride = across if x is source else down
            return kernel.address(x, [(row, size * down), (column, size * across), (line, stride)])

        lines = [kernel.load(at(source, n), "float", 1, height) for n in range(width)]
        lines += [kernel.constant(0, "float")] * (size - width)
        for _ in range(size.bit_length() - 1):
            lines = [
                kernel.shuffle(lines[n], lines[n + half], x) for n in range(half) for x in halves
            ]
        for n in range(height):
            kernel.store(lines[n], at(target, n), "float", 1, width)

    rows, columns = shape
    _tiles(kernel, rows, size, lambda *x: _tiles(kernel, columns, size, lambda *y: block(*x, *y)))
    return kernel.text()
