"""The network of random search: a linear policy or a small MLP, and many variants of it at once."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from a3c.config.learning import NetworkSettings
from a3c.envs.spaces.observations import MASK
from a3c.envs.task import Task
from a3c.errors import BadInput
from a3c.policy.distributions import Categorical
from a3c.policy.layers import mlp, orthogonal, tanh
from a3c.policy.network import Network
from a3c.policy.normalizer import Tensors, join_vectors

Layers = list[tuple[Tensor, Tensor]]  # weights [envs, inputs, outputs], biases [envs, 1, outputs]
_BIAS_STD = 0.1  # small, because the quick gain of a constant action hides that of feedback


class SearchNetwork(Network):
    """It has no randomness of its own, so `greedy` changes nothing."""

    def __init__(self, task: Task, settings: NetworkSettings) -> None:
        super().__init__(task, settings)
        if settings.encoder is not None:
            raise BadInput("ARS varies a linear policy or an MLP; drop --encoder")
        if task.observations.sets:
            raise BadInput("ARS cannot read a set or a graph; use another --algo, such as ppo")
        self._sizes, self._continuous_width = task.actions.sizes, task.actions.continuous_width
        self._codec = task.observations
        inputs = sum(math.prod(shape) for shape, _ in task.observations.parts.values())
        self.hidden = mlp(inputs, settings.hidden_size, settings.layers, tanh)
        width = settings.hidden_size if settings.layers else inputs
        self.actor = orthogonal(nn.Linear(width, sum(self._sizes) + self._continuous_width), 0.0)

    def act(self, observation: Tensors, state: Tensor, greedy: bool) -> tuple[Tensor, Tensor]:
        outputs = self.actor(self.hidden(self._inputs(observation)))
        return self._actions(outputs, observation), state

    def perturbation_stds(self) -> Tensor:
        """A std for each parameter, flat, at which the outputs of all layers vary equally."""
        parts = []
        for layer in (x for x in self.modules() if isinstance(x, nn.Linear)):
            weights = torch.full_like(layer.weight, layer.in_features**-0.5)
            parts += [weights.flatten(), _BIAS_STD * weights[:, 0]]
        return torch.cat(parts)

    def variants(self, changes: Tensor) -> Layers:
        """A perturbed copy of the layers for each row of `changes`, [envs, parameters]."""
        own = list(self.parameters())
        parts = changes.split([x.numel() for x in own], 1)
        moved = [x.detach() + part.view(-1, *x.shape) for x, part in zip(own, parts, strict=True)]
        pairs: Iterable[tuple[Tensor, Tensor]] = zip(moved[::2], moved[1::2], strict=True)
        return [(weights.mT.contiguous(), bias[:, None]) for weights, bias in pairs]

    def act_as(self, variants: Layers, observation: Tensors) -> Tensor:
        """Return each env's action, chosen by that env's variant."""
        x = self._inputs(observation)[:, None]
        for depth, (weights, bias) in enumerate(variants):
            x = torch.baddbmm(bias, x.tanh() if depth else x, weights)
        return self._actions(x[:, 0], observation)

    def _inputs(self, observation: Tensors) -> Tensor:
        inputs = join_vectors(self._codec, self.normalizer.forward(observation))
        parts = [x.flatten(1) for x in inputs.values()]
        return torch.cat(parts, 1) if parts[1:] else parts[0]

    def _actions(self, outputs: Tensor, observation: Tensors) -> Tensor:
        if not self._sizes:
            return outputs
        scores, continuous = outputs.split([sum(self._sizes), self._continuous_width], 1)
        discrete = Categorical(scores, self._sizes, observation.get(MASK)).mode()
        return torch.cat([discrete.float(), continuous], 1) if self._continuous_width else discrete
