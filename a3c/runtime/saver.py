"""best.pt, last.pt and step-N.pt."""

import contextlib
from collections.abc import Callable
from typing import Any

from torch import Tensor

from a3c.errors import BadInput
from a3c.models.checkpoint import Checkpoint, Progress, load_checkpoint
from a3c.policy.network import Network
from a3c.runtime.plan import Plan, SharedState
from a3c.tester.best import Score


class Saver:
    """A failed write warns and leaves the previous file; the next save tries again."""

    def __init__(
        self, plan: Plan, network: Network, shared: SharedState, warn: Callable[[str], None]
    ) -> None:
        self._plan, self._network, self._warn = plan, network, warn
        self._model, self._optimizer = shared.model, shared.optimizer
        self.best_path = plan.model_folder / "best.pt"
        self.last_path = plan.model_folder / "last.pt"
        self.best_score: Score | None = None
        self._unsaved_best: Checkpoint | None = None
        self._failing: set[str] = set()
        if plan.resumed:
            with contextlib.suppress(BadInput):  # the next evaluation then replaces it
                self.best_score = load_checkpoint(self.best_path).score

    def save_snapshot(self, progress: Progress, score: Score) -> None:
        """As best.pt."""
        self.best_score = score
        self._unsaved_best = self._checkpoint(self._model.snapshot, progress, score, None)
        self._save_best()

    def save_last(self, progress: Progress) -> bool:
        """Whether everything is now on disk."""
        optimizer = self._optimizer.state_dict()
        self._write(self._checkpoint(self._model.weights, progress, None, optimizer), "last.pt")
        if self.best_score is None:  # so that there is a model to play before the first evaluation
            self._unsaved_best = self._checkpoint(self._model.weights, progress, None, None)
        self._save_best()
        return self._failing.isdisjoint(("last.pt", "best.pt"))

    def keep(self, weights: Tensor, progress: Progress) -> None:
        self._write(self._checkpoint(weights, progress, None, None), f"step-{progress.steps}.pt")

    def _checkpoint(
        self, flat: Tensor, progress: Progress, score: Score | None, optimizer: Any
    ) -> Checkpoint:
        self._model.layout.bind(self._network, flat.clone())
        weights = {name: x.contiguous().clone() for name, x in self._network.state_dict().items()}
        return Checkpoint(self._plan.settings, self._plan.task, weights, progress, score, optimizer)

    def _save_best(self) -> None:
        if self._unsaved_best and self._write(self._unsaved_best, "best.pt"):
            self._unsaved_best = None

    def _write(self, checkpoint: Checkpoint, name: str) -> bool:
        path = self._plan.model_folder / name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            checkpoint.save(path)
        except (OSError, FloatingPointError) as error:
            if name not in self._failing:
                self._warn(
                    f"Could not save {path} ({getattr(error, 'strerror', None) or error}). The "
                    "previous file is whole and training goes on; free some space."
                )
            self._failing.add(name)
            return False
        self._failing.discard(name)
        return True
