"""Forward and backward through small dense networks, without modules or autograd.

On such networks torch's bookkeeping costs more than the arithmetic.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from a3c import torch_internals

Trace = list[tuple[Tensor, ...]]  # what each layer kept for the way back
_KINDS = nn.Linear, nn.LayerNorm, nn.ReLU
_CONTAINERS = nn.Sequential, nn.ModuleDict, nn.ModuleList


def _layers(network: nn.Module) -> list[nn.Module]:
    return [
        x
        for x in network.modules()
        if type(x).__module__.startswith("torch.") and not isinstance(x, _CONTAINERS)
    ]


def is_dense(network: nn.Module) -> bool:
    return all(type(layer) in _KINDS for layer in _layers(network))


def _side_by_side(tensors: Sequence[Tensor]) -> Tensor:
    """One view, [twins, rows, columns], of evenly spaced parts of the flat vector."""
    first: Tensor = torch.atleast_2d(tensors[0].detach())
    gap = (tensors[-1].storage_offset() - tensors[0].storage_offset()) or first.numel()
    return first.as_strided((len(tensors), *first.shape), (gap, *first.stride()))


class DensePass:
    """One network, or twins of one shape. Outputs and their gradients are [twins, batch, width]."""

    def __init__(self, *twins: nn.Module) -> None:
        self._twins = len(twins)
        self._layers = [
            (same[0], *map(_side_by_side, zip(*(x.parameters() for x in same), strict=True)))
            for same in zip(*map(_layers, twins), strict=True)
        ]

    def forward(self, inputs: Tensor) -> tuple[Tensor, Trace]:
        x, trace = inputs.expand(self._twins, -1, -1), Trace()
        for layer, *parameters in self._layers:
            if isinstance(layer, nn.Linear):
                trace.append((x,))
                x = torch.baddbmm(parameters[1], x, parameters[0].mT)
            elif isinstance(layer, nn.LayerNorm):
                normed, *moments = torch.native_layer_norm(x, x.shape[2:], None, None, layer.eps)
                trace.append((normed, x, *moments))
                x = torch.addcmul(parameters[1], normed, parameters[0])
            else:
                trace.append((x.relu_(),))
        return x, trace

    def weight_gradients(self, gradient: Tensor, trace: Trace) -> list[Tensor]:
        """In the order of the parameters, twin after twin."""
        found: list[Tensor] = []
        for n in reversed(range(len(trace))):
            layer, kept = self._layers[n][0], trace[n][0]
            if isinstance(layer, nn.Linear):
                found += [gradient.sum(1), gradient.mT.bmm(kept)]
            elif isinstance(layer, nn.LayerNorm):
                found += [gradient.sum(1), (gradient * kept).sum(1)]
            if n:
                gradient = self._back(n, gradient, trace)
        return [
            x for twin in zip(*(x.unbind() for x in reversed(found)), strict=True) for x in twin
        ]

    def input_gradient(self, gradient: Tensor, trace: Trace) -> Tensor:
        for n in reversed(range(len(trace))):
            gradient = self._back(n, gradient, trace)
        return gradient.sum(0)

    def _back(self, n: int, gradient: Tensor, trace: Trace) -> Tensor:
        layer, *parameters = self._layers[n]
        if isinstance(layer, nn.Linear):
            return gradient.bmm(parameters[0])
        if isinstance(layer, nn.LayerNorm):
            return torch_internals.layer_norm_backward(gradient * parameters[0], *trace[n][1:])
        return torch_internals.relu_backward(gradient, trace[n][0])
