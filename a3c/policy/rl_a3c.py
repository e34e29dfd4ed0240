"""rl_a3c_pytorch's network, and the names of its weights."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from a3c.policy.normalizer import Tensors

_PREFIXES = {
    "conv": "encoder.conv",
    "lstm": "lstm",
    "actor_linear": "actor",
    "critic_linear": "critic",
}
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


class Encoder(nn.Module):
    width = 1024

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(1, 32, 5, padding=2)
        self.conv2 = nn.Conv2d(32, 32, 5, padding=1)
        self.conv3 = nn.Conv2d(32, 64, 4, padding=1)
        self.conv4 = nn.Conv2d(64, 64, 3, padding=1)
        for convolution in (self.conv1, self.conv2, self.conv3, self.conv4):
            nn.init.xavier_uniform_(convolution.weight, nn.init.calculate_gain("relu"))

    def forward(self, observation: Tensors) -> Tensor:
        maps = observation["image0"]
        for convolution in self.children():
            maps = functional.max_pool2d(convolution(maps), 2).relu()
        return maps.flatten(1)


def is_state_dict(content: object) -> bool:
    return isinstance(content, dict) and all(
        isinstance(content.get(name), Tensor) for name in ("conv4.weight", "lstm.weight_hh")
    )


def rename(weights: Tensors) -> Tensors:
    """A .dat file's weights under this project's names."""

    def renamed(name: str) -> str:
        old = next((prefix for prefix in _PREFIXES if name.startswith(prefix)), "")
        return _PREFIXES.get(old, "") + name.removeprefix(old)

    return {renamed(name): value for name, value in weights.items()}
