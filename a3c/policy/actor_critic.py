"""The network of A3C, PPO and IMPALA."""

import torch
from torch import Tensor, nn

from a3c.config.settings import Settings
from a3c.envs.task import Task
from a3c.policy import rl_a3c
from a3c.policy.distributions import Choices, Gaussian
from a3c.policy.encoders import build_encoder, orthogonal, tanh
from a3c.policy.network import Insight, Network
from a3c.policy.normalizer import RunningStatistics, Tensors

Distribution = Choices | Gaussian


class ActorCritic(Network):
    """Encoder, optional LSTM, and two linear heads. Values come out in standardised units."""

    def __init__(self, task: Task, settings: Settings) -> None:
        super().__init__(task, settings)
        codec, actions = task.observations, task.actions
        self.brightness = rl_a3c.Brightness() if settings.model == "rl-a3c" else None
        self.encoder = rl_a3c.Encoder() if self.brightness else build_encoder(codec, settings, tanh)
        width = self.encoder.width
        # A small critic learns better alone; a CNN or an LSTM costs too much to have twice.
        alone = not (codec.has_images or settings.recurrent)
        self.critic_encoder = build_encoder(codec, settings, tanh) if alone else None
        self.lstm = nn.LSTMCell(width, settings.hidden_size) if settings.recurrent else None
        if self.lstm:
            width = settings.hidden_size
            self.state_size = 2 * width + (self.brightness.state_size if self.brightness else 0)
            # An open forget gate lets the first gradients reach back in time.
            self.lstm.bias_ih.data[width : 2 * width] = 1
        self._sizes = [] if actions.continuous else actions.sizes
        self.actor = orthogonal(nn.Linear(width, sum(self._sizes) or actions.width), 0.01)
        self.critic = orthogonal(nn.Linear(width, 1), 0.0)
        log_std = torch.full((actions.width,), settings.initial_std).log()
        self.log_std = nn.Parameter(log_std) if not self._sizes else None
        self.value_statistics = RunningStatistics((), settings.min_value_std)
        self._needed_statistics = [self.value_statistics] if settings.normalize_values else []
        if settings.normalize_observations:
            self._needed_statistics += self.normalizer.statistics()

    @property
    def has_statistics(self) -> bool:
        return all(statistics.count for statistics in self._needed_statistics)

    def forward(
        self,
        observation: Tensors,
        state: Tensor,
        ended: Tensor | None = None,
        *,
        with_values: bool = True,
    ) -> tuple[Distribution, Tensor, Tensor]:
        """Distribution, values and the last state.

        Takes one step of a batch, or T steps as T * B rows with `ended` ([T, B]) marking the
        steps that finished an episode. Without `with_values`, the values mean nothing.
        """
        inputs = self.normalizer(observation)
        if self.brightness:
            frames, averages = self.brightness(observation["image0"], state)
            inputs = {"image0": frames}
        features = self.encoder(inputs)
        if self.lstm:
            features, state = self._recur(self.lstm, features, state, ended)
        if self.brightness:
            state = torch.cat([state, averages], 1)
        outputs = self.actor(features)
        if self.critic_encoder and with_values:
            features = self.critic_encoder(inputs)
        values = self.critic(features).squeeze(1)
        if self.log_std is None:
            return Choices(outputs, self._sizes), values, state
        return Gaussian(outputs, self.log_std.clamp(-5, 2)), values, state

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

    def forget(self, state: Tensor, ended: Tensor) -> Tensor:
        cleared = super().forget(state, ended)
        if self.brightness:
            kept = self.brightness.state_size
            cleared[:, -kept:] = state[:, -kept:]
        return cleared

    def act(self, observation: Tensors, state: Tensor, greedy: bool) -> tuple[Tensor, Tensor]:
        distribution, _, state = self.forward(observation, state, with_values=False)
        return distribution.mode() if greedy else distribution.sample(), state

    def value(self, observation: Tensors, state: Tensor) -> Tensor:
        """In the reward's own units."""
        return self.value_statistics.restore(self.forward(observation, state)[1])

    def inspect(self, observation: Tensors, state: Tensor) -> Insight:
        distribution, value = self.forward(observation, state)[0], self.value(observation, state)
        if isinstance(distribution, Gaussian):
            return Insight(distribution.mean[0], "mean action", value[0])
        rows = zip(distribution.log_probs[0].exp(), self._sizes, strict=True)
        return Insight(torch.cat([row[:size] for row, size in rows]), "probability", value[0])
