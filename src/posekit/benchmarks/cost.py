"""What a network costs on any machine."""

from typing import NamedTuple

import torch
from torch.utils.flop_counter import FlopCounterMode

from posekit.core.geometry import Size
from posekit.core.spec import ModelSpec
from posekit.methods.registry import build_network


class NetworkCost(NamedTuple):
    parameters: int
    multiply_adds: int
    """The multiply-adds of the convolutions and matrix products in one forward pass."""


def network_cost(spec: ModelSpec, size: Size | None = None) -> NetworkCost:
    """Count the cost at inference, without the training heads. `size` is the input's width and height."""
    width, height = size or spec.size
    with torch.device("meta"):
        network = build_network(spec).eval().requires_grad_(False)
        with FlopCounterMode(display=False) as counter:
            network(torch.zeros(1, height, width, 3, dtype=torch.uint8))
    return NetworkCost(network.parameter_count, counter.get_total_flops() // 2)
