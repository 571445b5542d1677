"""The loss of MPN's heads (Eq. 3, 10 and 11)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from posekit.core.errors import PosekitError
from posekit.methods.mpn.options import MpnLoss
from posekit.methods.mpn.targets import Targets


def heatmap_losses(
    final: Tensor, blocks: Sequence[Tensor], targets: Targets, options: MpnLoss, logits: bool
) -> dict[str, Tensor]:
    """`final` and `blocks` are the heads' raw outputs."""
    if options.kind == "cross_entropy" and not logits:
        raise PosekitError("Cross-entropy needs logits. Set model.architecture.logits=true.")
    cross_entropy = logits and options.kind != "squared"
    maps = targets.maps
    # Per unit of a Gaussian's area, so that the loss is of order 1 whatever the crop's size.
    weights = targets.weights / (2 * math.pi * options.sigma**2)
    # Less the targets' own entropy, so that a perfect answer costs 0.
    floor = -(torch.xlogy(maps, maps) + torch.xlogy(1 - maps, 1 - maps)).sum((2, 3)) if cross_entropy else 0.0

    def error(raw: Tensor) -> Tensor:
        raw = raw.float()
        if cross_entropy:
            cells = functional.binary_cross_entropy_with_logits(raw, maps, reduction="none")
        else:
            cells = ((raw.sigmoid() if logits else raw) - maps) ** 2
        return ((cells.sum((2, 3)) - floor) * weights).mean()

    per_block = torch.stack([error(raw) for raw in blocks])
    return {"heat_maps": error(final), "blocks": options.block_weight * per_block.mean()}
