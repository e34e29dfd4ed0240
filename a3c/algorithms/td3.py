"""TD3 (Fujimoto et al. 2018): DDPG with twin critics, a delayed actor and smoothed targets."""

import torch
from torch import Tensor

from a3c.algorithms.ddpg import DDPG
from a3c.policy.normalizer import Tensors

_TARGET_NOISE = 0.2
_TARGET_NOISE_CLIP = 0.5


class TD3(DDPG):
    critics = 2
    actor_delay = 2

    def target_actions(self, inputs: Tensors) -> Tensor:
        actions = super().target_actions(inputs)
        noise = _TARGET_NOISE * torch.randn_like(actions)
        return (actions + noise.clamp(-_TARGET_NOISE_CLIP, _TARGET_NOISE_CLIP)).clamp(-1, 1)
