"""TD3 (Fujimoto et al. 2018): DDPG with twin critics, a delayed actor and smoothed targets."""

import torch
from torch import Tensor

from a3c.algorithms.ddpg import DDPG

_TARGET_NOISE = 0.2
_TARGET_NOISE_CLIP = 0.5


class TD3(DDPG):
    critics = 2
    actor_delay = 2

    def smooth(self, target_actions: Tensor) -> Tensor:
        noise = _TARGET_NOISE * torch.randn_like(target_actions)
        return (target_actions + noise.clamp(-_TARGET_NOISE_CLIP, _TARGET_NOISE_CLIP)).clamp(-1, 1)
