"""The terms of PPN's loss: the paper's Eq. 4, and the entropy loss for window or vector links.

`fields` are the last layer's channels, split as `channels.py` says.
"""

import torch
from torch import Tensor
from torch.nn import functional

from posekit.core.similarity import AREA_PER_BOX
from posekit.methods.ppn.channels import PERSON_UNIT, SIZE_UNIT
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


def squared_terms(fields: Fields, boxes: Boxes, parents: Tensor, stride: int) -> Fields:
    """Eq. 4, for each picture. Offsets count from the cell's middle, not its corner."""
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
    """Eq. 4's five terms, taught on the cells around each target as well as on its own."""
    owners = owners_of_cells(boxes, radius=1)
    heat = heat_maps(boxes, options.spread)
    near = heat * (owners >= 0)
    offsets, roots, iou = _true_proposals(fields, boxes, owners, stride)
    parent, child, joined = _limb_ends(near, owners, parents, fields["limb"].shape[2])
    # Most of a window is empty, so limbs that exist count for far more than those that don't.
    limb_weights = torch.where(joined > 0, parent * child, _limb_mask(parent, child, boxes, parents) / 20)
    return {
        "response": _focal_mean(fields["response"], heat, boxes.trusted, options.focus),
        "iou": _mean(_entropy(fields["iou"], iou), near),
        "offset": _mean((offsets - fields["offset"]).abs().sum(1), near),
        "size": _mean((roots - fields["size"]).abs().sum(1), near),
        "limb": _mean(_entropy(fields["limb"], joined), limb_weights),
    }


def vector_terms(fields: Fields, boxes: Boxes, sigmas: Tensor, stride: int, options: PpnLoss) -> Fields:
    parts = Boxes._make([*(values[:, :, 1:] for values in boxes[:-1]), boxes.trusted[:, 1:]])
    owners = owners_of_cells(parts, radius=1)
    heat = heat_maps(parts, options.spread)
    offsets = at_owners(parts.centres, owners) - cell_middles(heat.shape[-2:], heat.device)[:, None]
    return {
        "response": _focal_mean(fields["response"][:, 1:], heat, parts.trusted, options.focus),
        "offset": _mean((offsets - fields["offset"][:, :, 1:]).abs().sum(1), heat * (owners >= 0)),
        **_person_terms(fields, boxes, sigmas, stride, options),
    }


def _person_terms(fields: Fields, boxes: Boxes, sigmas: Tensor, stride: int, options: PpnLoss) -> Fields:
    """The cells around a person's middle learn its box, its joints, and how well they know them."""
    grid = boxes.trusted.shape[-2:]
    across, down = gaussian_profiles(boxes.centres[:, :, 0], (boxes.sizes[:, :, 0] / 10).clamp(min=0.7), grid)
    claims = (down * boxes.labelled[..., :1])[..., None] * across[:, :, None]
    heat, owners = claims.max(1, keepdim=True)
    # Each person counts alike, however many cells it covers.
    mass = (across.sum(-1) * down.sum(-1)).gather(1, owners.flatten(1)).view_as(heat)
    weights = heat * (heat > 0.2) / mass

    def of_owner(values: Tensor) -> Tensor:
        spread = at_owners(values.flatten(2)[:, :, None].float(), owners)
        return spread.view(len(values), *values.shape[2:], *grid)

    centres = of_owner(boxes.centres.transpose(2, 3)) - cell_middles(grid, heat.device)[:, None]
    extent = of_owner(boxes.sizes[:, :, 0])
    labelled, known = of_owner(boxes.labelled[..., 1:]), of_owner(boxes.known[..., 1:])

    log_extent = fields["size"][:, :, 0]
    unit = (log_extent.detach().clamp(-4, 4).exp() * (PERSON_UNIT / stride)).mean(1, keepdim=True)
    box_errors = (log_extent - (extent * (stride / PERSON_UNIT)).log()).abs()
    box_errors = box_errors + 2 * (fields["offset"][:, :, 0] * unit - centres[:, :, 0]).abs() / extent.clamp(
        min=2
    )
    tolerance = 2 * sigmas[:, None, None] * (AREA_PER_BOX * extent.prod(1, keepdim=True)).sqrt()
    squared = ((fields["limb"] * unit[:, None] - centres[:, :, 1:]).square().sum(1) + 1e-4) / tolerance**2
    oks = ((-squared.detach() / 2).clamp(min=-20).exp() * labelled).sum(1) / labelled.sum(1).clamp(min=1)
    # The score predicts the pose's OKS. Its floor lets detection learn while the poses are still poor.
    quality = heat * (0.3 + 0.7 * oks[:, None])
    return {
        "person": _focal_mean(fields["response"][:, :1], quality, boxes.trusted[:, :1], options.focus),
        "size": _mean(box_errors.sum(1, keepdim=True), weights),
        # The logarithm cares most for near misses, as OKS does, and shrugs off wrong labels.
        "limb": _mean(squared.sqrt().log1p(), weights * labelled),
        "presence": _mean(_entropy(fields["presence"], labelled), weights * known),
    }


def _true_proposals(
    fields: Fields, boxes: Boxes, owners: Tensor, stride: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Each cell's true offset, the square roots of its true size, and the IoU of its predicted box."""
    offsets = at_owners(boxes.centres, owners) - cell_middles(owners.shape[-2:], owners.device)[:, None]
    sizes = at_owners(boxes.sizes, owners)
    predicted = fields["size"].detach().square() * (SIZE_UNIT / stride)
    apart = (offsets - fields["offset"].detach()).abs()
    overlap = (
        torch.minimum((sizes + predicted) / 2 - apart, torch.minimum(sizes, predicted)).clamp(min=0).prod(1)
    )
    iou = overlap / (sizes.prod(1) + predicted.prod(1) - overlap)
    return offsets, (sizes * (stride / SIZE_UNIT)).sqrt(), iou


def _limb_ends(weights: Tensor, owners: Tensor, parents: Tensor, cells: int) -> tuple[Tensor, Tensor, Tensor]:
    """Over (B, L, window cells, H, W): the weights of a limb's ends, and whether one person has both."""
    child_owners = _windows(owners[:, 1:] + 1.0, cells)
    joined = (child_owners == owners[:, parents, None] + 1) & (child_owners > 0)
    return weights[:, parents, None], _windows(weights[:, 1:], cells), joined.float()


def _limb_mask(parent: Tensor, child: Tensor, boxes: Boxes, parents: Tensor) -> Tensor:
    """Eq. 4's max(delta, delta), less the limbs whose other end may be real but unlabelled."""
    parent_sure = torch.maximum(parent, boxes.trusted[:, parents, None])
    child_sure = torch.maximum(child, 1 - _windows(1 - boxes.trusted[:, 1:], child.shape[2]))
    return torch.maximum(parent * child_sure, child * parent_sure)


def _windows(maps: Tensor, cells: int) -> Tensor:
    side = round(cells**0.5)
    return functional.unfold(maps, side, padding=side // 2).view(*maps.shape[:2], cells, *maps.shape[2:])


def _entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")


def _focal_mean(logits: Tensor, heat: Tensor, trusted: Tensor, focus: float) -> Tensor:
    weights = torch.maximum(trusted, (heat > 0.05).float())
    if focus:
        weights = weights * (logits.sigmoid() - heat).abs() ** focus
    return (weights * _entropy(logits, heat)).sum() / heat.sum().clamp(min=1)


def _mean(errors: Tensor, weights: Tensor) -> Tensor:
    return (errors * weights).sum() / weights.sum().clamp(min=1)
