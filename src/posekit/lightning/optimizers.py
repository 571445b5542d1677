"""Building the optimiser: frozen layers, parameter groups and their learning rates."""

from collections import defaultdict
from typing import Any

import torch
from torch import nn

from posekit.lightning.muon import Muon
from posekit.lightning.options import OptimizerOptions
from posekit.methods.network import PoseNetwork

DEPTH_BANDS = 4
"""The number of different learning rates in the backbone. Each costs a round of kernel launches."""
MUON_MIN_CHANNELS = 8
"""A layer with fewer input or output channels, such as a depthwise one, is left to AdamW."""


def backbone_layers(network: PoseNetwork) -> list[nn.Module]:
    """List the backbone's modules that hold weights, from the first to the deepest."""
    backbone = getattr(network, "backbone", None)
    modules = backbone.modules() if isinstance(backbone, nn.Module) else ()
    return [module for module in modules if next(module.parameters(recurse=False), None) is not None]


def freeze(network: PoseNetwork, share: float) -> None:
    """Freeze this share of the backbone's layers, counted from the first.

    They keep their weights and batch norm statistics, and cost no backward pass.
    """
    layers = backbone_layers(network)
    for layer in layers[: round(share * len(layers))]:
        layer.training = False
        for weight in layer.parameters(recurse=False):
            weight.requires_grad_(False)


def build_optimizer(
    network: PoseNetwork, options: OptimizerOptions, mixed: bool = False
) -> torch.optim.Optimizer:
    """Build the optimiser of `options.kind`. `mixed` says whether training uses mixed precision."""
    groups = _parameter_groups(network, options)
    if options.kind == "muon":
        return Muon(groups, options.lr, options.momentum)
    if options.kind == "sgd":
        return torch.optim.SGD(groups, options.lr, options.momentum)
    # Lightning won't clip the gradients of a fused optimiser under mixed precision.
    can_fuse = next(network.parameters()).device.type == "cpu" and not mixed
    kind = torch.optim.AdamW if options.kind == "adamw" else torch.optim.Adam
    return kind(groups, options.lr, betas=(options.momentum, 0.999), fused=True if can_fuse else None)


def _parameter_groups(network: PoseNetwork, options: OptimizerOptions) -> list[dict[str, Any]]:
    """Group the trainable weights by learning rate, by weight decay and by whether Muon updates them."""
    lr_factors = _backbone_lr_factors(network, options)
    output_weights = network.joint_rows()
    groups = defaultdict(list)
    for name, weight in network.named_parameters():
        if not weight.requires_grad:
            continue
        # The papers, which use SGD and Adam, decay biases and norms too.
        decays = weight.ndim > 1 or options.kind in ("sgd", "adam")
        # Muon suits dense hidden layers, and not depthwise or output ones.
        is_dense = weight.ndim in (2, 4) and min(weight.shape[:2]) >= MUON_MIN_CHANNELS
        orthogonal = options.kind == "muon" and is_dense and name not in output_weights
        groups[lr_factors.get(weight, 1.0), decays, orthogonal].append(weight)
    return [
        {
            "params": weights,
            "lr": options.lr * lr_factor,
            "weight_decay": options.weight_decay if decays else 0.0,
            "orthogonal": orthogonal,
        }
        for (lr_factor, decays, orthogonal), weights in groups.items()
    ]


def _backbone_lr_factors(network: PoseNetwork, options: OptimizerOptions) -> dict[nn.Parameter, float]:
    """Return the learning rate of each weight of the backbone, relative to `options.lr`."""
    layers = backbone_layers(network)
    factors = {}
    for depth, layer in enumerate(layers):
        band = depth * DEPTH_BANDS // len(layers)
        earliness = 1 - band / (DEPTH_BANDS - 1)  # 1 in the first band, and 0 in the deepest
        for weight in layer.parameters(recurse=False):
            factors[weight] = options.backbone_lr * options.early_lr**earliness
    return factors
