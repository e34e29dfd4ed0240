"""TD3 (Fujimoto et al. 2018): DDPG with twin critics, a delayed actor and smoothed targets."""

import torch
from torch import Tensor

from a3c.algorithms.base import Presets
from a3c.algorithms.ddpg import DDPG
from a3c.rules.base import Rule

# Its targets move half as often as DDPG's, so they move about twice as far.
PRESETS: Presets = {**DDPG.presets, "default": {**DDPG.presets["default"], "polyak": 0.0396}}


class TargetSmoothing(Rule):
    """Carried out by `TD3.target_noise`."""

    name = "target-smoothing"
    summary = "adds noise of std {rule.std:g}, clipped to {rule.clip:g}, to the target actions"
    std, clip = 0.2, 0.5


class TD3(DDPG):
    presets = PRESETS
    own_rules = (*DDPG.own_rules, TargetSmoothing)
    paper_rules = (*DDPG.paper_rules, TargetSmoothing.name, "random-warmup")
    critics = 2
    compilable = True
    actor_delay = 2

    def target_noise(self, actions: Tensor) -> Tensor | None:
        if TargetSmoothing.name not in self.context.rules:
            return None
        noise = TargetSmoothing.std * torch.randn_like(actions)
        return noise.clamp(-TargetSmoothing.clip, TargetSmoothing.clip)
