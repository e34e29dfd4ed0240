"""A process's private copy of the shared model."""

import copy
import math

from torch import Tensor, nn

from a3c.policy.network import Network
from a3c.policy.normalizer import RunningStatistics, Tensors
from a3c.policy.outliers import OutlierScreen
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
        self._screens = {
            name: OutlierScreen(part)
            for name, part in self._shared_network.named_modules()
            if isinstance(part, RunningStatistics)
        }
        self.pull()

    @property
    def is_behind(self) -> bool:
        return self._model.version > self.version

    def pull(self) -> None:
        """Refresh the copy."""
        self.version = self._model.version
        self._private.copy_(self._shared)

    def update_statistics(self, samples: Tensors) -> None:
        """Add batches to the running statistics that their keys name."""
        own = {name: self._screens[name].moments(batch) for name, batch in samples.items()}
        for rank in self._ranks.all_gather(own):
            for name, moments in rank.items():
                if math.isfinite(moments.variance.sum()):
                    self._screens[name].merge(moments)

    def take_spikes(self) -> int:
        """Batches of inputs with a value that the statistics left out, since the last call."""
        spikes = 0
        for name, screen in self._screens.items():
            spikes += screen.spikes * name.startswith("normalizer")
            screen.spikes = 0
        return spikes

    def shared_part(self, name: str) -> nn.Module:
        """A module of the shared network, to write into."""
        return self._shared_network.get_submodule(name)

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
        polyak = 1 - (1 - polyak) ** (1 / self._model.accumulation_size)
        self._shared[self._span(target)].lerp_(self._shared[self._span(source)], polyak)

    def _span(self, part: nn.Module) -> slice:
        if part not in self._spans:
            self._spans[part] = self._model.layout.span(parameter_names(self.network, part))
        return self._spans[part]
