"""A learner's way to the shared model. This is where gradients reach the shared weights."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from a3c.config.settings import Settings
from a3c.errors import TrainingFailed
from a3c.policy.network import Network
from a3c.policy.normalizer import Moments, RunningStatistics, Tensors
from a3c.shared.flat import parameter_names
from a3c.shared.model import SharedModel
from a3c.shared.optimizers import optimizer_step
from a3c.shared.whitening import Whitener

_FIRST_LR_SHARE = 0.02
_FINAL_LR_SHARE = 0.1
_MOST_SKIPS_IN_A_ROW = 50


class Team:
    """The processes that must take identical steps. Outside MPI each is a team of one."""

    rank = 0
    size = 1

    def average(self, gradient: Tensor) -> None:
        """Replace the gradient by the team's mean."""

    def gather(self, value: Any) -> list[Any]:
        """Every member's value, in the same order for all."""
        return [value]

    def collect(self, value: Any) -> list[Any]:
        """Every member's value on rank 0, and an empty list elsewhere."""
        return [value]

    def deal(self, make: Callable[[int], Any]) -> Any:
        """Rank 0 makes a value for each rank; each gets its own."""
        return make(0)

    def broadcast(self, value: Any) -> Any:
        """Rank 0's value."""
        return value

    def copy_from_lead(self, tensor: Tensor) -> None:
        """Overwrite the tensor with rank 0's."""


@dataclass
class _Group:
    parameters: list[nn.Parameter]
    gradient_views: list[Tensor]
    gradient: Tensor
    weights: Tensor  # shared
    moments: list[Tensor]
    updates: np.ndarray
    whiteners: list[tuple[slice, Whitener]]
    own_updates: int = 0
    skips_in_a_row: int = 0


class Parameters:
    """Keeps `network` as a private copy of the shared model, and writes its gradients back."""

    def __init__(
        self,
        network: Network,
        model: SharedModel,
        settings: Settings,
        writer: int = 0,
        team: Team | None = None,
        beat: Callable[[], None] = lambda: None,
    ) -> None:
        self.team = team or Team()
        self.version = 0  # updates that the private copy has seen
        self.skipped = 0  # gradients that were not finite
        self._model, self._settings, self._writer = model, settings, writer
        self._beat = beat
        self.lr = settings.lr
        self._shared = model.weights
        self._shared_network = copy.deepcopy(network).cpu()
        model.layout.bind(self._shared_network, self._shared)
        self._network = network
        self._private = model.layout.flatten(network)
        self._spans: dict[nn.Module, slice] = {}

        gradient = torch.zeros_like(self._private)
        moments = model.moments if settings.shared_optimizer else torch.zeros_like(model.moments)
        self._groups = {}
        for group, names in model.groups.items():
            span = model.layout.span(names)
            trained = [name for name in names if network.get_parameter(name).requires_grad]
            self._groups[group] = _Group(
                [network.get_parameter(name) for name in trained],
                [model.layout.view(gradient, name) for name in trained],
                gradient[span],
                self._shared[span],
                list(moments[:, span]),
                model.updates(group),
                [
                    (model.layout.place(name, span), Whitener(network.get_parameter(name).shape))
                    for name in trained
                    if settings.whiten and network.get_parameter(name).dim() > 1
                ],
            )
        self.pull()

    def pull(self) -> None:
        """Refresh the private copy."""
        self.version = self._model.version
        self._private.copy_(self._shared)

    def follow_schedule(self, steps: int) -> None:
        settings = self._settings
        self.lr = settings.lr
        if settings.ramp_steps:
            # Each worker's whitening learns from that worker's gradients alone.
            own_steps = steps / settings.worker_count
            self.lr *= min(_FIRST_LR_SHARE + own_steps / settings.ramp_steps, 1)
        if settings.anneal_steps:
            self.lr *= 1 - (1 - _FINAL_LR_SHARE) * min(steps / settings.anneal_steps, 1)
        if settings.decay_steps:
            self.lr /= math.sqrt(1 + steps / settings.decay_steps)

    def step(self, loss: Tensor, group: str = "all") -> float:
        """One optimizer step on the shared weights, with no lock. Returns the gradient's norm."""
        self._beat()
        part = self._groups[group]
        gradients = torch.autograd.grad(loss, part.parameters, materialize_grads=True)
        torch._foreach_copy_(part.gradient_views, gradients)
        gradient = part.gradient.cpu()
        self.team.average(gradient)

        # One NaN would reach every worker, so the norm is checked before the write.
        norm = math.sqrt(gradient.dot(gradient))
        if not math.isfinite(norm):
            self._skip(part)
            return norm
        part.skips_in_a_row = 0
        for place, whiten in part.whiteners:
            whiten(gradient[place])
        if norm > self._settings.max_grad_norm:
            gradient.mul_(self._settings.max_grad_norm / norm)

        part.updates[self._writer] += 1
        part.own_updates += 1
        count = int(part.updates.sum()) if self._settings.shared_optimizer else part.own_updates
        optimizer_step(
            part.weights, gradient, part.moments, count, self.lr, self._settings.momentum
        )
        return norm

    def _skip(self, part: _Group) -> None:
        self.skipped += 1
        part.skips_in_a_row += 1
        if part.skips_in_a_row >= _MOST_SKIPS_IN_A_ROW:
            raise TrainingFailed(
                f"{part.skips_in_a_row} gradients in a row were non-finite; lower --lr, "
                "and check the size of the rewards (--clip-rewards) and any encoder of your own"
            )

    def observe(self, samples: Tensors) -> None:
        """Add batches to the shared statistics that their keys name."""
        own = {name: Moments.of(batch) for name, batch in samples.items()}
        for member in self.team.gather(own):
            for name, moments in member.items():
                statistics = self._shared_network.get_submodule(name)
                assert isinstance(statistics, RunningStatistics)
                if math.isfinite(moments.variance.sum()):
                    statistics.merge(moments)

    def blend(self, target: nn.Module, source: nn.Module, share: float) -> None:
        """Move the one shared copy of a target network towards its source."""
        self._shared[self._span(target)].lerp_(self._shared[self._span(source)], share)

    def _span(self, part: nn.Module) -> slice:
        if part not in self._spans:
            self._spans[part] = self._model.layout.span(parameter_names(self._network, part))
        return self._spans[part]
