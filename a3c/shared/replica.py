"""A process's private copy of the shared model."""

import copy
import math

from torch import Tensor, nn

from a3c.policy.network import Network
from a3c.policy.normalizer import Moments, RunningStatistics, Tensors
from a3c.shared.communicator import Communicator
from a3c.shared.flat import parameter_names
from a3c.shared.model import SharedModel


class Replica:
    """Keeps `network` a copy of the shared model. Changes go to the shared one, with no lock."""

    def __init__(self, network: Network, model: SharedModel, ranks: Communicator) -> None:
        self.network = network
        self.version = 0  # updates that the copy has seen
        self._model, self._ranks = model, ranks
        self._shared = model.weights
        self._shared_network = copy.deepcopy(network).cpu()
        model.layout.bind(self._shared_network, self._shared)
        self._private = model.layout.flatten(network)
        self._spans: dict[nn.Module, slice] = {}
        self.pull()

    def pull(self) -> None:
        """Refresh the copy."""
        self.version = self._model.version
        self._private.copy_(self._shared)

    def update_statistics(self, samples: Tensors) -> None:
        """Add batches to the running statistics that their keys name."""
        own = {name: Moments.of(batch) for name, batch in samples.items()}
        for rank in self._ranks.all_gather(own):
            for name, moments in rank.items():
                statistics = self._shared_network.get_submodule(name)
                assert isinstance(statistics, RunningStatistics)
                if math.isfinite(moments.variance.sum()):
                    statistics.merge(moments)

    def widen(self, name: str, values: Tensor) -> tuple[float, float]:
        """Stretch the shared pair of that name, a lowest and a highest, to hold these values."""
        bounds = self._shared_network.get_buffer(name)
        lows, highs = zip(
            *self._ranks.all_gather([float(x) for x in values.aminmax()]), strict=True
        )
        low, high = bounds.tolist()
        if -math.inf < min(lows) < low:
            bounds[0] = low = min(lows)
        if math.inf > max(highs) > high:
            bounds[1] = high = max(highs)
        return low, high

    def soft_update(self, target: nn.Module, source: nn.Module, polyak: float) -> None:
        """Move a target network towards its source, by `polyak` for each write to that."""
        polyak = 1 - (1 - polyak) ** (1 / self._model.team)
        self._shared[self._span(target)].lerp_(self._shared[self._span(source)], polyak)

    def _span(self, part: nn.Module) -> slice:
        if part not in self._spans:
            self._spans[part] = self._model.layout.span(parameter_names(self.network, part))
        return self._spans[part]
