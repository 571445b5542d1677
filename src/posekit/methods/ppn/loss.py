"""The terms of PPN's loss: the paper's Eq. 4, and the entropy loss for window or vector links.

`fields` is the network's raw output, split by `PpnNetwork.split`. A cell's *owner* is the labelled person
whose target the cell should detect. Lengths are in cells, and the terms are not yet weighted.
"""

import torch
from torch import Tensor
from torch.nn import functional

from posekit.core.similarity import AREA_PER_BOX
from posekit.methods.ppn.channels import LOG_SIZE_LIMIT, PERSON_UNIT, SIZE_UNIT
from posekit.methods.ppn.options import PpnLoss
from posekit.methods.ppn.targets import (
    Boxes,
    at_owners,
    cell_middles,
    gaussian_profiles,
    heat_maps,
    owners_of_cells,
)

Fields = dict[str, Tensor]

_EMPTY_LIMB_DISCOUNT = 20
"""Most of a window is empty, so a limb that doesn't exist counts this many times less than one that does."""
_FOREGROUND_HEAT = 0.05
"""A cell whose target heatmap exceeds this is trained even where the background is not trusted."""
_PERSON_SIDE_IN_SIGMAS = 10
_LEAST_PERSON_SIGMA = 0.7
"""A person's Gaussian has a sigma of a tenth of their box, but at least this many cells."""
_LEAST_PERSON_HEAT = 0.2
"""Only the cells where a person's Gaussian exceeds this learn that person's box and joints."""


def squared_terms(fields: Fields, boxes: Boxes, parents: Tensor, stride: int) -> Fields:
    """Return the five squared errors of Eq. 4, summed over the grid and averaged over the batch."""
    owners = owners_of_cells(boxes, radius=0)
    responsible = (owners >= 0).float()
    offsets, roots, iou = _true_proposals(fields, boxes, owners, stride)
    parent, child, joined = _limb_ends(responsible, owners, parents, fields["limb"].shape[2])
    errors = {
        "response": torch.maximum(responsible, boxes.trusted) * (responsible - fields["response"]) ** 2,
        "iou": responsible * (iou - fields["iou"]) ** 2,
        "offset": responsible[:, None] * (offsets - fields["offset"]) ** 2,
        "size": responsible[:, None] * (roots - fields["size"]) ** 2,
        "limb": _limb_mask(parent, child, boxes, parents) * (joined - fields["limb"]) ** 2,
    }
    return {name: error.sum() / len(owners) for name, error in errors.items()}


def window_terms(fields: Fields, boxes: Boxes, parents: Tensor, stride: int, options: PpnLoss) -> Fields:
    """Return Eq. 4's five terms as cross-entropy and L1 losses, on the 3x3 cells around each target."""
    owners = owners_of_cells(boxes, radius=1)
    heat = heat_maps(boxes, options.spread)
    cell_weights = heat * (owners >= 0)
    offsets, roots, iou = _true_proposals(fields, boxes, owners, stride)
    parent, child, joined = _limb_ends(cell_weights, owners, parents, fields["limb"].shape[2])
    empty_weights = _limb_mask(parent, child, boxes, parents) / _EMPTY_LIMB_DISCOUNT
    limb_weights = torch.where(joined > 0, parent * child, empty_weights)
    return {
        "response": _focal_mean(fields["response"], heat, boxes.trusted, options.focus),
        "iou": _weighted_mean(_cross_entropy(fields["iou"], iou), cell_weights),
        "offset": _weighted_mean((offsets - fields["offset"]).abs().sum(1), cell_weights),
        "size": _weighted_mean((roots - fields["size"]).abs().sum(1), cell_weights),
        "limb": _weighted_mean(_cross_entropy(fields["limb"], joined), limb_weights),
    }


def vector_terms(fields: Fields, boxes: Boxes, sigmas: Tensor, stride: int, options: PpnLoss) -> Fields:
    """Return the terms for vector links: each part's heatmap and offset, and those of `_person_terms`."""
    parts = boxes.without_person()
    owners = owners_of_cells(parts, radius=1)
    heat = heat_maps(parts, options.spread)
    offsets = at_owners(parts.centres, owners) - cell_middles(heat.shape[-2:], heat.device)[:, None]
    return {
        "response": _focal_mean(fields["response"][:, 1:], heat, parts.trusted, options.focus),
        "offset": _weighted_mean((offsets - fields["offset"][:, :, 1:]).abs().sum(1), heat * (owners >= 0)),
        **_person_terms(fields, boxes, sigmas, stride, options),
    }


def _person_terms(fields: Fields, boxes: Boxes, sigmas: Tensor, stride: int, options: PpnLoss) -> Fields:
    """Return the losses of what the cells around a person's centre predict.

    They predict a score ("person"), the box ("size"), a vector to each joint ("limb"), and whether each
    joint is labelled and in view ("presence").
    """
    grid = boxes.trusted.shape[-2:]
    heat, owners, weights = _person_cells(boxes)

    def of_owner(values: Tensor) -> Tensor:
        """Spread (B, P, ...) over the grid as (B, ..., H, W): each cell takes its owner's values."""
        spread = at_owners(values.flatten(2)[:, :, None].float(), owners)
        return spread.view(len(values), *values.shape[2:], *grid)

    true_vectors = of_owner(boxes.centres.transpose(2, 3)) - cell_middles(grid, heat.device)[:, None]
    true_size = of_owner(boxes.sizes[:, :, 0])
    labelled = of_owner(boxes.labelled[..., 1:])
    known = of_owner(boxes.known[..., 1:])

    # Vectors are predicted in units of the predicted box's mean side.
    log_size = fields["size"][:, :, 0]
    predicted_size = log_size.detach().clamp(-LOG_SIZE_LIMIT, LOG_SIZE_LIMIT).exp() * (PERSON_UNIT / stride)
    unit = predicted_size.mean(1, keepdim=True)

    size_errors = (log_size - (true_size * (stride / PERSON_UNIT)).log()).abs()
    centre_distances = (fields["offset"][:, :, 0] * unit - true_vectors[:, :, 0]).abs()
    box_errors = size_errors + 2 * centre_distances / true_size.clamp(min=2)  # in halves of the box's side

    # Joint errors are in OKS tolerances, so that a joint's keypoint similarity is exp(-error² / 2).
    tolerance = 2 * sigmas[:, None, None] * (AREA_PER_BOX * true_size.prod(1, keepdim=True)).sqrt()
    squared_distances = (fields["limb"] * unit[:, None] - true_vectors[:, :, 1:]).square().sum(1)
    squared_errors = (squared_distances + 1e-4) / tolerance**2  # at 0, the root below has no gradient
    similarity = (-squared_errors.detach() / 2).clamp(min=-20).exp()
    oks = (similarity * labelled).sum(1) / labelled.sum(1).clamp(min=1)
    # The score predicts the pose's OKS. The floor of 0.3 lets detection learn while the poses are still poor.
    target_score = heat * (0.3 + 0.7 * oks[:, None])
    return {
        "person": _focal_mean(fields["response"][:, :1], target_score, boxes.trusted[:, :1], options.focus),
        "size": _weighted_mean(box_errors.sum(1, keepdim=True), weights),
        # The logarithm cares most for near misses, as OKS does, and is robust to wrong labels.
        "limb": _weighted_mean(squared_errors.sqrt().log1p(), weights * labelled),
        "presence": _weighted_mean(_cross_entropy(fields["presence"], labelled), weights * known),
    }


def _person_cells(boxes: Boxes) -> tuple[Tensor, Tensor, Tensor]:
    """Draw a Gaussian on each person's centre, and give each cell to the person whose Gaussian is highest.

    Returns that height, the owner, and the cell's weight in the regression losses, each (B, 1, H, W).
    """
    sigmas = (boxes.sizes[:, :, 0] / _PERSON_SIDE_IN_SIGMAS).clamp(min=_LEAST_PERSON_SIGMA)
    across, down = gaussian_profiles(boxes.centres[:, :, 0], sigmas, boxes.trusted.shape[-2:])
    gaussians = (down * boxes.labelled[..., :1])[..., None] * across[:, :, None]
    heat, owners = gaussians.max(1, keepdim=True)
    # Dividing by the Gaussian's sum makes each person count alike, however many cells they cover.
    mass = (across.sum(-1) * down.sum(-1)).gather(1, owners.flatten(1)).view_as(heat)
    return heat, owners, heat * (heat > _LEAST_PERSON_HEAT) / mass


def _true_proposals(
    fields: Fields, boxes: Boxes, owners: Tensor, stride: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Return what each cell should predict for its owner's box.

    These are the offset from the cell's middle and the square roots of the sides, each (B, 2, T, H, W), and
    the IoU of the predicted box with the true one, (B, T, H, W).
    """
    offsets = at_owners(boxes.centres, owners) - cell_middles(owners.shape[-2:], owners.device)[:, None]
    sizes = at_owners(boxes.sizes, owners)
    predicted_sizes = fields["size"].detach().square() * (SIZE_UNIT / stride)
    centre_distances = (offsets - fields["offset"].detach()).abs()
    shorter_sides = torch.minimum(sizes, predicted_sizes)
    overlap_sides = torch.minimum((sizes + predicted_sizes) / 2 - centre_distances, shorter_sides)
    overlap = overlap_sides.clamp(min=0).prod(1)
    iou = overlap / (sizes.prod(1) + predicted_sizes.prod(1) - overlap)
    return offsets, (sizes * (stride / SIZE_UNIT)).sqrt(), iou


def _limb_ends(weights: Tensor, owners: Tensor, parents: Tensor, cells: int) -> tuple[Tensor, Tensor, Tensor]:
    """Describe every candidate limb, from a parent's cell to each of the `cells` in its window.

    Returns the parent's weight, the child's weight, and 1 where one person owns both ends. All three
    broadcast to (B, L, cells, H, W).
    """
    # Owners count from 1 here, so that the zeros beyond the grid's edge mean nobody.
    child_owners = _windows(owners[:, 1:] + 1.0, cells)
    joined = (child_owners == owners[:, parents, None] + 1) & (child_owners > 0)
    return weights[:, parents, None], _windows(weights[:, 1:], cells), joined.float()


def _limb_mask(parent: Tensor, child: Tensor, boxes: Boxes, parents: Tensor) -> Tensor:
    """Weight the candidate limbs that have a true part at either end, as Eq. 4's max(delta, delta) does.

    A limb is left out if its other end may be a real but unlabelled part.
    """
    parent_sure = torch.maximum(parent, boxes.trusted[:, parents, None])
    # Inverting twice makes the zeros beyond the grid's edge count as trusted background.
    child_trusted = 1 - _windows(1 - boxes.trusted[:, 1:], child.shape[2])
    child_sure = torch.maximum(child, child_trusted)
    return torch.maximum(parent * child_sure, child * parent_sure)


def _windows(maps: Tensor, cells: int) -> Tensor:
    """Gather the zero-padded square window around each cell: (B, L, H, W) to (B, L, cells, H, W)."""
    side = round(cells**0.5)
    return functional.unfold(maps, side, padding=side // 2).view(*maps.shape[:2], cells, *maps.shape[2:])


def _cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")


def _focal_mean(logits: Tensor, heat: Tensor, trusted: Tensor, focus: float) -> Tensor:
    """Return the focal cross-entropy against a target heatmap, divided by the heatmap's sum."""
    weights = torch.maximum(trusted, (heat > _FOREGROUND_HEAT).float())
    if focus:
        weights = weights * (logits.sigmoid() - heat).abs() ** focus
    return (weights * _cross_entropy(logits, heat)).sum() / heat.sum().clamp(min=1)


def _weighted_mean(errors: Tensor, weights: Tensor) -> Tensor:
    return (errors * weights).sum() / weights.sum().clamp(min=1)
