"""The network of random search: a linear policy or a small MLP, and many variants of it at once."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from a3c.config.settings import NetworkSettings
from a3c.envs.spaces.observations import MASK
from a3c.envs.task import Task
from a3c.errors import BadInput
from a3c.policy.distributions import Categorical
from a3c.policy.layers import mlp, orthogonal, tanh
from a3c.policy.network import Network
from a3c.policy.normalizer import Tensors

Layers = list[tuple[Tensor, Tensor]]  # weights [envs, inputs, outputs], biases [envs, 1, outputs]
_BIAS_SPREAD = 0.1  # a constant push pays at once, and hides what feedback would pay


class SearchNetwork(Network):
    """It has no randomness of its own, so it plays alike whether greedy or not."""

    def __init__(self, task: Task, settings: NetworkSettings) -> None:
        super().__init__(task, settings)
        if settings.encoder is not None:
            raise BadInput("ARS varies a linear policy or an MLP; drop --encoder")
        self._sizes, self._reals = task.actions.sizes, task.actions.continuous_width
        inputs = sum(math.prod(shape) for shape, _ in task.observations.parts.values())
        self.hidden = mlp(inputs, settings.hidden_size, settings.layers, tanh)
        width = settings.hidden_size if settings.layers else inputs
        self.actor = orthogonal(nn.Linear(width, sum(self._sizes) + self._reals), 0.0)

    def act(self, observation: Tensors, state: Tensor, greedy: bool) -> tuple[Tensor, Tensor]:
        outputs = self.actor(self.hidden(self._inputs(observation)))
        return self._actions(outputs, observation), state

    def spreads(self) -> Tensor:
        """How far to vary each parameter, so that wide and narrow layers' outputs vary alike."""
        parts = []
        for layer in (x for x in self.modules() if isinstance(x, nn.Linear)):
            weights = torch.full_like(layer.weight, layer.in_features**-0.5)
            parts += [weights.flatten(), _BIAS_SPREAD * weights[:, 0]]
        return torch.cat(parts)

    def variants(self, changes: Tensor) -> Layers:
        """Its layers once for each row of `changes`, which is laid out like its parameters."""
        own = list(self.parameters())
        parts = changes.split([x.numel() for x in own], 1)
        moved = [x.detach() + part.view(-1, *x.shape) for x, part in zip(own, parts, strict=True)]
        pairs: Iterable[tuple[Tensor, Tensor]] = zip(moved[::2], moved[1::2], strict=True)
        return [(weights.mT.contiguous(), bias[:, None]) for weights, bias in pairs]

    def act_as(self, variants: Layers, observation: Tensors) -> Tensor:
        """Each env's action by its own variant."""
        x = self._inputs(observation)[:, None]
        for depth, (weights, bias) in enumerate(variants):
            x = torch.baddbmm(bias, x.tanh() if depth else x, weights)
        return self._actions(x[:, 0], observation)

    def _inputs(self, observation: Tensors) -> Tensor:
        parts = [x.flatten(1) for x in self.normalizer.forward(observation).values()]
        return torch.cat(parts, 1) if parts[1:] else parts[0]

    def _actions(self, outputs: Tensor, observation: Tensors) -> Tensor:
        if not self._sizes:
            return outputs
        scores, reals = outputs.split([sum(self._sizes), self._reals], 1)
        choices = Categorical(scores, self._sizes, observation.get(MASK)).mode()
        return torch.cat([choices.float(), reals], 1) if self._reals else choices
