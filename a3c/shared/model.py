"""The shared model: weights, optimizer statistics and step counts, in one block of memory."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from a3c.config.settings import Settings
from a3c.policy.network import Network
from a3c.shared.flat import Layout, parameter_names
from a3c.shared.memory import SharedBlock
from a3c.shared.optimizers import MOMENTS, optimizer_kind


class SharedModel:
    def __init__(self, network: Network, settings: Settings, writers: int) -> None:
        self.layout = Layout(network)
        self.optimizer = optimizer_kind(settings)
        self.groups = {
            group: parameter_names(network, part) for group, part in network.groups().items()
        }
        size = self.layout.size
        self._block = SharedBlock(
            {
                "weights": ((size,), "float32"),
                "snapshot": ((size,), "float32"),
                "moments": ((MOMENTS[self.optimizer], size), "float32"),
                "updates": ((len(self.groups), writers), "int64"),
            }
        )
        self.weights.copy_(self.layout.flatten(network))

    @property
    def weights(self) -> Tensor:
        return torch.from_numpy(self._block["weights"])

    @property
    def snapshot(self) -> Tensor:
        """The frozen copy that the tester scores."""
        return torch.from_numpy(self._block["snapshot"])

    @property
    def moments(self) -> Tensor:
        return torch.from_numpy(self._block["moments"])

    def updates(self, group: str) -> np.ndarray:
        """Gradient steps by writer. Each adds only to its own cell, so none is ever lost."""
        return np.asarray(self._block["updates"][list(self.groups).index(group)])

    @property
    def version(self) -> int:
        return int(self._block["updates"][0].sum())

    def optimizer_state(self) -> dict[str, Any]:
        moments = self.moments
        return {
            "kind": self.optimizer,
            "steps": {group: int(self.updates(group).sum()) for group in self.groups},
            "moments": {
                name: torch.stack([self.layout.view(row, name) for row in moments])
                for names in self.groups.values()
                for name in names
            },
        }

    def load_optimizer_state(self, state: dict[str, Any] | None) -> None:
        """Statistics of another kind of optimizer are of no use, so it then starts afresh."""
        if not state or state["kind"] != self.optimizer:
            return
        for group, steps in state["steps"].items():
            self.updates(group)[0] = steps
        for name, saved in state["moments"].items():
            for row, values in zip(self.moments, saved, strict=True):
                self.layout.view(row, name).copy_(values)
