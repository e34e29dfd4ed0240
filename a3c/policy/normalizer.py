"""Running statistics that live in the model, so they are shared and saved with its weights."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from a3c.config.learning import NetworkSettings
from a3c.envs.spaces.observations import ObservationCodec
from a3c.envs.spaces.sets import Table
from a3c.envs.task import Task

Tensors = dict[str, Tensor]
CLIP = 10.0
RECENT_SHARE = 0.15  # of a run, which its statistics remember under the rule recent-statistics
# In grey levels. Scenery that seldom changes must not outweigh a small thing that moves.
_MIN_CHANGE_STD, _MIN_SCENERY_STD = 4.0, 32.0
_FAR = 1024  # std from zero, where float32 spends 10 of its 24 bits on the offset
_RESOLUTION = 2.0**-44  # relative precision of a float32 origin plus a float32 mean
_MIN_FLAG_STD = 0.5  # a rare flag must not become a huge input
_MAX_ENTITY_SAMPLES = 4096


class Moments(NamedTuple):
    samples: float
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

    # Older samples fade: those beyond a number, and beyond a share of all so far.
    memory, memory_share = math.inf, 1.0
    outlier_limit = CLIP  # std, to which a sample is clipped before it enters

    def __init__(self, shape: Sequence[int], min_std: float | Tensor, scale: float = 1.0) -> None:
        super().__init__()
        self._min_std = torch.as_tensor(min_std, dtype=torch.float64)
        self.register_buffer("count", torch.zeros(()))
        self.register_buffer("mean", torch.zeros(tuple(shape)))
        self.register_buffer("std", torch.ones(tuple(shape)))
        self.register_buffer("scale", torch.full(tuple(shape), scale))

    @property
    def centre(self) -> Tensor:
        return self.mean.double()

    def merge(self, batch: Moments, weight: Tensor | float | None = None) -> None:
        """Blend in a batch. A race can lose a batch, but every value written is a valid one."""
        total = self.count.double() + batch.samples
        if weight is None:
            remembered = (self.count.double() * self.memory_share).clamp(max=self.memory)
            weight = batch.samples / (remembered + batch.samples)
        mean = self.mean.double()
        shift = batch.mean - mean
        variance = (1 - weight) * (self.std.double().square() + weight * shift.square())
        std = (variance + weight * batch.variance).sqrt()
        self.mean.copy_(mean + weight * shift)
        self.std.copy_(std)
        self.scale.copy_(std.maximum(self._min_std).reciprocal())
        self.count.copy_(total)

    def forward(self, x: Tensor) -> Tensor:
        return x.to(torch.float32, copy=True).sub_(self.mean).mul_(self.scale)

    def restore(self, standardised: Tensor) -> Tensor:
        """The inverse of `forward`."""
        return standardised / self.scale + self.mean


class WideStatistics(RunningStatistics):
    """For float64 inputs, such as a timestamp, whose changes float32 may be too coarse to hold.

    An input that lies many std from zero gets an origin. That is subtracted in float64, and
    the statistics are those of the remainder.
    """

    origin: Tensor

    def __init__(self, shape: Sequence[int], min_std: float | Tensor, scale: float = 1.0) -> None:
        super().__init__(shape, min_std, scale)
        self.register_buffer("origin", torch.zeros(tuple(shape)))

    @property
    def needs_float64(self) -> Tensor:
        """The inputs that rounding to float32 would change noticeably."""
        return (self.origin + self.mean).abs() * self.scale > 2 * _FAR

    @property
    def centre(self) -> Tensor:
        return self.origin.double() + self.mean

    def merge(self, batch: Moments, weight: Tensor | float | None = None) -> None:
        first = batch.mean * (batch.mean.abs() > _FAR * batch.variance.sqrt())
        self.origin.copy_(first.where(self.count == 0, self.origin))
        super().merge(batch._replace(mean=batch.mean - self.origin), weight)
        centre, is_far = self.centre, self.mean.abs() > _FAR * self.std
        self.origin.copy_(centre.where(is_far, self.origin))
        self.mean.copy_((centre - self.origin).where(is_far, self.mean))
        # A constant must look the same when a deployed policy gets it as float32.
        size = self.origin.abs()
        is_constant = self.std < _RESOLUTION * size
        self.scale.copy_(self.scale.minimum(_FAR / size).where(is_constant, self.scale))

    def forward(self, x: Tensor) -> Tensor:
        return (x.double() - self.origin).float().sub_(self.mean).mul_(self.scale)


class FrameDifferences(nn.Module):
    """Subtracts from each frame of a stack the next one. The newest stays, so nothing is lost."""

    _has_next: Tensor

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        has_next = torch.ones(tuple(shape), dtype=torch.uint8)
        has_next[..., -1] = 0
        self.register_buffer("_has_next", has_next.flatten()[:-1], persistent=False)

    def forward(self, stacks: Tensor) -> Tensor:
        # One flat shift is several times as fast as slicing the short last axis.
        flat = stacks.flatten(1)  # on the CPU if it is for the statistics, wherever the module is
        following = nn.functional.pad(flat[:, 1:] * self._has_next.to(flat.device), (0, 1))
        signed = flat.short() if flat.dtype == torch.uint8 else flat  # an export feeds floats
        return (signed - following).view_as(stacks)


def join_vectors(codec: ObservationCodec, named: Tensors) -> Tensors:
    """From an observation's named parts to "image0", "image1"... and one concatenated "vector"."""
    groups: dict[str, list[Tensor]] = {part: [] for part in codec.parts}
    for leaf in codec.leaves:
        if leaf.key in named:
            groups[leaf.part].append(named[leaf.key])
    return {part: torch.cat(x, 1) if x[1:] else x[0] for part, x in groups.items() if x}


def _statistics_of(table: Table, min_std: float) -> RunningStatistics:
    floor = torch.full((table.width,), _MIN_FLAG_STD)
    for field in table.fields:
        if field.description["kind"] == "box":
            floor[field.columns] = min_std
    kind = WideStatistics if table.dtype == "float64" else RunningStatistics
    statistics = kind(floor[table.measured].shape, floor[table.measured])
    # A feature that one entity in n has lies sqrt(n) std from the mean, and is no outlier.
    statistics.outlier_limit = 10 * CLIP
    return statistics


def _some(rows: Tensor) -> Tensor:
    """A random choice of rows. Their number is a power of two, so that few shapes are compiled."""
    count = min(1 << len(rows).bit_length() >> 1, _MAX_ENTITY_SAMPLES)
    return rows[torch.randperm(len(rows))[:count]]


class ObservationNormalizer(nn.Module):
    """Standardises each input, each pixel included. When off, it only divides bytes by 255.

    It takes and returns a tensor of B rows for each named part of the observation. The entities of
    a set share their statistics, which padding never enters.
    """

    def __init__(self, task: Task, settings: NetworkSettings) -> None:
        super().__init__()
        codec, frames, min_std = task.observations, task.frames, settings.min_observation_std
        self.enabled = settings.normalize_observations
        self._codec = codec
        self._has_one_vector = sum(not leaf.image for leaf in codec.leaves) == 1
        self._boards = [x.columns for x in codec.leaves if "board" in x.description]
        self.differences = None
        if self.enabled and settings.frame_differences and frames and frames.stack > 1:
            self.differences = FrameDifferences(frames.shape)
        self.parts = nn.ModuleDict()
        for name, (shape, dtype) in codec.parts.items():
            floor = torch.full(shape, max(min_std, 1.0) if dtype == "uint8" else min_std)
            for leaf in codec.leaves:
                is_flags = leaf.description["kind"] != "box" or "board" in leaf.description
                if leaf.part == name and is_flags:
                    floor[leaf.columns] = _MIN_FLAG_STD
            if self.differences:
                floor.clamp_(min=_MIN_CHANGE_STD)[..., -1].clamp_(min=_MIN_SCENERY_STD)
            kind = WideStatistics if dtype == "float64" else RunningStatistics
            self.parts[name] = kind(shape, floor, 1 / 255 if dtype == "uint8" else 1.0)
        self._tables = {f"table{n}": x for n, x in enumerate(codec.tables) if x.feature_count}
        self.tables = nn.ModuleDict(
            {k: _statistics_of(x, min_std) for k, x in self._tables.items()}
        )

    def forward(self, observation: Tensors) -> Tensors:
        """The observation may leave out any image or set, or all the other parts."""
        inputs = self._inputs(observation)
        scaled = {name: self.parts[name].forward(x) for name, x in inputs.items()}
        if self.enabled:
            # A board is only scaled, since a piece must look the same in every cell.
            for columns in self._boards if "vector" in scaled else ():
                statistics: Any = self.parts["vector"]
                scaled["vector"][:, columns] += (statistics.mean * statistics.scale)[columns]
            for x in scaled.values():
                x.clamp_(-CLIP, CLIP)
        tables = {x.key: observation[x.key] for x in self._codec.tables if x.key in observation}
        for name, table in self._tables.items():
            if (rows := tables.get(table.key)) is not None:
                x, real = (
                    self.tables[name].forward(rows[..., table.measured]),
                    rows[..., :1].float(),
                )
                x = (x.clamp(-CLIP, CLIP) if self.enabled else x)[..., : table.feature_count] * real
                tables[table.key] = torch.cat(
                    [real, x, rows[..., table.features.stop :].float()], 2
                )
        return tables | {
            leaf.key: part if leaf.image or self._has_one_vector else part[:, leaf.columns]
            for leaf in self._codec.leaves
            if (part := scaled.get(leaf.part)) is not None
        }

    def statistics(self) -> list[RunningStatistics]:
        """Those that any observation adds to. A set may be empty for a long time."""
        return [part for part in self.parts.values() if isinstance(part, RunningStatistics)]

    @property
    def has_seen_illegal_entities(self) -> bool:
        """Whether the env's mask may have forbidden an entity that an action could pick."""
        picked = self._codec.picked
        names = [k for k, x in self._tables.items() if picked and x is picked.entities]
        return any(self.tables[name].get_buffer("std")[-1] > 0 for name in names)

    def samples(self, observation: Tensors) -> Tensors:
        """The observation as `Replica.update_statistics` takes it."""
        inputs = self._inputs(observation) if self.enabled else {}
        samples = {f"normalizer.parts.{name}": x for name, x in inputs.items()}
        for name, table in self._tables.items() if self.enabled else ():
            rows = observation[table.key]
            samples[f"normalizer.tables.{name}"] = _some(rows[rows[..., 0] != 0][:, table.measured])
        return samples

    def _inputs(self, observation: Tensors) -> Tensors:
        joined = join_vectors(self._codec, observation)
        return {k: self.differences(x) for k, x in joined.items()} if self.differences else joined
