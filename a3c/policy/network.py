"""What every network offers to the tester, a loaded policy and the optimizer."""

import abc
from typing import NamedTuple

import torch
from torch import Tensor, nn

from a3c.config.learning import NetworkSettings
from a3c.envs.spaces.observations import Observation
from a3c.envs.task import Task
from a3c.policy.normalizer import ObservationNormalizer, Tensors

# A last submodule of this name, such as GAIL's discriminator, is only used for learning. It has a
# loss of its own, and a model may gain or lose it when another algorithm loads the model.
AUXILIARY = "auxiliary"


class Insight(NamedTuple):
    """The network's outputs for one observation, to be drawn beside the env."""

    bars: Tensor  # action probabilities, action values or continuous actions
    caption: str
    value: Tensor | None


class Network(nn.Module, abc.ABC):
    state_size = 0  # of the recurrent state, which is [batch, state_size]
    # From the values that it learned to the rewards' units. A loaded model's rules set them.
    value_scale, value_offset = 1.0, 0.0

    def __init__(self, task: Task, settings: NetworkSettings) -> None:
        super().__init__()
        self.normalizer = ObservationNormalizer(task, settings)

    @abc.abstractmethod
    def act(self, observation: Tensors, state: Tensor, greedy: bool) -> tuple[Tensor, Tensor]:
        """Choose actions for B envs, as a test does.

        Args:
            observation: A tensor of B rows for each part of the observation, not normalised.
            state: The recurrent state, [B, state_size].
            greedy: Whether to take the likeliest actions, instead of sampling.

        Returns:
            The actions, [B, action width], and the next recurrent state.
        """

    def assess(self, observation: Tensors, state: Tensor) -> Tensors:
        """Return a batch's `value`, [B], and any discrete actions' `probabilities`."""
        return {}

    def in_reward_units(self, values: Tensor) -> Tensor:
        return values * self.value_scale + self.value_offset

    def inspect(self, observation: Tensors, state: Tensor) -> Insight:
        found = {name: x[0] for name, x in self.assess(observation, state).items()}
        if "probabilities" in found:
            return Insight(found["probabilities"], "probability", found.get("value"))
        action = self.act(observation, state, greedy=True)[0][0].float()
        return Insight(action, "action", found.get("value"))

    def groups(self) -> dict[str, nn.Module]:
        """The parts that take gradient steps, each with its own loss."""
        if not hasattr(self, AUXILIARY):
            return {"all": self}
        own = (x for name, x in self.named_parameters() if not name.startswith(f"{AUXILIARY}."))
        return {"all": nn.ParameterList(own), AUXILIARY: self.get_submodule(AUXILIARY)}

    def initial_state(self, batch: int) -> Tensor:
        return torch.zeros(batch, self.state_size, dtype=torch.float32, device=self.device)

    def forget(self, state: Tensor, ended: Tensor) -> Tensor:
        """Clear the recurrent state, [B, state_size], of the envs that have `ended`, [B]."""
        return state.masked_fill(ended.unsqueeze(1), 0)

    @property
    def device(self) -> torch.device:
        return next(self.buffers()).device


def as_tensors(observation: Observation, device: torch.device | str = "cpu") -> Tensors:
    return {name: torch.from_numpy(x).to(device) for name, x in observation.items()}
