"""Computing in bfloat16 with float32 weights, which are too fine-grained to be kept in less."""

import torch
from torch import Tensor, nn

from a3c.config.settings import Settings


def training_precision(settings: Settings, device: torch.device) -> torch.dtype:
    # Without the instructions bfloat16 is emulated, and slower than float32.
    native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if settings.bfloat16 and native else torch.float32


def weights_like(layer: nn.Module, inputs: Tensor) -> tuple[Tensor, Tensor]:
    """A layer's weight and bias in the precision of its inputs."""
    weight, bias = layer.weight, layer.bias
    assert isinstance(weight, Tensor) and isinstance(bias, Tensor)
    return weight.to(inputs.dtype), bias.to(inputs.dtype)
