"""A count-based exploration bonus, for discrete inputs and small grids."""

from collections import defaultdict
from typing import Any

import numpy as np

from a3c.context import Context
from a3c.envs.spaces.observations import Leaf, Observation
from a3c.experience.rollout import Rollout
from a3c.rules.base import Rule, Setup
from a3c.rules.exploration import SparseRewardPhase
from a3c.rules.measurements import ends_early


class CountBonus(Rule):
    """Rewards an observation by how rare its rarest feature is.

    A feature is a value of a discrete input, or a kind of cell anywhere in a grid. If f is the
    share of this worker's steps that have shown it, the bonus is `scale` * (1 / sqrt(f) - 1) times
    the rewards' range so far. Counting whole observations would reward moving common things about.
    An observation earns the bonus once in an episode, or the agent would stay where it is.
    """

    name, needs = "count-bonus", SparseRewardPhase.name
    summary = "sparse phase: rewards rare discrete inputs ({rule.scale:g} x the rewards' range)"
    scale = 0.005
    bins = 1021  # a prime number, into which the cells of a grid are hashed

    @classmethod
    def applies(cls, run: Setup) -> bool:
        return any(map(_is_countable, run.task.observations.leaves))

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        codec, random = context.task.observations, np.random.default_rng(0)
        leaves = list(filter(_is_countable, codec.leaves))
        self._discrete_keys = [leaf.key for leaf in leaves if not leaf.image]
        self._grid_hashes = {  # a weight for each channel of a cell
            leaf.key: random.integers(1, self.bins, codec.arrays[leaf.key][0][-1])
            for leaf in leaves
            if leaf.image
        }
        self._steps = 0
        self._counts: np.ndarray | int = 0  # of the steps that showed each feature
        self._seen = defaultdict[int, set[int]](set)  # the observations of each env's episode

    def rewards(self, rollout: Rollout, gamma: float) -> Rollout:
        self.metrics["count_bonus"] = 0.0
        if not (SparseRewardPhase.allows_intrinsic_rewards(self.context) and rollout.valid.any()):
            return rollout
        keys = *self._discrete_keys, *self._grid_hashes
        reached = {key: rollout.observations[key][1:] for key in keys}
        features = self._features(reached) & rollout.valid[..., None]
        self._steps += int(rollout.valid.sum())
        self._counts = counts = self._counts + features.sum((0, 1))
        rarity = (features / np.maximum(counts, 1)).max(2, initial=1 / self._steps) * self._steps
        is_new = self._first_visits(rollout, reached)
        bonus = self.scale * self._reward_size() * (np.sqrt(rarity) - 1) * is_new
        self.metrics["count_bonus"] = float(bonus[rollout.valid].mean())
        return rollout.with_rewards(rollout.rewards + bonus.astype(np.float32))

    def _reward_size(self) -> float:
        """The rewards' range so far. It includes 0 if an episode can end early and earn no more."""
        low, high = self.state["lowest_reward"], self.state["highest_reward"]
        if ends_early(self.context):
            low, high = min(low, 0), max(high, 0)
        # While all rewards are equal any size would do, and a small one is sooner forgotten.
        return float(high - low or min(abs(high), 1) or 1)

    def _features(self, observations: Observation) -> np.ndarray:
        """Whether each feature is present, [T, B, features]."""
        parts = [observations[key] != 0 for key in self._discrete_keys]
        for key, weights in self._grid_hashes.items():
            rows = observations[key].shape[:2]
            kinds = (observations[key].astype(np.int64) @ weights % self.bins).reshape(*rows, -1)
            parts.append(np.zeros((*rows, self.bins), bool))
            np.put_along_axis(parts[-1], kinds, True, 2)
        return np.concatenate(parts, 2)

    def _first_visits(self, rollout: Rollout, reached: Observation) -> np.ndarray:
        """Whether each step led to an observation that is new in its episode, [T, B]."""
        is_new = np.zeros_like(rollout.ended)
        for (step, env), ended in np.ndenumerate(rollout.ended):
            seen = self._seen[int(rollout.env_ids[env])]
            if ended:
                seen.clear()
            observation = hash(tuple(x[step, env].tobytes() for x in reached.values()))
            is_new[step, env] = not (ended or observation in seen)
            seen.add(observation)
        return is_new


def _is_countable(leaf: Leaf) -> bool:
    return leaf.image.is_grid if leaf.image else leaf.description["kind"] != "box"
