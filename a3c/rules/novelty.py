"""Novelty as the policy's objective, while there is no reward to learn from."""

import torch
from torch import Tensor

from a3c import returns
from a3c.envs.task import Task
from a3c.experience.rollout import Rollout
from a3c.policy.network import as_tensors
from a3c.rules.base import Rule, Setup
from a3c.rules.exploration import SparseRewardPhase
from a3c.rules.measurements import has_reward_signal


class NoveltyAdvantages(Rule):
    """Replaces the advantages of a rollout that has no reward signal by gains in novelty.

    Novelty is the distance of the standardised Box inputs from their running mean, so it needs no
    model and no critic of its own. The mean follows the agent, which must therefore keep moving.
    The critic still learns the env's rewards.
    """

    name, needs = "novelty-advantages", SparseRewardPhase.name
    summary = "sparse phase: seeks unusual inputs if rewards give no signal"
    discount = 0.9
    until = 0.5  # of a limit; the rewards need the rest to undo what it has taught

    @classmethod
    def applies(cls, run: Setup) -> bool:
        return bool(_box_keys(run.task)) and run.settings["normalize_observations"]

    def advantages(self, advantages: Tensor, rollout: Rollout) -> Tensor:
        task, network = self.context.task, self.context.weights.network
        is_allowed = SparseRewardPhase.allows_intrinsic_rewards(self.context)
        is_allowed &= self.context.optimizer.progress <= self.until
        replaces = (
            is_allowed and rollout.valid.any() and not has_reward_signal(rollout, task.actions)
        )
        self.metrics["novelty_advantages"] = float(replaces)
        if not replaces:
            return advantages
        keys = [leaf.key for leaf in task.observations.leaves if not leaf.image]
        vectors = as_tensors({key: rollout.observations[key] for key in keys}, advantages.device)
        inputs = network.normalizer({key: x.flatten(0, 1) for key, x in vectors.items()})
        boxes = torch.cat([inputs[key] for key in _box_keys(task)], 1)
        novelty = boxes.norm(dim=1).view(-1, rollout.envs)
        continues = torch.from_numpy(~rollout.ended).to(advantages.device)
        gains, no_values = novelty.diff(dim=0) * continues, torch.zeros_like(novelty)
        sums = returns.gae(gains, self.discount * continues, no_values, lam=1).flatten()
        valid = sums[torch.from_numpy(rollout.valid).flatten().to(sums.device)]
        return (sums - valid.mean()) / (valid.std(correction=0) + 1e-8)


def _box_keys(task: Task) -> list[str]:
    leaves = task.observations.leaves
    return [leaf.key for leaf in leaves if not leaf.image and leaf.description["kind"] == "box"]
