"""From a loss to a step. This is where gradients reach the shared weights."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from a3c import torch_internals
from a3c.errors import TrainingFailed
from a3c.optim.accumulation import GradientAccumulator
from a3c.optim.state import OptimizerState
from a3c.optim.transform import Transform, Update
from a3c.shared.communicator import Communicator
from a3c.shared.replica import Replica

_MAX_SKIPS_IN_A_ROW = 50


@dataclass
class _Group:
    parameters: list[nn.Parameter]  # private
    gradient: Tensor  # private
    gradient_views: list[Tensor]
    unscaled_step: Tensor  # private, where the chain writes if the step is yet to be scaled
    weights: Tensor  # shared
    updates: np.ndarray  # shared
    chain: list[Transform]
    accumulator: GradientAccumulator | None
    own_updates: int = 0
    skips_in_a_row: int = 0


class Optimizer:
    """One learner's updates of the shared model. MPI `ranks` average their gradients first."""

    def __init__(
        self,
        replica: Replica,
        state: OptimizerState,
        writer: int,
        ranks: Communicator,
        heartbeat: Callable[[], None] = lambda: None,
    ) -> None:
        self.steps = 0  # the run's count, which the schedule follows
        self.skipped = 0  # gradients that were not finite
        self._state, self._writer, self._ranks, self._heartbeat = state, writer, ranks, heartbeat
        self._replica, self._staleness = replica, list[int]()
        self._pulled_at = -1, 0  # the replica's version, and our own updates by then
        self._groups = {}
        network, model = replica.network, state.model
        for name, chain in state.chains().items():
            for transform in chain:
                transform.compiler = replica.update_compiler
            group = model.groups[name]
            gradient = torch.zeros(group.size, device=network.device)
            self._groups[name] = _Group(
                [network.get_parameter(parameter) for parameter in group.trained],
                gradient,
                [group.view(gradient, parameter) for parameter in group.trained],
                torch.empty(group.size),
                model.weights[group.span],
                model.updates(name),
                chain,
                state.accumulators.get(name),
            )

    @property
    def lr(self) -> float:
        return self._state.schedule.lr(self.steps)

    @property
    def decay(self) -> float:
        """The factor by which the schedule has lowered the learning rate."""
        return self._state.schedule.decay(self.steps)

    @property
    def progress(self) -> float:
        """The share of its step or time limit that the run has used, or 0 if it has neither."""
        return self._state.schedule.progress(self.steps)

    def indicator(self, parameters: Iterable[Tensor], group: str = "all") -> Tensor:
        """A vector over a group's weights that is 1 for these parameters and 0 elsewhere."""
        layout, chosen = self._state.model.groups[group], set(parameters)
        vector = torch.zeros(layout.size)
        for name, parameter in zip(layout.trained, self._groups[group].parameters, strict=True):
            vector[layout.place(name)] = float(parameter in chosen)
        return vector

    def take_staleness(self) -> float:
        """The mean number of updates by others between a weight sync and a gradient's use."""
        seen, self._staleness = self._staleness, []
        return sum(seen) / len(seen) if seen else math.nan

    def step(self, loss: Tensor, group: str = "all", lr_scales: Tensor | None = None) -> float:
        """Update a group of the shared weights, with no lock.

        Args:
            loss: A scalar to minimise.
            group: A key of the network's `groups()`.
            lr_scales: A factor on each weight's learning rate, laid out as `indicator` gives it.

        Returns:
            The gradient's norm, before clipping.
        """
        self.backward(loss, group)
        return self.apply(group, lr_scales)

    def backward(self, loss: Tensor, group: str) -> None:
        """The first half of `step`, which can be compiled: compute the gradient and keep it."""
        part = self._groups[group]
        gradients = torch.autograd.grad(loss, part.parameters, materialize_grads=True)
        torch_internals.copy_each(part.gradient_views, gradients)

    def apply(self, group: str, lr_scales: Tensor | None) -> float:
        """The second half of `step`: pass the gradient that was kept through the chain."""
        self._heartbeat()
        part = self._groups[group]
        gradient = part.gradient.cpu()
        self._ranks.all_reduce_mean(gradient)

        # One NaN would reach every worker, so the norm is checked before the write.
        norm = math.sqrt(gradient.dot(gradient))
        if math.isfinite(norm):
            self._write(part, gradient, norm, lr_scales)
        else:
            self._skip(part)
        return norm

    def _write(self, part: _Group, gradient: Tensor, norm: float, lr_scales: Tensor | None) -> None:
        part.skips_in_a_row = 0
        self._note_staleness()
        if part.accumulator:
            if not part.accumulator.add(gradient):
                return
            norm = math.sqrt(gradient.dot(gradient))
        part.updates[self._writer] += 1
        part.own_updates += 1
        count = sum(part.updates.tolist()) if self._state.is_shared else part.own_updates
        target = part.weights if lr_scales is None else part.unscaled_step.zero_()
        update = Update(gradient, norm, target, count, self.steps)
        for transform in part.chain:
            transform(update)
        if lr_scales is not None:
            part.weights.addcmul_(target, lr_scales)

    def _note_staleness(self) -> None:
        """An accumulated gradient is applied by the very next update, so it grows no staler."""
        version, own = self._replica.version, next(iter(self._groups.values())).own_updates
        if version != self._pulled_at[0]:
            self._pulled_at = version, own
        self._staleness.append(self._state.model.version - version - (own - self._pulled_at[1]))

    def _skip(self, part: _Group) -> None:
        self.skipped += 1
        part.skips_in_a_row += 1
        if part.skips_in_a_row >= _MAX_SKIPS_IN_A_ROW:
            raise TrainingFailed(
                f"{part.skips_in_a_row} gradients in a row were non-finite; lower --lr, "
                "and check the size of the rewards (--clip-rewards) and any encoder of your own"
            )
