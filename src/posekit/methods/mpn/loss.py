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
    """Return the loss of the last head, and the weighted mean loss of the MPBs' own heads.

    `final` and each of `blocks` are a head's output before any sigmoid, (B, K, H, W).
    """
    if options.kind == "cross_entropy" and not logits:
        raise PosekitError("Cross-entropy needs logits. Set model.architecture.logits=true.")
    cross_entropy = logits and options.kind != "squared"
    maps = targets.maps
    # Dividing by a Gaussian's area keeps the loss of order 1 whatever the crop's size.
    weights = targets.weights / (2 * math.pi * options.sigma**2)
    # The targets' own entropy is subtracted from the cross-entropy, so that a perfect answer costs 0.
    lowest_loss: Tensor | float = 0.0
    if cross_entropy:
        lowest_loss = -(torch.xlogy(maps, maps) + torch.xlogy(1 - maps, 1 - maps)).sum((2, 3))

    def head_loss(output: Tensor) -> Tensor:
        output = output.float()
        if cross_entropy:
            cell_losses = functional.binary_cross_entropy_with_logits(output, maps, reduction="none")
        else:
            predicted = output.sigmoid() if logits else output
            cell_losses = (predicted - maps) ** 2
        return ((cell_losses.sum((2, 3)) - lowest_loss) * weights).mean()

    per_block = torch.stack([head_loss(output) for output in blocks])
    return {"heat_maps": head_loss(final), "blocks": options.block_weight * per_block.mean()}
