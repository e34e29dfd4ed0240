"""Reinforcement learning that gets the most out of CPU cores."""

import importlib
from typing import TYPE_CHECKING, Any

from a3c.errors import BadInput, TrainingFailed

if TYPE_CHECKING:
    from a3c import losses, returns
    from a3c.algorithms.base import Algorithm
    from a3c.evaluation import evaluate, load
    from a3c.experience.episodes import Scores
    from a3c.experiments.analysis.compare import compare
    from a3c.experiments.analysis.comparison import Comparison
    from a3c.experiments.launch.sweep import SweepRun, sweep
    from a3c.experiments.tuning.tune import TuneResult, tune
    from a3c.models.player import Policy
    from a3c.recording import record
    from a3c.run import train
    from a3c.runtime.launch import TrainResult
    from a3c.runtime.monitoring.callback import RunControl

__version__ = "0.1.0"
__all__ = [
    "Algorithm",
    "BadInput",
    "Comparison",
    "Policy",
    "RunControl",
    "Scores",
    "SweepRun",
    "TrainResult",
    "TrainingFailed",
    "TuneResult",
    "compare",
    "evaluate",
    "load",
    "losses",
    "record",
    "returns",
    "sweep",
    "train",
    "tune",
]

_HOMES = {
    "Algorithm": "a3c.algorithms.base",
    "train": "a3c.run",
    "evaluate": "a3c.evaluation",
    "load": "a3c.evaluation",
    "record": "a3c.recording",
    "Policy": "a3c.models.player",
    "Scores": "a3c.experience.episodes",
    "RunControl": "a3c.runtime.monitoring.callback",
    "TrainResult": "a3c.runtime.launch",
    "sweep": "a3c.experiments.launch.sweep",
    "SweepRun": "a3c.experiments.launch.sweep",
    "compare": "a3c.experiments.analysis.compare",
    "Comparison": "a3c.experiments.analysis.comparison",
    "tune": "a3c.experiments.tuning.tune",
    "TuneResult": "a3c.experiments.tuning.tune",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that --help need not wait for torch."""
    if name in ("losses", "returns"):
        return importlib.import_module(f"a3c.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'a3c' has no attribute {name!r}")
