"""The network of the actor-critic algorithms."""

from typing import Any

import torch
from torch import Tensor, nn

from a3c.config.settings import ActorCriticSettings, NetworkSettings
from a3c.envs.spaces.observations import MASK
from a3c.envs.task import Task
from a3c.policy.distributions import Categorical, Gaussian, Mixed
from a3c.policy.encoders import Activations, Encoder, build_encoder
from a3c.policy.layers import orthogonal
from a3c.policy.network import Network
from a3c.policy.normalizer import RunningStatistics, Tensors

Distribution = Categorical | Gaussian | Mixed

_VALUE_MEMORY = 50_000  # steps; returns change as the policy does


class AdaptationState(nn.Module):
    """What algorithms/adaptation.py has measured. A model from before it starts afresh."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("policy_share", torch.tensor(0.3))
        self.register_buffer("termination_rate", torch.zeros(()))
        self.register_buffer("telling_episodes", torch.zeros(()))
        self.register_buffer("is_curious", torch.ones(()))
        self.register_load_state_dict_pre_hook(_keep_unsaved)


def _keep_unsaved(module: nn.Module, saved: Tensors, prefix: str, *_: Any) -> None:
    saved.setdefault(prefix + "is_curious", torch.zeros(()))  # it has a policy to lose
    for name, value in module.named_buffers():
        saved.setdefault(prefix + name, value)


class ActorCriticNetwork(Network):
    """Encoder, optional LSTM, and two linear heads. Values come out in standardised units."""

    def __init__(
        self,
        task: Task,
        settings: NetworkSettings,
        heads: ActorCriticSettings,
        encoder: Encoder | None = None,
    ) -> None:
        super().__init__(task, settings)
        codec, actions = task.observations, task.actions
        self.encoder = encoder or build_encoder(codec, settings)
        width = self.encoder.width
        # A small critic learns better alone; a CNN or an LSTM costs too much to have twice.
        alone = not (codec.has_images or settings.recurrent)
        self.critic_encoder = build_encoder(codec, settings) if alone else None
        self.lstm = nn.LSTMCell(width, settings.hidden_size) if settings.recurrent else None
        if self.lstm:
            width = settings.hidden_size
            self.state_size = 2 * width
            # An open forget gate lets the first gradients reach back in time.
            self.lstm.bias_ih.data[width : 2 * width] = 1
        self._sizes, self._temperature = actions.sizes, heads.eval_temperature
        self.actor = orthogonal(nn.Linear(width, sum(self._sizes) + actions.continuous_width), 0.01)
        # A brake that starts half on would hide what the other actions do.
        self.actor.bias.data[sum(self._sizes) :] = torch.from_numpy(actions.neutral)
        self.critic = orthogonal(nn.Linear(width, 1), 0.0)
        log_std = torch.full((actions.continuous_width,), heads.initial_std).log()
        self.log_std = nn.Parameter(log_std) if actions.continuous_width else None
        self.value_statistics = RunningStatistics((), heads.min_value_std)
        self.value_statistics.memory = _VALUE_MEMORY
        self.adaptation = AdaptationState()
        self._needed_statistics = [self.value_statistics] if heads.normalize_values else []
        if settings.normalize_observations:
            self._needed_statistics += self.normalizer.statistics()

    @property
    def has_statistics(self) -> bool:
        return all(statistics.count for statistics in self._needed_statistics)

    def preprocess(self, observation: Tensors) -> Tensors:
        """The inputs of `forward`. No gradient step changes them."""
        inputs = self.normalizer.forward(observation)
        if MASK in observation:
            inputs[MASK] = observation[MASK]
        return inputs

    def forward(
        self,
        inputs: Tensors,
        state: Tensor,
        ended: Tensor | None = None,
        known: Activations | None = None,
        with_values: bool = True,
    ) -> tuple[Distribution, Tensor, Tensor]:
        """Distribution, values and the last state.

        Takes one step of a batch, or T steps as T * B rows with `ended` ([T, B]) marking the
        steps that finished an episode. Without `with_values`, the values mean nothing.
        """
        if (mask := inputs.get(MASK)) is not None:
            inputs = {name: x for name, x in inputs.items() if name != MASK}
        features = self.encoder(inputs, known)
        if self.lstm:
            features, state = self._recur(self.lstm, features, state, ended)
        outputs = self.actor(features)
        distribution = self._distribution(outputs, mask)
        if not with_values:
            return distribution, outputs, state
        if self.critic_encoder:
            features = self.critic_encoder(inputs)
        return distribution, self.critic(features).squeeze(1), state

    def _distribution(self, outputs: Tensor, mask: Tensor | None) -> Distribution:
        if self.log_std is None:
            return Categorical(outputs, self._sizes, mask)
        log_std = self.log_std.clamp(-5, 2)
        if not self._sizes:
            return Gaussian(outputs, log_std)
        logits, means = outputs.split([sum(self._sizes), len(log_std)], 1)
        return Mixed(Categorical(logits, self._sizes, mask), Gaussian(means, log_std))

    @staticmethod
    def _recur(
        lstm: nn.LSTMCell, features: Tensor, state: Tensor, ended: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        size = lstm.hidden_size
        hidden, cell = state[:, :size], state[:, size : 2 * size]
        if ended is None:
            hidden, cell = lstm(features, (hidden, cell))
            return hidden, torch.cat([hidden, cell], 1)
        outputs = []
        for row, keep in zip(features.split(len(state)), (~ended).unsqueeze(2), strict=True):
            hidden, cell = lstm(row, (hidden, cell))
            outputs.append(hidden)
            hidden, cell = hidden * keep, cell * keep
        return torch.cat(outputs), torch.cat([hidden, cell], 1)

    def act(self, observation: Tensors, state: Tensor, greedy: bool) -> tuple[Tensor, Tensor]:
        distribution, _, state = self.forward(
            self.preprocess(observation), state, with_values=False
        )
        self._temper(distribution)
        return distribution.mode() if greedy else distribution.sample(), state

    def value(self, observation: Tensors, state: Tensor) -> Tensor:
        """In the reward's own units."""
        return self.value_statistics.restore(self.forward(self.preprocess(observation), state)[1])

    def assess(self, observation: Tensors, state: Tensor) -> Tensors:
        distribution, values, _ = self.forward(self.preprocess(observation), state)
        found = {"value": self.value_statistics.restore(values)}
        if choices := self._temper(distribution):
            found["probabilities"] = choices.probabilities()
        return found

    def _temper(self, distribution: Distribution) -> Categorical | None:
        """Makes its discrete choices those that are played outside training, and returns them."""
        choices = distribution.choices if isinstance(distribution, Mixed) else distribution
        if not isinstance(choices, Categorical):
            return None
        if self._temperature != 1:
            choices.log_probs = (choices.log_probs / self._temperature).log_softmax(2)
        return choices
