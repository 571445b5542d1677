"""The heatmaps that a batch should give, built on its device."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from posekit.methods.heatmaps import HEATMAP_STRIDE
from posekit.methods.mpn.options import MpnLoss
from posekit.sampling.sample import ABSENT, LABELLED, Sample


class Targets(NamedTuple):
    maps: Tensor
    """(B, K, H / 4, W / 4)."""
    weights: Tensor
    """(B, K)."""


def gaussians(xy: Tensor, height: int, width: int, sigma: float) -> Tensor:
    """Eq. 2 on a grid of cells, centred exactly on the crop's points `xy`, (..., 2)."""
    centres = (xy + 0.5) / HEATMAP_STRIDE - 0.5
    across, down = (
        torch.exp((torch.arange(cells, device=xy.device) - centres[..., axis, None]) ** 2 / (-2 * sigma**2))
        for axis, cells in enumerate((width, height))
    )
    return down[..., :, None] * across[..., None, :]


def build_targets(batch: Sample[Tensor], options: MpnLoss, teacher_maps: Tensor | None = None) -> Targets:
    height, width = (side // HEATMAP_STRIDE for side in batch.image.shape[1:3])
    state = batch.state[:, 0]
    labelled = state == LABELLED
    somebody = labelled.any(dim=1, keepdim=True)
    has_label = labelled[..., None, None]
    maps = torch.where(has_label, gaussians(batch.xy[:, 0].float(), height, width, options.sigma), 0.0)
    weights = labelled + (state == ABSENT) * torch.where(somebody, options.absent_weight, 1.0)
    if teacher_maps is None:
        return Targets(maps, weights)
    taught = functional.interpolate(teacher_maps.detach().float(), (height, width), mode="bilinear")
    share = torch.where(has_label, options.teacher_weight, 1.0) * somebody[..., None, None]
    return Targets(maps.lerp(taught.clamp(0, 1), share), torch.where(somebody, 1.0, weights))
