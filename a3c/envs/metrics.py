"""The env's own metrics: the numbers in the info of an episode's last step."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np

Metrics = Mapping[str, float]

PREFIX = "info/"  # of their fields in a log's rows
MAX_METRICS = 128
_MAX_NAME = 100
_LARGEST = 3e38  # TensorBoard keeps float32


def as_number(value: Any) -> float | None:
    """None for anything but one finite number or flag."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.item() if value.size == 1 and value.dtype.kind in "biuf" else None
    return float(value) if isinstance(value, int | float) and abs(value) < _LARGEST else None


def read_success(info: dict[Any, Any]) -> bool | None:
    success = as_number(info.get("is_success", info.get("success")))
    return None if success is None else bool(success)


def read_metrics(info: dict[Any, Any]) -> Metrics:
    return dict(islice(_numbers(info, ""), MAX_METRICS)) if info else {}


def _numbers(info: dict[Any, Any], prefix: str) -> Iterator[tuple[str, float]]:
    """A dict within the info counts too. A huge one is read at both ends, where totals stand."""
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
    """Each over the episodes that have it. Of too many, the commonest stay."""
    seen = defaultdict(list)
    for metrics in episodes:
        for name, value in metrics.items():
            seen[name].append(value)
    kept = set(sorted(seen, key=lambda name: -len(seen[name]))[:MAX_METRICS])
    return {name: sum(values) / len(values) for name, values in seen.items() if name in kept}


def as_fields(metrics: Metrics) -> dict[str, float]:
    return {PREFIX + name: value for name, value in metrics.items()}


def in_row(row: Mapping[str, Any]) -> dict[str, float]:
    return {name.removeprefix(PREFIX): x for name, x in row.items() if name.startswith(PREFIX)}
