"""Adjustments to a network's layers for the way it is trained."""

from typing import Any

from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm


def unfuse_attention(network: nn.Module) -> None:
    """Make timm's attention layers use plain matrix products.

    In bfloat16 on a CPU, the fused kernel takes three times as long.
    """
    for layer in network.modules():
        if hasattr(layer, "fused_attn"):
            layer.fused_attn = False  # type: ignore[assignment]


def restore_activations(network: nn.Module) -> None:
    """Mend timm's fused norm-and-activation layers after `sync_batchnorm` has swapped them.

    The conversion, and the one back, keep the activation as a child but no longer call it.
    """
    for layer in network.modules():
        converted = isinstance(layer, _BatchNorm) and not type(layer).__module__.startswith("timm")
        if converted and hasattr(layer, "act") and not hasattr(layer, "activation_hook"):
            layer.activation_hook = layer.register_forward_hook(_activated)  # type: ignore[assignment]


def _activated(layer: Any, inputs: Any, output: Tensor) -> Tensor:
    return layer.act(output)
