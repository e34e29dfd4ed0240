"""The network of the actor-critic algorithms."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from a3c.config.learning import ActorCriticSettings, NetworkSettings
from a3c.envs.spaces.observations import MASK
from a3c.envs.task import Task
from a3c.policy.distributions import Categorical, Distribution, Gaussian, Mixed
from a3c.policy.encoders import Activations, Encoder, build_encoder
from a3c.policy.layers import action_head, orthogonal
from a3c.policy.network import Network
from a3c.policy.normalizer import RunningStatistics, Tensors
from a3c.policy.sets import EntityHead

VALUE_MEMORY = 50_000  # steps that the value statistics remember, since returns change
# Under the rule reward-prediction, a head predicts each of these events with each discount.
PREDICTED_EVENTS, PREDICTION_DISCOUNTS = ("gain", "loss", "termination"), (0.6, 0.9)
PREDICTIONS = len(PREDICTED_EVENTS) * len(PREDICTION_DISCOUNTS)


class Outputs(NamedTuple):
    """What the network gives for N rows of B envs."""

    distribution: Distribution  # of the actions
    values: Tensor  # standardised, [N]
    state: Tensor  # recurrent, after the last step, [B, state_size]
    predictions: Tensor | None = None  # of the rule reward-prediction, [N, PREDICTIONS]


class ActorCriticNetwork(Network):
    """Encoder, optional LSTM, and two linear heads. Values come out in standardised units."""

    has_value = True  # False where the critic needs more than one agent's observation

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
        # A small critic learns better with its own encoder; a second CNN or LSTM costs too much.
        alone = not (codec.has_images or settings.recurrent)
        self.critic_encoder = build_encoder(codec, settings) if alone else None
        self.lstm = nn.LSTMCell(width, settings.hidden_size) if settings.recurrent else None
        if self.lstm:
            width = settings.hidden_size
            self.state_size = 2 * width
            # An open forget gate lets the first gradients reach back in time.
            self.lstm.bias_ih.data[width : 2 * width] = 1
        self._sizes, self._temperature = actions.sizes, heads.eval_temperature
        self._threshold = heads.eval_threshold
        self.actor: nn.Linear | EntityHead
        if actions.picks_entity:
            self.actor = EntityHead(self.encoder.entity_width, width, settings.entity_size)
        else:
            sizes = [*self._sizes, *[1] * actions.continuous_width]
            self.actor = action_head(width, sizes, settings.ordinal_actions)
            # Continuous actions start at the env's own 0, so that a brake, say, starts released.
            self.actor.bias.data[sum(self._sizes) :] = torch.from_numpy(actions.neutral)
        self.board_head: nn.Module | None = None  # adds to the logits, in a board game
        self.critic = orthogonal(nn.Linear(width, 1), 0.0)
        predicts = heads.predict_rewards
        self.reward_head = orthogonal(nn.Linear(width, PREDICTIONS), 0.0) if predicts else None
        log_std = torch.full((actions.continuous_width,), heads.initial_std).log()
        self.log_std = nn.Parameter(log_std) if actions.continuous_width else None
        self.value_statistics = RunningStatistics((), heads.min_value_std)
        self.value_statistics.memory = VALUE_MEMORY
        self._needed_statistics = [self.value_statistics] if heads.normalize_values else []
        if settings.normalize_observations:
            self._needed_statistics += self.normalizer.statistics()

    @property
    def has_statistics(self) -> bool:
        return all(statistics.count for statistics in self._needed_statistics)

    def critic_parameters(self) -> list[nn.Parameter]:
        """The parameters that only the critic uses."""
        parts = self.critic, self.critic_encoder
        return [x for part in parts if part is not None for x in part.parameters()]

    def preprocess(self, observation: Tensors) -> Tensors:
        """Normalise an observation into the inputs of `forward`. No trained weight takes part."""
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
    ) -> Outputs:
        """Run one step of B envs, or T steps as T * B rows in time-major order.

        Args:
            inputs: From `preprocess`.
            state: The recurrent state before the first step, [B, state_size].
            ended: For T steps, which of them ended an episode, [T, B].
            known: What `encoder.convolve` gave for these inputs with the same weights.
            with_values: If False, the critic is skipped and the values mean nothing.
        """
        if (mask := inputs.get(MASK)) is not None:
            inputs = {name: x for name, x in inputs.items() if name != MASK}
        features, entities = self.encoder.encode(inputs, known)
        if self.lstm:
            features, state = self._recur(self.lstm, features, state, ended)
        if entities is None:
            outputs = self.actor(features)
            outputs = self.board_head(inputs, outputs) if self.board_head else outputs
            distribution = self._distribution(outputs, mask)
        else:
            outputs = self.actor(features, entities)
            distribution = Categorical(outputs, [outputs.shape[1]], mask)
        predictions = self.reward_head(features) if self.reward_head else None
        if not with_values:
            return Outputs(distribution, outputs, state, predictions)
        if self.critic_encoder:
            features = self.critic_encoder(inputs)
        return Outputs(distribution, self.critic(features).squeeze(1), state, predictions)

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
        distribution, _, state, _ = self.forward(
            self.preprocess(observation), state, with_values=False
        )
        self._temper(distribution)
        return distribution.mode() if greedy else distribution.sample(), state

    def value(self, observation: Tensors, state: Tensor) -> Tensor:
        """Return the state values, [B], for the rewards as they are learned from."""
        values = self.forward(self.preprocess(observation), state).values
        return self.value_statistics.restore(values)

    def assess(self, observation: Tensors, state: Tensor) -> Tensors:
        distribution, values, *_ = self.forward(self.preprocess(observation), state)
        values = self.in_reward_units(self.value_statistics.restore(values))
        found = {"value": values} if self.has_value else {}
        if discrete := self._temper(distribution):
            found["probabilities"] = discrete.probabilities()
        return found

    def _temper(self, distribution: Distribution) -> Categorical | None:
        """Apply the evaluation temperature and threshold to the discrete part, and return that."""
        discrete = distribution.discrete if isinstance(distribution, Mixed) else distribution
        if not isinstance(discrete, Categorical):
            return None
        if self._temperature != 1:
            discrete.log_probs = (discrete.log_probs / self._temperature).log_softmax(2)
        if self._threshold:
            floor = discrete.log_probs.amax(2, keepdim=True) + math.log(self._threshold)
            kept = discrete.log_probs.where(discrete.log_probs >= floor, -1e9)
            discrete.log_probs = kept.log_softmax(2)
        return discrete
