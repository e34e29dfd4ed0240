"""A network's weights and statistics as views of one flat vector."""

import torch
from torch import Tensor, nn

_ALIGNMENT = 16  # floats in a cache line


class Layout:
    """Where each tensor of a network lies in the vector. A module's parameters are contiguous."""

    def __init__(self, network: nn.Module) -> None:
        self._places: dict[str, tuple[int, torch.Size, tuple[int, ...]]] = {}
        self._ends: dict[str, int] = {}
        self.size = 0
        for name, tensor in self._tensors(network).items():
            self._places[name] = self.size, tensor.shape, torch.empty_like(tensor).stride()
            self.size += -(-tensor.numel() // _ALIGNMENT) * _ALIGNMENT
            self._ends[name] = self.size

    @staticmethod
    def _tensors(network: nn.Module) -> dict[str, Tensor]:
        named = [*network.named_parameters(), *network.named_buffers()]
        return {name: tensor for name, tensor in named if tensor.dtype == torch.float32}

    def view(self, flat: Tensor, name: str) -> Tensor:
        start, shape, stride = self._places[name]
        return flat.as_strided(shape, stride, int(flat.storage_offset()) + start)

    def span(self, names: list[str]) -> slice:
        return slice(self._places[names[0]][0], self._ends[names[-1]])

    def place(self, name: str, span: slice) -> slice:
        """Where a tensor's values lie within a span."""
        start, shape, _ = self._places[name]
        return slice(start - span.start, start - span.start + shape.numel())

    def bind(self, network: nn.Module, flat: Tensor) -> None:
        """From now on the network reads and writes `flat`, and has its values."""
        for name, tensor in self._tensors(network).items():
            tensor.data = self.view(flat, name)

    def flatten(self, network: nn.Module) -> Tensor:
        """Move the network's values into a new vector, and bind it to that."""
        tensors = self._tensors(network)
        flat = torch.zeros(self.size, device=next(iter(tensors.values())).device)
        for name, tensor in tensors.items():
            self.view(flat, name).copy_(tensor.detach())
        self.bind(network, flat)
        return flat


def parameter_names(network: nn.Module, part: nn.Module) -> list[str]:
    own = set(part.parameters())
    return [name for name, parameter in network.named_parameters() if parameter in own]
