"""Networks that learn action values. Target copies are part of the model."""

import copy
import math
from typing import TypeVar

import torch
from torch import Tensor, nn

from a3c.config.learning import NetworkSettings
from a3c.envs.spaces.observations import MASK
from a3c.envs.task import Task
from a3c.policy.distributions import Gaussian, masked
from a3c.policy.encoders import build_encoder
from a3c.policy.layers import action_head, mlp, normed_relu, orthogonal, relu
from a3c.policy.network import Insight, Network
from a3c.policy.normalizer import Tensors, join_vectors
from a3c.policy.sets import EntityHead

Part = TypeVar("Part", bound=nn.Module)
LOG_STD_RANGE = -10, 2
TEST_EPSILON = 0.01  # DQN's share of random actions when a test samples


def frozen_copy(module: Part) -> Part:
    return copy.deepcopy(module).requires_grad_(False)


def random_choices(actions: Tensor, size: int, mask: Tensor | None) -> Tensor:
    """Random legal actions, shaped like `actions`, [B, 1]."""
    if mask is None:
        return torch.randint_like(actions, size)
    return masked(torch.rand(mask.shape, device=mask.device), mask).argmax(1, keepdim=True)


class ActionValues(nn.Module):
    """A value for each action, as a state value plus advantages (Wang et al. 2016)."""

    def __init__(self, task: Task, settings: NetworkSettings) -> None:
        super().__init__()
        self.encoder = build_encoder(task.observations, settings, normed_relu)
        sizes = 1, task.actions.sizes[0]
        self.head = action_head(self.encoder.width, sizes, settings.ordinal_actions)

    def forward(self, inputs: Tensors) -> Tensor:
        outputs: Tensor = self.head(self.encoder(inputs))
        value, advantages = outputs[:, :1], outputs[:, 1:]
        return value + advantages - advantages.mean(1, keepdim=True)


class EntityValues(nn.Module):
    """`ActionValues` for actions that pick an entity."""

    def __init__(self, task: Task, settings: NetworkSettings, key: str) -> None:
        super().__init__()
        self.encoder, self._key = build_encoder(task.observations, settings, normed_relu), key
        self.head = orthogonal(nn.Linear(self.encoder.width, 1), 0.01)
        self.advantages = EntityHead(
            self.encoder.entity_width, self.encoder.width, settings.entity_size
        )

    def forward(self, inputs: Tensors) -> Tensor:
        features, entities = self.encoder.encode(inputs)
        real = inputs[self._key][..., 0]
        advantages = self.advantages(features, entities) * real
        mean = advantages.sum(1, keepdim=True) / real.sum(1, keepdim=True).clamp(min=1)
        values: Tensor = self.head(features) + advantages - mean
        return values


class QNetwork(Network):
    def __init__(self, task: Task, settings: NetworkSettings) -> None:
        super().__init__(task, settings)
        picked = task.observations.picked
        self.q = (
            EntityValues(task, settings, picked.key) if picked else ActionValues(task, settings)
        )
        self.q_target = frozen_copy(self.q)

    def groups(self) -> dict[str, nn.Module]:
        return {"q": self.q}

    def _values(self, observation: Tensors) -> Tensor:
        return masked(self.q(self.normalizer(observation)), observation.get(MASK))

    def act(self, observation: Tensors, state: Tensor, greedy: bool) -> tuple[Tensor, Tensor]:
        values = self._values(observation)
        actions = values.argmax(1, keepdim=True)
        if not greedy:
            explore = torch.rand_like(values[:, :1]) < TEST_EPSILON
            random = random_choices(actions, values.shape[1], observation.get(MASK))
            actions = torch.where(explore, random, actions)
        return actions, state

    def assess(self, observation: Tensors, state: Tensor) -> Tensors:
        values = self._values(observation)
        legal = (values > -math.inf).float()
        value, best = values.max(1)
        greedy = (torch.arange(values.shape[1], device=best.device) == best[:, None]).float()
        random = legal / legal.sum(1, keepdim=True)
        probabilities = greedy + TEST_EPSILON * (random - greedy)
        return {"value": self.in_reward_units(value), "probabilities": probabilities}

    def inspect(self, observation: Tensors, state: Tensor) -> Insight:
        values = self.in_reward_units(self._values(observation)[0])
        legal = values.isfinite()
        advantages = torch.where(legal, values - values[legal].mean(), 0)
        return Insight(advantages, "advantage", values.max())


class Critic(nn.Module):
    """Gives one or two estimates of each action's value, [estimates, B]."""

    def __init__(self, task: Task, settings: NetworkSettings, estimates: int) -> None:
        super().__init__()
        codec = self._codec = task.observations
        plain = not (codec.has_images or codec.sets) and settings.encoder is None
        self.encoder = None if plain else build_encoder(codec, settings, relu)
        inputs = self.encoder.width if self.encoder else codec.parts["vector"][0][0]
        layers = settings.layers or 1  # a linear one would prefer the same action everywhere
        self.estimates = nn.ModuleList(
            nn.Sequential(
                mlp(inputs + task.actions.width, settings.hidden_size, layers, relu),
                orthogonal(nn.Linear(settings.hidden_size, 1), 0.1),
            )
            for _ in range(estimates)
        )

    def forward(self, inputs: Tensors, actions: Tensor, first_only: bool = False) -> Tensor:
        features = (
            self.encoder(inputs) if self.encoder else join_vectors(self._codec, inputs)["vector"]
        )
        joined = torch.cat([features, actions], 1)
        estimates = list(self.estimates)[: 1 if first_only else None]
        return torch.stack([estimate(joined).squeeze(1) for estimate in estimates])


class Temperature(nn.Module):
    def __init__(self, initial: float) -> None:
        super().__init__()
        self.log = nn.Parameter(torch.tensor(math.log(initial)))


class ControlNetwork(Network):
    """An actor for continuous actions, and its critics."""

    def __init__(self, task: Task, settings: NetworkSettings, outputs: int, critics: int) -> None:
        super().__init__(task, settings)
        encoder = build_encoder(task.observations, settings, relu)
        self.actor = nn.Sequential(encoder, orthogonal(nn.Linear(encoder.width, outputs), 0.01))
        self.critic = Critic(task, settings, critics)
        self.critic_target = frozen_copy(self.critic)

    def groups(self) -> dict[str, nn.Module]:
        return {"critic": self.critic, "actor": self.actor}

    def assess(self, observation: Tensors, state: Tensor) -> Tensors:
        actions, _ = self.act(observation, state, greedy=True)
        values = self.critic(self.normalizer(observation), actions).amin(0)
        return {"value": self.in_reward_units(values)}


def _match_reward_range(network: nn.Module, weights: Tensors, *_: object) -> None:
    """Values that were learned with no record of the rewards may lie anywhere."""
    if hasattr(network, "reward_range"):
        weights.setdefault("reward_range", torch.tensor([-1e20, 1e20]))
    else:
        weights.pop("reward_range", None)


class DeterministicNetwork(ControlNetwork):
    def __init__(
        self, task: Task, settings: NetworkSettings, critics: int, bounded: bool = False
    ) -> None:
        super().__init__(task, settings, task.actions.width, critics)
        self.actor_target = frozen_copy(self.actor)
        if bounded:
            self.register_buffer("reward_range", torch.zeros(2))
        self.register_load_state_dict_pre_hook(_match_reward_range)

    def act(self, observation: Tensors, state: Tensor, greedy: bool) -> tuple[Tensor, Tensor]:
        return self.actor(self.normalizer(observation)).tanh(), state


class SquashedGaussianNetwork(ControlNetwork):
    def __init__(self, task: Task, settings: NetworkSettings, temperature: float) -> None:
        super().__init__(task, settings, 2 * task.actions.width, critics=2)
        self.temperature = Temperature(temperature)

    def groups(self) -> dict[str, nn.Module]:
        return super().groups() | {"temperature": self.temperature}

    def gaussian(self, inputs: Tensors) -> Gaussian:
        mean, log_std = self.actor(inputs).chunk(2, 1)
        return Gaussian(mean, log_std.clamp(*LOG_STD_RANGE))

    def act(self, observation: Tensors, state: Tensor, greedy: bool) -> tuple[Tensor, Tensor]:
        gaussian = self.gaussian(self.normalizer(observation))
        return (gaussian.mode() if greedy else gaussian.sample()).tanh(), state
