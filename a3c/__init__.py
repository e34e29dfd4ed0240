"""Reinforcement learning that gets the most out of CPU cores."""

import importlib
from typing import TYPE_CHECKING, Any

from a3c.errors import BadInput, TrainingFailed

if TYPE_CHECKING:
    from a3c import returns
    from a3c.evaluation import evaluate, load
    from a3c.experience.games import Scores
    from a3c.policy.player import Policy
    from a3c.run import train
    from a3c.runtime.launch import TrainResult

__version__ = "0.1.0"
__all__ = [
    "BadInput",
    "Policy",
    "Scores",
    "TrainResult",
    "TrainingFailed",
    "evaluate",
    "load",
    "returns",
    "train",
]

_HOMES = {
    "train": "a3c.run",
    "evaluate": "a3c.evaluation",
    "load": "a3c.evaluation",
    "Policy": "a3c.policy.player",
    "Scores": "a3c.experience.games",
    "TrainResult": "a3c.runtime.launch",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that --help need not wait for torch."""
    if name == "returns":
        return importlib.import_module("a3c.returns")
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'a3c' has no attribute {name!r}")
