"""What a rollout's rewards tell, and what to learn from while they tell nothing."""

import numpy as np
import torch
from torch import Tensor

from a3c import returns
from a3c.envs.actions import ActionCodec
from a3c.envs.spaces import ObservationCodec
from a3c.experience.rollout import Rollout
from a3c.policy.normalizer import ObservationNormalizer

_SAME = 0.999  # a correlation
_FADING = 0.9  # of an action's credit for each later step


def reward_density(rollout: Rollout, actions: ActionCodec) -> float:
    """The share of steps that pay something unusual. A mere cost on actions tells nothing."""
    rewards = rollout.rewards[~rollout.idle]
    counts = np.unique(rewards, return_counts=True)[1]
    if len(counts) < 2:
        return 0.0
    if actions.continuous:
        reals = actions.centre + actions.radius * rollout.actions[~rollout.idle]
        sizes = np.abs(reals.clip(actions.low, actions.high))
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
        # Of flags and of a grid's cells, the rarest view is seldom on the way to anything.
        boxes = [leaf.columns for leaf in leaves if leaf.description["kind"] == "box"]
        self._columns = [n for box in boxes for n in range(box.start, box.stop)]
        self.is_possible = bool(self._columns) and normalizer.enabled

    def advantages(self, rollout: Rollout, device: torch.device) -> Tensor:
        """Standardised, with a row for each step of each env."""
        seen = {key: torch.from_numpy(rollout.observations[key]) for key in self._keys}
        inputs = self._normalizer.forward({k: x.flatten(0, 1).to(device) for k, x in seen.items()})
        distances = inputs["vector"][:, self._columns].norm(dim=1).view(-1, rollout.envs)
        goes_on = torch.from_numpy(~rollout.ended).to(device)
        gains = distances.diff(dim=0) * goes_on
        sums = returns.gae(gains, _FADING * goes_on, torch.zeros_like(distances), 1).flatten()
        return (sums - sums.mean()) / (sums.std(correction=0) + 1e-8)
