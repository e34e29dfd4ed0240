"""best.pt and last.pt."""

import contextlib
import math
from collections.abc import Callable
from typing import Any

from torch import Tensor

from a3c.errors import BadInput
from a3c.policy.checkpoint import Checkpoint, Progress, load_checkpoint
from a3c.policy.network import Network
from a3c.runtime.plan import Plan
from a3c.shared.model import SharedModel

Score = dict[str, Any]
Rank = tuple[float, float]  # success rate, then reward
_LUCK = 2.5  # standard errors


class Saver:
    """A failed write warns and leaves the previous file; the next save tries again."""

    def __init__(
        self, plan: Plan, network: Network, model: SharedModel, warn: Callable[[str], None]
    ) -> None:
        self._plan, self._network, self._model, self._warn = plan, network, model, warn
        self.best_path, self.last_path = (
            plan.model_folder / "best.pt",
            plan.model_folder / "last.pt",
        )
        self.best: Score | None = None
        self._best_full: Rank = (-math.inf, -math.inf)  # a discount never goes below this
        self._unsaved_best: Checkpoint | None = None
        self._failing: set[str] = set()
        if plan.resumed:
            with contextlib.suppress(BadInput):  # the next evaluation then replaces it
                self.best = load_checkpoint(self.best_path).score

    def offer(self, progress: Progress, score: Score, reached_target: bool) -> bool:
        """Keep the snapshot if it is the best yet, or the one that met the target."""
        if self.best is not None and not reached_target:
            if not self._is_routine(self.best):
                self._best_full = self._rank(self.best, self.best)
            new, old = self._rank(score, self.best), self._rank(self.best, score)
            old = max(old, self._best_full)
            if new < old or (new == old and not self._plan.settings.save_max):
                return False
        self.best = score
        self._unsaved_best = self._checkpoint(self._model.snapshot, progress, score, None)
        self._save_best()
        return True

    def save_last(self, progress: Progress) -> bool:
        """Whether everything is now on disk."""
        shared = self._plan.settings.shared_optimizer
        optimizer = self._model.optimizer_state() if shared else None
        checkpoint = self._checkpoint(self._model.weights, progress, None, optimizer)
        self._write(checkpoint, "last.pt")
        if self.best is None:  # so that there is a model to play before the first evaluation
            self._unsaved_best = self._checkpoint(self._model.weights, progress, None, None)
        self._save_best()
        return not self._failing

    def _is_routine(self, score: Score) -> bool:
        settings = self._plan.settings
        most = min(settings.routine_episodes or 0, settings.eval_episodes - 1)
        return bool(score["test_episodes"] <= most)

    def _rank(self, score: Score, rival: Score) -> Rank:
        by_reward = self._plan.settings.target_reward is not None
        success, mean = score.get("success_rate", 0), score["reward_mean"]
        if self._is_routine(score) and not self._is_routine(rival):
            # The best of many small samples is mostly luck.
            luck, rate = _LUCK / math.sqrt(score["test_episodes"]), rival.get("success_rate", 0)
            success -= luck * math.sqrt(rate * (1 - rate))
            mean -= luck * rival["reward_std"]
        return 0 if by_reward else success, mean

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
