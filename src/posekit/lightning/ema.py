"""An exponential moving average (EMA) of a network's weights.

Lightning's own callback has no warm-up, and corrupts integer buffers at some decays.
"""

import torch
from torch import Tensor, nn

WINDOW = 0.04
"""The average spans about this share of the steps so far, which suits a run of any length."""


class EmaUpdate:
    """Updates the weights and float buffers of `ema` in place, from those of `network`."""

    def __init__(self, ema: nn.Module, network: nn.Module) -> None:
        self._averaged = _float_tensors(ema)
        self._current = _float_tensors(network)

    @torch.no_grad()
    def __call__(self, step: int) -> None:
        """Move the average towards the network, after `step` earlier updates."""
        torch._foreach_lerp_(self._averaged, self._current, 1 / (1 + WINDOW * step))


def _float_tensors(network: nn.Module) -> list[Tensor]:
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]
