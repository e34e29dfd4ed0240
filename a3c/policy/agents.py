"""The network for an env with several agents: its policies behind the interface of one."""

import copy
import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from a3c.config.settings import Settings
from a3c.envs.roster import AGENT, KNOWS_ROLE, STATE, key_prefix, without_prefix
from a3c.envs.task import Task
from a3c.policy.actor_critic import ActorCriticNetwork, Outputs
from a3c.policy.boards import BoardHead, cells_of_actions
from a3c.policy.distributions import Categorical, Distribution, Gaussian, Mixed
from a3c.policy.encoders import Activations, Encoded, Encoder
from a3c.policy.layers import mlp, normed_relu, orthogonal
from a3c.policy.normalizer import CLIP, RunningStatistics, Tensors

_HEAD_FILTERS = 32
_ROLE = "told role"  # an input of `RoleEncoder`: the agent, one-hot, or zeros if it is not told


class RoleEncoder(Encoder):
    """Scales and shifts an encoder's features for each agent (FiLM, Perez et al. 2018).

    All agents start alike, and come to differ only as far as that pays.
    """

    def __init__(self, encoder: Encoder, agents: int) -> None:
        super().__init__()
        self.encoder, self.width, self.entity_width = encoder, encoder.width, encoder.entity_width
        self.scales = nn.Parameter(torch.zeros(agents, self.width))
        self.shifts = nn.Parameter(torch.zeros(agents, self.width))
        self.seat: int | None = None  # for inputs that do not say which agent they are from

    def encode(self, inputs: Tensors, known: Activations | None = None) -> Encoded:
        own = {key: x for key, x in inputs.items() if key != _ROLE}
        features, entities = self.encoder.encode(own, known)
        if _ROLE in inputs:
            features = features * (1 + inputs[_ROLE] @ self.scales) + inputs[_ROLE] @ self.shifts
        elif self.seat is not None:
            features = features * (1 + self.scales[self.seat]) + self.shifts[self.seat]
        return features, entities

    def forward(self, inputs: Tensors, known: Activations | None = None) -> Tensor:
        return self.encode(inputs, known)[0]


class CentralCritic(nn.Module):
    """The part of an agent's value that the env's global state adds, as in MAPPO."""

    def __init__(self, state_size: int, agents: int, settings: Settings) -> None:
        super().__init__()
        shape = settings.network
        self.statistics = RunningStatistics((state_size,), shape.min_observation_std)
        layers = max(shape.layers, 1)
        self.body = mlp(state_size + agents, shape.hidden_size, layers, normed_relu)
        self.head = orthogonal(nn.Linear(shape.hidden_size, 1), 0.0)

    def forward(self, state: Tensor, agent: Tensor) -> Tensor:
        values: Tensor = self.head(self.body(torch.cat([state, agent], 1)))
        return values.squeeze(1)


class AgentsNetwork(ActorCriticNetwork):
    """An actor-critic network for each policy. Each row gets the outputs of its own agent's.

    Every row passes through all of them, so that shapes are fixed and minibatches can mix rows.
    The action columns of the other policies get a constant distribution, which adds nothing to any
    gradient. The policies share only the scale of their values.
    """

    def __init__(self, task: Task, members: Sequence[ActorCriticNetwork], settings: Settings):
        nn.Module.__init__(self)  # the layers are those of the members
        assert task.agents
        roster, first = task.agents, members[0]
        self._task, self._roster, self._members = task, roster, list(members)
        self._prefixes = [key_prefix(i, len(members)) for i in range(len(members))]
        self.has_roles = roster.hides_roles and settings.agents.agent_indication
        log_stds = [x.log_std.detach() for x in members if x.log_std is not None]
        self.log_std = nn.Parameter(torch.cat(log_stds)) if log_stds else None
        for member, own in zip(members, task.members, strict=True):
            if (
                roster.takes_turns
                and settings.agents.board_head
                and (found := cells_of_actions(own))
            ):
                member.board_head = BoardHead(*found, _HEAD_FILTERS)
            if member.log_std is not None:  # the rules expect one log_std, so it stands here
                member.log_std.requires_grad_(False)
            for name in ("encoder", "critic_encoder") if self.has_roles else ():
                if encoder := getattr(member, name):
                    setattr(member, name, RoleEncoder(encoder, len(roster.names)))
        self.members = nn.ModuleList(members)
        self.central_critic = None
        if roster.state_size and settings.agents.central_critic:
            self.central_critic = CentralCritic(roster.state_size, len(roster.names), settings)
        self.value_statistics = copy.deepcopy(first.value_statistics)
        self._normalizes = settings.network.normalize_observations
        self._normalizes_values = settings.flat["normalize_values"]
        self._temperature, self._threshold = first._temperature, first._threshold
        self.state_size = max(member.state_size for member in members)
        # What the algorithm asks of a network's parts.
        self.encoder = Encoder()
        self.critic_encoder = Encoder() if first.critic_encoder else None
        self.normalizer: Any = _Samples(self)
        self._policy_of_seat: Tensor
        table = functional.one_hot(torch.tensor(roster.policies)).float()
        self.register_buffer("_policy_of_seat", table, persistent=False)

    @property
    def has_statistics(self) -> bool:
        """Some agents may be rare, so this does not wait for every policy's observations."""
        if self._normalizes_values:
            return bool(self.value_statistics.count)
        return any(member.has_statistics for member in self._members)

    def critic_parameters(self) -> list[nn.Parameter]:
        central = self.central_critic.parameters() if self.central_critic else ()
        return [*(x for member in self._members for x in member.critic_parameters()), *central]

    def preprocess(self, observation: Tensors) -> Tensors:
        inputs = {key: observation[key] for key in (AGENT, KNOWS_ROLE)}
        for member, prefix in zip(self._members, self._prefixes, strict=True):
            own = member.preprocess(without_prefix(observation, prefix))
            inputs |= {prefix + key: x for key, x in own.items()}
        if self.central_critic:
            state = self.central_critic.statistics(observation[STATE])
            inputs[STATE] = state.clamp(-CLIP, CLIP) if self._normalizes else state
        return inputs

    def forward(
        self,
        inputs: Tensors,
        state: Tensor,
        ended: Tensor | None = None,
        known: Activations | None = None,
        with_values: bool = True,
    ) -> Outputs:
        role = {_ROLE: inputs[AGENT] * inputs[KNOWS_ROLE]} if self.has_roles else {}
        outputs = [
            member.forward(without_prefix(inputs, prefix) | role, state, ended, None, with_values)
            for member, prefix in zip(self._members, self._prefixes, strict=True)
        ]
        distributions, values, states, predictions = zip(*outputs, strict=True)
        prediction = predictions[0]
        if len(outputs) == 1:
            value, state = values[0], states[0]
            distribution = self._join(distributions, [None])
        else:
            owners = (inputs[AGENT] @ self._policy_of_seat).split(1, 1)  # each [rows, 1]
            distribution = self._join(distributions, [x > 0 for x in owners])
            value = _select([x[:, 0] for x in owners], values) if with_values else values[0]
            if self.state_size:
                state = _select([x[: len(state)] for x in owners], states)
            if prediction is not None:
                prediction = _select(owners, predictions)
        if with_values and self.central_critic:
            value = value + self.central_critic(inputs[STATE], inputs[AGENT])
        return Outputs(distribution, value, state, prediction)

    def _join(self, parts: Sequence[Distribution], owners: Sequence[Tensor | None]) -> Distribution:
        """Put the policies' distributions side by side. `owners` say whose each row is."""
        logits, means, log_stds = [], [], []
        for part, is_own, member, log_std in zip(
            parts, owners, self._task.members, self._log_stds(), strict=True
        ):
            if isinstance(part, Categorical) and is_own is None:
                return part
            if not isinstance(part, Gaussian):
                table = (part.discrete if isinstance(part, Mixed) else part).log_probs
                if is_own is not None:  # the other rows always take the first action
                    certain = torch.zeros_like(table[:1, :1, :1])
                    certain = functional.pad(certain, (0, table.shape[2] - 1), value=-1e9)
                    table = table.where(is_own.unsqueeze(2), certain)
                logits += [table[:, i, :size] for i, size in enumerate(member.actions.sizes)]
            if not isinstance(part, Categorical):
                mean = (part.continuous if isinstance(part, Mixed) else part).mean
                log_std = log_std.clamp(-5, 2).expand_as(mean)
                means.append(mean if is_own is None else mean.where(is_own, 0))
                log_stds.append(log_std if is_own is None else log_std.where(is_own, 0))
        if not means:
            return Categorical(torch.cat(logits, 1), self._task.actions.sizes)
        continuous = Gaussian(torch.cat(means, 1), torch.cat(log_stds, 1))
        if not logits:
            return continuous
        return Mixed(Categorical(torch.cat(logits, 1), self._task.actions.sizes), continuous)

    def _log_stds(self) -> list[Any]:
        """Each policy's part of `log_std`."""
        if self.log_std is None:
            return [None] * len(self._members)
        widths = [member.actions.continuous_width for member in self._task.members]
        ends = itertools.pairwise(itertools.accumulate([0, *widths]))
        return [self.log_std[start:end] for start, end in ends]

    def for_agent(self, seat: int | None) -> ActorCriticNetwork:
        """A copy of one agent's policy, as the network of a single-agent env.

        With None, it is the only policy, and it is not told its role.
        """
        policy = 0 if seat is None else self._roster.policies[seat]
        member = copy.deepcopy(self._members[policy])
        member.value_statistics = self.value_statistics
        member.value_scale, member.value_offset = self.value_scale, self.value_offset
        member.has_value = self.central_critic is None
        if member.log_std is not None:
            member.log_std.data = self._log_stds()[policy].detach().clone()
        for part in member.modules():
            if isinstance(part, RoleEncoder):
                part.seat = seat
        return member

    def samples(self, observation: Tensors) -> Tensors:
        """The inputs for the running statistics. A policy's come from its own rows alone."""
        policies = (observation[AGENT] @ self._policy_of_seat.cpu()).argmax(1)
        samples: Tensors = {}
        for i, (member, prefix) in enumerate(zip(self._members, self._prefixes, strict=True)):
            own = without_prefix(observation, prefix)
            if prefix:
                own = {key: x[policies == i] for key, x in own.items()}
            samples |= {f"members.{i}.{k}": x for k, x in member.normalizer.samples(own).items()}
        if self.central_critic and self._normalizes:
            samples["central_critic.statistics"] = observation[STATE]
        return samples


class _Samples:
    """Stands in for the network's normaliser, of which each member has its own."""

    def __init__(self, network: AgentsNetwork) -> None:
        self.samples = network.samples


def _select(weights: Sequence[Tensor], options: Sequence[Tensor]) -> Tensor:
    """Each row's own option, where exactly one of its `weights` is 1."""
    return torch.stack([w * x for w, x in zip(weights, options, strict=True)]).sum(0)
