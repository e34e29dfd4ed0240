"""The env's own metrics: the numbers in the info of an episode's last step."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from fractions import Fraction
from itertools import islice
from typing import Any

import numpy as np

Metrics = Mapping[str, float]

PREFIX = "info/"  # of their fields in a log's rows
MAX_METRICS = 128
_MAX_NAME = 100  # characters
_LARGEST = 3e38  # TensorBoard keeps float32


def as_number(value: Any) -> float | None:
    """Convert one finite number or bool, in any array or tensor type, to a float; else None."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind not in "biuf":
        return None
    try:
        value = value.item() if hasattr(value, "item") else value
        number = float(value) if isinstance(value, int | float | Fraction | Decimal) else math.nan
    except (ArithmeticError, RuntimeError, TypeError, ValueError):  # such as several elements
        return None
    return number if abs(number) < _LARGEST else None


def read_success(info: dict[Any, Any]) -> bool | None:
    """The info's `is_success` or `success`, or None if it has neither."""
    success = as_number(info.get("is_success", info.get("success")))
    return None if success is None else bool(success)


def read_metrics(info: dict[Any, Any]) -> Metrics:
    """The numbers in an info by name. Those in a nested dict are named `outer/inner`."""
    return dict(islice(_numbers(info, ""), MAX_METRICS)) if info else {}


def _numbers(info: dict[Any, Any], prefix: str) -> Iterator[tuple[str, float]]:
    """Of a very long dict, only the first and last entries are read, where totals tend to be."""
    items: Iterable[tuple[Any, Any]] = info.items()
    if len(info) > MAX_METRICS:
        half = MAX_METRICS // 2
        items = [*islice(info.items(), half), *islice(reversed(info.items()), half)]
    inner = []
    for key, value in items:
        name = f"{prefix}{key!s:.{_MAX_NAME}}"
        if (number := as_number(value)) is not None:
            yield name, number
        elif isinstance(value, dict) and not prefix:
            inner.append(_numbers(value, f"{name}/"))
    for numbers in inner:
        yield from numbers


def mean_metrics(episodes: Iterable[Metrics]) -> dict[str, float]:
    """Average each metric over the episodes that have it. Keeps the `MAX_METRICS` commonest."""
    seen = defaultdict(list)
    for metrics in episodes:
        for name, value in metrics.items():
            seen[name].append(value)
    kept = set(sorted(seen, key=lambda name: -len(seen[name]))[:MAX_METRICS])
    return {name: sum(values) / len(values) for name, values in seen.items() if name in kept}


def as_fields(metrics: Metrics) -> dict[str, float]:
    """Name the metrics as fields of a log row."""
    return {PREFIX + name: value for name, value in metrics.items()}


def in_row(row: Mapping[str, Any]) -> dict[str, float]:
    """Extract the metrics from a log row: the inverse of `as_fields`."""
    return {name.removeprefix(PREFIX): x for name, x in row.items() if name.startswith(PREFIX)}
