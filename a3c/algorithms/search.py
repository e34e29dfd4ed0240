"""What a rollout's rewards tell, and what to learn from while they tell nothing."""

import copy
from collections import defaultdict

import numpy as np
import torch
from torch import Tensor

from a3c import returns
from a3c.envs.spaces.actions import ActionCodec
from a3c.envs.spaces.observations import Observation, ObservationCodec
from a3c.experience.rollout import Rollout
from a3c.policy.network import as_tensors
from a3c.policy.normalizer import ObservationNormalizer

_SAME = 1 - 1e-8  # a correlation; whatever is left beyond rounding can be learned from
_FADING = 0.9  # of an action's credit for each later step
_BONUS = 0.005  # of the largest reward so far
_CELL_KINDS = 1021  # a prime, into which a grid's cells are hashed


def reward_density(rollout: Rollout, actions: ActionCodec) -> float:
    """The share of steps that pay something unusual. A mere cost on actions tells nothing."""
    rewards = rollout.rewards[~rollout.idle]
    counts = np.unique(rewards, return_counts=True)[1]
    if len(counts) < 2:
        return 0.0
    if actions.continuous:
        sizes = np.abs(actions.decode_continuous(rollout.actions[~rollout.idle]))
        for cost in (sizes.sum(1), np.square(sizes).sum(1)):
            if np.ptp(cost) and np.corrcoef(cost, rewards)[0, 1] < -_SAME:
                return 0.0
    return float(1 - counts.max() / len(rewards))


class Curiosity:
    """Advantages for taking the real-valued inputs further from their running mean.

    That is a rise in surprise under the statistics that the network keeps anyway, so it needs no
    model and no critic of its own. The mean follows, and the agent must move on.
    """

    def __init__(self, codec: ObservationCodec, normalizer: ObservationNormalizer) -> None:
        self._normalizer = normalizer
        leaves = [leaf for leaf in codec.leaves if leaf.part == "vector"]
        self._keys = {leaf.key for leaf in leaves}
        boxes = [leaf.columns for leaf in leaves if leaf.description["kind"] == "box"]
        self._columns = [n for box in boxes for n in range(box.start, box.stop)]
        self.is_possible = bool(self._columns) and normalizer.enabled

    def advantages(self, rollout: Rollout, device: torch.device) -> Tensor:
        """Standardised, with a row for each step of each env."""
        seen = as_tensors({key: rollout.observations[key] for key in self._keys}, device)
        inputs = self._normalizer.forward({key: x.flatten(0, 1) for key, x in seen.items()})
        distances = inputs["vector"][:, self._columns].norm(dim=1).view(-1, rollout.envs)
        goes_on = torch.from_numpy(~rollout.ended).to(device)
        gains = distances.diff(dim=0) * goes_on
        sums = returns.gae(gains, _FADING * goes_on, torch.zeros_like(distances), 1).flatten()
        return (sums - sums.mean()) / (sums.std(correction=0) + 1e-8)


class Rarity:
    """A bonus for seeing a rare thing: a flag, or a kind of cell anywhere in a grid.

    Counting whole views would pay for shuffling common things about. Each view pays once in an
    episode, or the agent would stand and stare.
    """

    def __init__(self, codec: ObservationCodec) -> None:
        self._flags = [
            leaf.key
            for leaf in codec.leaves
            if not leaf.image and leaf.description["kind"] != "box"
        ]
        rng = np.random.default_rng(0)
        self._grids = {  # the weights that hash a cell's channels
            leaf.key: rng.integers(1, _CELL_KINDS, codec.arrays[leaf.key][0][-1])
            for leaf in codec.leaves
            if leaf.image and leaf.image.is_grid
        }
        self.is_possible = bool(self._flags or self._grids)
        self._steps, self._largest_reward = 0, 0.0
        self._counts: np.ndarray | int = 0  # of the steps that showed each thing
        self._views = defaultdict[int, set[int]](set)  # of each env's episode

    def rewarded(self, rollout: Rollout) -> Rollout:
        """A copy whose rewards include the bonus."""
        seen = {key: rollout.observations[key][1:] for key in (*self._flags, *self._grids)}
        things = self._things(seen)
        self._steps += rollout.rewards.size
        self._counts = counts = self._counts + things.sum((0, 1))
        rarest = (things / np.maximum(counts, 1)).max(2, initial=1 / self._steps) * self._steps
        largest = np.abs(rollout.rewards).max(where=~rollout.idle, initial=self._largest_reward)
        self._largest_reward = float(largest)
        bonus = _BONUS * (largest or 1) * (np.sqrt(rarest) - 1) * self._are_new(rollout, seen)
        result = copy.copy(rollout)
        result.rewards = rollout.rewards + bonus.astype(np.float32)
        return result

    def _things(self, seen: Observation) -> np.ndarray:
        """[steps, envs, things]: whether each is in view."""
        parts = [seen[key] != 0 for key in self._flags]
        for key, weights in self._grids.items():
            steps, envs = seen[key].shape[:2]
            kinds = (seen[key].astype(np.int64) @ weights % _CELL_KINDS).reshape(steps, envs, -1)
            parts.append(np.zeros((steps, envs, _CELL_KINDS), bool))
            np.put_along_axis(parts[-1], kinds, True, 2)
        return np.concatenate(parts, 2)

    def _are_new(self, rollout: Rollout, seen: Observation) -> np.ndarray:
        are_new = np.zeros_like(rollout.ended)
        for (step, env), ended in np.ndenumerate(rollout.ended):
            views = self._views[int(rollout.env_ids[env])]
            if ended:
                views.clear()
            view = hash(tuple(x[step, env].tobytes() for x in seen.values()))
            are_new[step, env] = not (ended or view in views)
            views.add(view)
        return are_new
