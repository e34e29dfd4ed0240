"""The network that tells demonstrated steps from a policy's own."""

import torch
from torch import Tensor, nn

from a3c.config.learning import NetworkSettings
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
        self.encoder = build_encoder(codec, settings) if codec.has_images or codec.sets else None
        seen = self.encoder.width if self.encoder else codec.parts["vector"][0][0]
        if self.encoder and actions.picks_entity:  # it sees the entity, in place of its number
            seen, self._sizes = seen + self.encoder.entity_width, []
        self.judge = nn.Sequential(
            mlp(seen + sum(self._sizes) + actions.continuous_width + 1, hidden, 2, tanh),
            orthogonal(nn.Linear(hidden, 1), 0.1),
        )

    def forward(self, inputs: Tensors, actions: Tensor, terminated: Tensor) -> Tensor:
        if self.encoder:
            features, entities = self.encoder.encode(inputs)
        else:
            features, entities = join_vectors(self._codec, inputs)["vector"], None
        parts = [features]
        if entities is not None:
            is_picked = actions == torch.arange(entities.shape[1], device=actions.device)
            parts.append((entities * is_picked[:, :, None]).sum(1))
            actions = actions[:, 1:]
        for i, size in enumerate(self._sizes):  # one-hot
            parts.append(actions[:, i, None] == torch.arange(size, device=actions.device))
        continuous = actions[:, len(self._sizes) :]
        # The env saw them clipped, and an unclipped sample would give the policy away.
        parts.append(continuous.clamp(-1, 1) if self._bounded else continuous)
        parts.append(terminated[:, None])
        logits: Tensor = self.judge(torch.cat([x.float() for x in parts], 1))
        return logits.squeeze(1)
