"""rl_a3c_pytorch's network, with the standardisation that it expects."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from a3c.compat.settings import MODEL
from a3c.config.learning import ActorCriticSettings, NetworkSettings
from a3c.envs.spaces.observations import PLAIN
from a3c.envs.task import Task
from a3c.policy.actor_critic import ActorCriticNetwork, Outputs
from a3c.policy.encoders import Activations, Encoder
from a3c.policy.normalizer import Tensors

_DECAY = 0.9999


class Brightness(nn.Module):
    """Makes frames grey and standardises them by running averages of their mean and deviation.

    Each env has its own averages, so they ride at the end of the recurrent state, together
    with the weight that corrects their bias.
    """

    state_size = 3

    def forward(self, frames: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        red, green, blue = frames.float().unbind(3)
        grey = 0.2989 * red + 0.587 * green + 0.114 * blue
        mean = grey.mean((1, 2))
        std = (grey - mean[:, None, None]).square().mean((1, 2)).sqrt()
        news = torch.stack([mean, std, torch.ones_like(mean)], 1)
        averages, history = state[:, -self.state_size :], []
        for row in news.reshape(news.shape[0] // state.shape[0], -1, self.state_size).unbind():
            averages = _DECAY * averages + (1 - _DECAY) * row
            history.append(averages)
        mean, std, weight = torch.cat(history)[:, :, None, None].unbind(1)
        return ((grey - mean / weight) / (std / weight + 1e-8)).unsqueeze(1), averages


class PoolingEncoder(Encoder):
    width = 1024

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(1, 32, 5, padding=2)
        self.conv2 = nn.Conv2d(32, 32, 5, padding=1)
        self.conv3 = nn.Conv2d(32, 64, 4, padding=1)
        self.conv4 = nn.Conv2d(64, 64, 3, padding=1)
        for convolution in (self.conv1, self.conv2, self.conv3, self.conv4):
            nn.init.xavier_uniform_(convolution.weight, nn.init.calculate_gain("relu"))

    def forward(self, inputs: Tensors, known: Activations | None = None) -> Tensor:
        maps = inputs[PLAIN]
        for convolution in self.children():
            maps = functional.max_pool2d(convolution(maps), 2).relu()
        return maps.flatten(1)


class RlA3cNetwork(ActorCriticNetwork):
    def __init__(self, task: Task, settings: NetworkSettings, heads: ActorCriticSettings) -> None:
        super().__init__(task, settings, heads, PoolingEncoder())
        self.brightness = Brightness()
        self.state_size += Brightness.state_size

    def preprocess(self, observation: Tensors) -> Tensors:
        """Its standardisation depends on the state, so it waits until `forward`."""
        return {PLAIN: observation[PLAIN]} if observation else {}

    def forward(
        self,
        inputs: Tensors,
        state: Tensor,
        ended: Tensor | None = None,
        known: Activations | None = None,
        with_values: bool = True,
    ) -> Outputs:
        frames, averages = self.brightness(inputs[PLAIN], state)
        outputs = super().forward({PLAIN: frames}, state, ended)
        return outputs._replace(state=torch.cat([outputs.state, averages], 1))

    def forget(self, state: Tensor, ended: Tensor) -> Tensor:
        cleared, kept = super().forget(state, ended), Brightness.state_size
        cleared[:, -kept:] = state[:, -kept:]
        return cleared


def network_class(settings: NetworkSettings) -> type[ActorCriticNetwork]:
    return RlA3cNetwork if settings.model == MODEL else ActorCriticNetwork
