"""Tensors inside dicts, lists and tuples, as compiled functions take and return them."""

from collections.abc import Callable
from typing import Any


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """Build a tree of the same form, with `function` applied to all that is not a container."""
    if isinstance(tree, dict):
        return {key: map_leaves(function, x) for key, x in tree.items()}
    if isinstance(tree, (tuple, list)):
        items = [map_leaves(function, x) for x in tree]
        return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)
    return function(tree)


def leaves(tree: Any) -> list[Any]:
    """List all that is not a container, in the order in which `map_leaves` visits it."""
    found: list[Any] = []
    map_leaves(found.append, tree)
    return found
