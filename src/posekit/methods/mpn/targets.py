"""Builds a batch's target heatmaps and their loss weights, on the batch's device."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from posekit.methods.heatmaps import HEATMAP_STRIDE
from posekit.methods.mpn.options import MpnLoss
from posekit.sampling.sample import ABSENT, LABELLED, Sample


class Targets(NamedTuple):
    maps: Tensor
    """The target heatmaps, (B, K, H / 4, W / 4)."""
    weights: Tensor
    """Each heatmap's weight in the loss, (B, K)."""


def gaussians(xy: Tensor, height: int, width: int, sigma: float) -> Tensor:
    """Draw a Gaussian heatmap (..., height, width) for each keypoint in `xy` (..., 2), as in Eq. 2.

    `xy` is in the crop's pixels. Each Gaussian is centred on its keypoint exactly, not on the nearest cell.
    """
    centres = (xy + 0.5) / HEATMAP_STRIDE - 0.5

    def profile(axis: int, cells: int) -> Tensor:
        distances = torch.arange(cells, device=xy.device) - centres[..., axis, None]
        return torch.exp(distances**2 / (-2 * sigma**2))

    across = profile(0, width)
    down = profile(1, height)
    return down[..., :, None] * across[..., None, :]


def build_targets(batch: Sample[Tensor], options: MpnLoss, teacher_maps: Tensor | None = None) -> Targets:
    """Give a labelled joint its Gaussian, an absent one an empty heatmap, and an unknown one no weight.

    A teacher's heatmaps are mixed into the labelled joints' targets and replace the others, at full weight.
    In a crop of nobody every target is empty, at full weight, with or without a teacher.
    """
    height, width = (side // HEATMAP_STRIDE for side in batch.image.shape[1:3])
    state = batch.state[:, 0]
    labelled = state == LABELLED
    has_person = labelled.any(dim=1, keepdim=True)
    has_label = labelled[..., None, None]
    maps = torch.where(has_label, gaussians(batch.xy[:, 0].float(), height, width, options.sigma), 0.0)
    absent_weights = (state == ABSENT) * torch.where(has_person, options.absent_weight, 1.0)
    weights = torch.where(labelled, 1.0, absent_weights)
    if teacher_maps is None:
        return Targets(maps, weights)
    resized = functional.interpolate(teacher_maps.detach().float(), (height, width), mode="bilinear")
    teacher_share = torch.where(has_label, options.teacher_weight, 1.0) * has_person[..., None, None]
    return Targets(maps.lerp(resized.clamp(0, 1), teacher_share), torch.where(has_person, 1.0, weights))
