"""The optimizer's chain, and its state: in shared memory and in model files."""

from collections.abc import Callable, Container
from typing import Any

import numpy as np
import torch
from torch import Tensor

from a3c.config.learning import OptimizerSettings
from a3c.optim.accumulation import GradientAccumulator
from a3c.optim.adaptive import Adam, RmsProp, Sgd
from a3c.optim.clip import ClipNorm, Scale
from a3c.optim.schedule import Schedule
from a3c.optim.transform import Transform
from a3c.optim.whiten import Matrix, Whiten
from a3c.shared.flat import ParameterGroup
from a3c.shared.memory import Fields, SharedBlock, carve
from a3c.shared.model import SharedModel

Chains = dict[str, list[Transform]]  # by group of weights


def build_chain(
    group: ParameterGroup, settings: OptimizerSettings, schedule: Schedule
) -> list[Transform]:
    """The transforms that a group's gradient passes through, in order."""
    matrices = [Matrix(name, x, group.place(name)) for name, x in group.trained.items() if x[1:]]
    return [
        *([Whiten(matrices)] if settings.whiten and matrices else []),
        *[Scale(settings.loss_scale)] * (settings.loss_scale != 1),
        *([ClipNorm(settings.max_grad_norm)] if settings.max_grad_norm else []),
        schedule,
        _writer(group, settings),
    ]


def _writer(group: ParameterGroup, settings: OptimizerSettings) -> Transform:
    if settings.optimizer == "adam":
        return Adam(group, settings.momentum, settings.amsgrad, settings.optimizer_epsilon)
    return Sgd() if settings.optimizer == "sgd" else RmsProp(group, settings.optimizer_epsilon)


class OptimizerState:
    def __init__(
        self, model: SharedModel, settings: OptimizerSettings, workers: int, rules: Container[str]
    ) -> None:
        """`rules` are the names of those in force."""
        self.model, self.schedule = model, Schedule(settings, workers, rules)
        self.is_shared = settings.shared_optimizer
        self.accumulators = {
            name: GradientAccumulator(group.size, model.accumulation_size)
            for name, group in model.groups.items()
            if model.accumulation_size > 1
        }
        self._settings = settings
        self._kind = "amsgrad" if settings.amsgrad else settings.optimizer
        self._fields: Fields = {
            f"{group}/{place}/{field}": layout
            for group, chain in self._build().items()
            for place, transform in enumerate(chain)
            for field, layout in transform.fields().items()
        }
        self._block = SharedBlock(self._fields)
        self._bind(self._block.__getitem__, fresh=True)

    def chains(self) -> Chains:
        """Chains for one worker. They use the shared state, or without sharing a new one."""
        if self.is_shared:
            return self._bind(self._block.__getitem__, fresh=False)
        return self._bind(carve(self._fields).__getitem__, fresh=True)

    def state_dict(self) -> dict[str, Any] | None:
        if not self.is_shared:
            return None
        steps = {group: int(self.model.updates(group).sum()) for group in self.model.groups}
        return {"kind": self._kind, "steps": steps} | {
            name: {key: x.clone(memory_format=torch.contiguous_format) for key, x in views.items()}
            for name, views in self._saved_views().items()
        }

    def load_state_dict(self, saved: dict[str, Any] | None) -> None:
        """Load what fits. Another kind of optimizer starts afresh, as does any new transform."""
        if not saved or saved["kind"] != self._kind:
            return
        for group, steps in saved["steps"].items():
            self.model.updates(group)[0] = steps
        for name, views in self._saved_views().items():
            for key in views.keys() & saved.get(name, {}).keys():
                views[key].copy_(saved[name][key])

    def _build(self) -> Chains:
        groups = self.model.groups.items()
        return {name: build_chain(group, self._settings, self.schedule) for name, group in groups}

    def _bind(self, memory: Callable[[str], np.ndarray], fresh: bool) -> Chains:
        chains = self._build()
        for group, chain in chains.items():
            for place, transform in enumerate(chain):
                transform.state = {
                    field: torch.from_numpy(memory(f"{group}/{place}/{field}"))
                    for field in transform.fields()
                }
                if fresh:
                    transform.initialize()
        return chains

    def _saved_views(self) -> dict[str, dict[str, Tensor]]:
        views: dict[str, dict[str, Tensor]] = {}
        for chain in self._bind(self._block.__getitem__, fresh=False).values():
            for transform in chain:
                if transform.name:
                    views.setdefault(transform.name, {}).update(transform.saved_views())
        return views
