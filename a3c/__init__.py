"""Reinforcement learning that gets the most out of CPU cores."""

import importlib
from typing import TYPE_CHECKING, Any

from a3c.errors import BadInput as BadInput
from a3c.errors import TrainingFailed as TrainingFailed
from a3c.messages import raising_keywords
from a3c.version import __version__ as __version__

if TYPE_CHECKING:  # for editors and type checkers, which cannot follow __getattr__
    from a3c import losses as losses
    from a3c import returns as returns
    from a3c.algorithms.base import Algorithm as Algorithm
    from a3c.evaluation import evaluate as evaluate
    from a3c.evaluation import load as load
    from a3c.experience.episodes import Scores as Scores
    from a3c.experiments.analysis.compare import compare as compare
    from a3c.experiments.analysis.comparison import Comparison as Comparison
    from a3c.experiments.analysis.listing import runs as runs
    from a3c.experiments.analysis.plot import plot as plot
    from a3c.experiments.launch.sweep import SweepRun as SweepRun
    from a3c.experiments.launch.sweep import sweep as sweep
    from a3c.experiments.tuning.tune import TuneResult as TuneResult
    from a3c.experiments.tuning.tune import tune as tune
    from a3c.exporting import export as export
    from a3c.model_list import list_models as list_models
    from a3c.models.player import Policy as Policy
    from a3c.recording import record as record
    from a3c.run import train as train
    from a3c.runtime.monitoring.callback import RunControl as RunControl
    from a3c.runtime.result import TrainResult as TrainResult


# The module that defines each public name.
_MODULES = {
    "Algorithm": "a3c.algorithms.base",
    "train": "a3c.run",
    "evaluate": "a3c.evaluation",
    "load": "a3c.evaluation",
    "export": "a3c.exporting",
    "list_models": "a3c.model_list",
    "record": "a3c.recording",
    "Policy": "a3c.models.player",
    "Scores": "a3c.experience.episodes",
    "RunControl": "a3c.runtime.monitoring.callback",
    "TrainResult": "a3c.runtime.result",
    "sweep": "a3c.experiments.launch.sweep",
    "SweepRun": "a3c.experiments.launch.sweep",
    "runs": "a3c.experiments.analysis.listing",
    "compare": "a3c.experiments.analysis.compare",
    "Comparison": "a3c.experiments.analysis.comparison",
    "plot": "a3c.experiments.analysis.plot",
    "tune": "a3c.experiments.tuning.tune",
    "TuneResult": "a3c.experiments.tuning.tune",
}
__all__ = ["BadInput", "TrainingFailed", "losses", "returns", *_MODULES]


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that --help does not wait for torch."""
    if name in ("losses", "returns"):
        return importlib.import_module(f"a3c.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module 'a3c' has no attribute {name!r}")
    found = getattr(importlib.import_module(_MODULES[name]), name)
    return globals().setdefault(name, found if isinstance(found, type) else raising_keywords(found))


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
