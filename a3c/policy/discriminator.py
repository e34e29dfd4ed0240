"""The network that tells demonstrated steps from a policy's own."""

import torch
from torch import Tensor, nn

from a3c.config.settings import NetworkSettings
from a3c.envs.task import Task
from a3c.policy.encoders import build_encoder
from a3c.policy.layers import mlp, orthogonal, tanh
from a3c.policy.normalizer import Tensors, join_vectors


class Discriminator(nn.Module):
    """Gives the log-odds, [B], that each step of a batch comes from the demonstrations."""

    def __init__(self, task: Task, settings: NetworkSettings) -> None:
        super().__init__()
        codec, actions, hidden = task.observations, task.actions, settings.hidden_size
        self._codec, self._sizes = codec, actions.sizes
        self._bounded = actions.bounded
        self.encoder = build_encoder(codec, settings) if codec.has_images else None
        seen = self.encoder.width if self.encoder else codec.parts["vector"][0][0]
        self.judge = nn.Sequential(
            mlp(seen + sum(actions.sizes) + actions.continuous_width + 1, hidden, 2, tanh),
            orthogonal(nn.Linear(hidden, 1), 0.1),
        )

    def forward(self, inputs: Tensors, actions: Tensor, terminated: Tensor) -> Tensor:
        parts = [
            self.encoder(inputs) if self.encoder else join_vectors(self._codec, inputs)["vector"]
        ]
        for i, size in enumerate(self._sizes):  # one-hot
            parts.append(actions[:, i, None] == torch.arange(size, device=actions.device))
        continuous = actions[:, len(self._sizes) :]
        # The env saw them clipped, and an unclipped sample would give the policy away.
        parts.append(continuous.clamp(-1, 1) if self._bounded else continuous)
        parts.append(terminated[:, None])
        logits: Tensor = self.judge(torch.cat([x.float() for x in parts], 1))
        return logits.squeeze(1)
