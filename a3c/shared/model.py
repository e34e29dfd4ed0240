"""The shared model: its weights, and the count of the steps that they have taken."""

import numpy as np
import torch
from torch import Tensor

from a3c.policy.network import Network
from a3c.shared.flat import Layout, ParameterGroup
from a3c.shared.memory import SharedBlock


class SharedModel:
    def __init__(self, network: Network, writers: int, accumulation_size: int = 1) -> None:
        self.accumulation_size = accumulation_size  # gradients in one write
        self.layout = Layout(network)
        self.groups = {
            name: ParameterGroup(network, part, self.layout)
            for name, part in network.groups().items()
        }
        vector = (self.layout.size,), "float32"
        self._block = SharedBlock(
            {
                "weights": vector,
                "snapshot": vector,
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

    def updates(self, group: str) -> np.ndarray:
        """Gradient steps by writer. Each adds only to its own cell, so none is ever lost."""
        return np.asarray(self._block["updates"][list(self.groups).index(group)])

    @property
    def version(self) -> int:
        return int(self._block["updates"][0].sum())

    @version.setter
    def version(self, updates: int) -> None:
        """For a model that mirrors another's weights, and takes no steps itself."""
        self._block["updates"][0, 0] = updates
