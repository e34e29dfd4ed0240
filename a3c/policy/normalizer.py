"""Running statistics that live in the model, so they are shared and saved with its weights."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from a3c.envs.spaces import ObservationCodec

Tensors = dict[str, Tensor]
CLIP = 10.0


class Moments(NamedTuple):
    samples: int
    mean: Tensor
    variance: Tensor

    @classmethod
    def of(cls, batch: Tensor) -> "Moments":
        # Squares of real-valued inputs can overflow float32; those of pixels cannot.
        batch = batch.double() if batch.is_floating_point() else batch.float()
        mean = batch.mean(0)
        return cls(len(batch), mean.cpu(), (batch - mean).square_().mean(0).cpu())


class RunningStatistics(nn.Module):
    count: Tensor
    mean: Tensor
    std: Tensor
    scale: Tensor  # 1 / std, with a floor under std

    def __init__(self, shape: Sequence[int], min_std: float | Tensor, scale: float = 1.0) -> None:
        super().__init__()
        self._min_std = torch.as_tensor(min_std, dtype=torch.float64)
        self.register_buffer("count", torch.zeros(()))
        self.register_buffer("mean", torch.zeros(tuple(shape)))
        self.register_buffer("std", torch.ones(tuple(shape)))
        self.register_buffer("scale", torch.full(tuple(shape), scale))

    def merge(self, batch: Moments) -> None:
        """Blend in a batch. A race can lose a batch, but every value written is a valid one."""
        total = float(self.count) + batch.samples
        weight = batch.samples / total
        mean = self.mean.double()
        shift = batch.mean - mean
        variance = (1 - weight) * (self.std.double().square() + weight * shift.square())
        std = (variance + weight * batch.variance).sqrt()
        self.mean.copy_(mean + weight * shift)
        self.std.copy_(std)
        self.scale.copy_(std.maximum(self._min_std).reciprocal())
        self.count.fill_(total)

    def forward(self, x: Tensor) -> Tensor:
        return x.to(torch.float32, copy=True).sub_(self.mean).mul_(self.scale)

    def restore(self, standardised: Tensor) -> Tensor:
        return standardised / self.scale + self.mean


class ObservationNormalizer(nn.Module):
    """Centres and scales each input, each pixel included. When off, bytes are divided by 255."""

    def __init__(self, codec: ObservationCodec, enabled: bool, min_std: float) -> None:
        super().__init__()
        self.enabled = enabled
        self.parts = nn.ModuleDict()
        for name, (shape, dtype) in codec.parts.items():
            floor = torch.full(shape, max(min_std, 1.0) if dtype == "uint8" else min_std)
            for leaf in codec.leaves:
                if leaf.part == name and leaf.description["kind"] != "box":
                    floor[leaf.columns] = 0.5  # a rare flag must not become a huge input
            self.parts[name] = RunningStatistics(shape, floor, 1 / 255 if dtype == "uint8" else 1.0)

    def forward(self, observation: Tensors) -> Tensors:
        scaled = {name: part.forward(observation[name]) for name, part in self.parts.items()}
        if self.enabled:
            for x in scaled.values():
                x.clamp_(-CLIP, CLIP)
        return scaled

    def statistics(self) -> list[RunningStatistics]:
        return [part for part in self.parts.values() if isinstance(part, RunningStatistics)]

    def samples(self, observation: Tensors) -> Tensors:
        """A batch, keyed by the module of the network that should learn its statistics."""
        return {f"normalizer.parts.{name}": x for name, x in observation.items() if self.enabled}
