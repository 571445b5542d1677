"""Which layers are trained, how fast, and by what."""

from collections import defaultdict
from typing import Any

import torch
from torch import nn

from posekit.lightning.muon import Muon
from posekit.lightning.options import OptimizerOptions
from posekit.methods.network import PoseNetwork

DEPTH_BANDS = 4
"""The backbone's rates come in this many steps; each costs the optimiser a round of kernels."""


def backbone_layers(network: PoseNetwork) -> list[nn.Module]:
    """The pretrained modules that hold weights, from the first to the deepest."""
    backbone = getattr(network, "backbone", None)
    modules = backbone.modules() if isinstance(backbone, nn.Module) else ()
    return [module for module in modules if next(module.parameters(recurse=False), None) is not None]


def freeze(network: PoseNetwork, share: float) -> None:
    """The first layers keep their weights and statistics, and cost no backward pass."""
    layers = backbone_layers(network)
    for layer in layers[: round(share * len(layers))]:
        layer.training = False
        for weight in layer.parameters(recurse=False):
            weight.requires_grad_(False)


def build_optimizer(
    network: PoseNetwork, options: OptimizerOptions, mixed: bool = False
) -> torch.optim.Optimizer:
    groups = _groups(network, options)
    if options.kind == "muon":
        return Muon(groups, options.lr, options.momentum)
    if options.kind == "sgd":
        return torch.optim.SGD(groups, options.lr, options.momentum)
    # Lightning won't clip the gradients of a fused optimiser under mixed precision.
    fused = next(network.parameters()).device.type == "cpu" and not mixed
    kind = torch.optim.AdamW if options.kind == "adamw" else torch.optim.Adam
    return kind(groups, options.lr, betas=(options.momentum, 0.999), fused=fused or None)


def _groups(network: PoseNetwork, options: OptimizerOptions) -> list[dict[str, Any]]:
    layers = backbone_layers(network)
    rates = {}
    for depth, layer in enumerate(layers):
        band = depth * DEPTH_BANDS // len(layers)
        earliness = 1 - band / (DEPTH_BANDS - 1)
        for weight in layer.parameters(recurse=False):
            rates[weight] = options.backbone_lr * options.early_lr**earliness
    outputs = network.joint_rows()
    groups = defaultdict(list)
    for name, weight in network.named_parameters():
        if weight.requires_grad:
            # The papers decay everything. Muon suits dense hidden layers, not depthwise or output ones.
            decays = weight.ndim > 1 or options.kind in ("sgd", "adam")
            orthogonal = weight.ndim in (2, 4) and min(weight.shape[:2]) >= 8 and name not in outputs
            groups[rates.get(weight, 1.0), decays, orthogonal and options.kind == "muon"].append(weight)
    return [
        {
            "params": weights,
            "lr": options.lr * rate,
            "weight_decay": options.weight_decay * decays,
            "orthogonal": orthogonal,
        }
        for (rate, decays, orthogonal), weights in groups.items()
    ]
