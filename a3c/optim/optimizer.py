"""From a loss to a step. This is where gradients reach the shared weights."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from a3c import torch_internals
from a3c.errors import TrainingFailed
from a3c.optim.pool import GradientPool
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
    weights: Tensor  # shared
    updates: np.ndarray  # shared
    chain: list[Transform]
    pool: GradientPool | None
    own_updates: int = 0
    skips_in_a_row: int = 0


class Optimizer:
    """One learner's way to step the shared model. `ranks` average their gradients first."""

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
        self._pulled_at = -1, 0  # the replica's version, and our own share of it
        self._groups = {}
        network, model = replica.network, state.model
        for name, chain in state.chains().items():
            group = model.groups[name]
            gradient = torch.zeros(group.size, device=network.device)
            self._groups[name] = _Group(
                [network.get_parameter(parameter) for parameter in group.trained],
                gradient,
                [group.view(gradient, parameter) for parameter in group.trained],
                model.weights[group.span],
                model.updates(name),
                chain,
                state.pools.get(name),
            )

    @property
    def lr(self) -> float:
        return self._state.schedule.lr(self.steps)

    @property
    def decay(self) -> float:
        """The share of its full rate to which the schedule has fallen."""
        return self._state.schedule.decay(self.steps)

    @property
    def is_near_the_end(self) -> bool:
        return self._state.schedule.cooling(self.steps) < 1

    def weight_vector(self, value: Callable[[str], float], group: str = "all") -> Tensor:
        """A number for each weight of a group, from its parameter's name."""
        layout = self._state.model.groups[group]
        vector = torch.zeros(layout.size)
        for name in layout.trained:
            vector[layout.place(name)] = value(name)
        return vector

    def take_staleness(self) -> float:
        """The mean number of others' updates between a gradient's weights and its write."""
        seen, self._staleness = self._staleness, []
        return sum(seen) / len(seen) if seen else math.nan

    def step(
        self, loss: Tensor | list[Tensor], group: str = "all", rates: Tensor | None = None
    ) -> float:
        """One step on a group of the shared weights, with no lock. Returns the gradient's norm.

        A list in place of the loss is its gradient by each parameter.
        `rates`, a `weight_vector`, multiplies the learning rate.
        """
        self._heartbeat()
        part = self._groups[group]
        if isinstance(loss, Tensor):
            loss = list(torch.autograd.grad(loss, part.parameters, materialize_grads=True))
        torch_internals.copy_each(part.gradient_views, loss)
        gradient = part.gradient.cpu()
        self._ranks.all_reduce_mean(gradient)

        # One NaN would reach every worker, so the norm is checked before the write.
        norm = math.sqrt(gradient.dot(gradient))
        if math.isfinite(norm):
            self._write(part, gradient, norm, rates)
        else:
            self._skip(part)
        return norm

    def _write(self, part: _Group, gradient: Tensor, norm: float, rates: Tensor | None) -> None:
        part.skips_in_a_row = 0
        self._note_staleness()
        if part.pool:
            if not part.pool.add(gradient):
                return
            norm = math.sqrt(gradient.dot(gradient))
        part.updates[self._writer] += 1
        part.own_updates += 1
        count = int(part.updates.sum()) if self._state.is_shared else part.own_updates
        target = part.weights if rates is None else torch.zeros_like(gradient)
        update = Update(gradient, norm, target, count, self.steps)
        for transform in part.chain:
            transform(update)
        if rates is not None:
            part.weights.addcmul_(target, rates)

    def _note_staleness(self) -> None:
        """A pooled gradient goes out with the very next write, so it grows no staler."""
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
