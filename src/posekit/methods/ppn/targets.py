"""Builds PPN's training targets from a batch's labels, on the batch's device.

Positions and lengths are in grid cells, and cell i spans i to i + 1.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from posekit.core.skeletons import MPII
from posekit.methods.ppn.parts import Parts
from posekit.sampling.sample import LABELLED, MASK_STRIDE, UNKNOWN, Sample

HEAD_SEGMENT_PER_HEAD_SIZE = 0.8 / 0.6
"""Estimates the head segment, from head top to neck, from MPII's head size where either end is unlabelled."""
HEAD_SEGMENT_PER_BOX = 0.18
"""Estimates it from the longer side of the person's box where the head size is missing too."""
PART_PER_BOX = 0.25
"""Without the paper's head boxes, a part's side is this share of the geometric mean of the person's sides."""
_BOX_SIDE_IN_SIGMAS = 9
"""The sigma of a target's Gaussian is its box's side divided by this."""
_NEARNESS_STEPS = 4096
"""A squared distance is rounded to this many steps a cell, so that it fits into an integer key."""


class Boxes(NamedTuple):
    """The true box of each of P people's T targets."""

    centres: Tensor
    """(B, P, T, 2): x and y."""
    sizes: Tensor
    """(B, P, T, 2): width and height."""
    labelled: Tensor
    """(B, P, T): whether the target is labelled and in view."""
    known: Tensor
    """(B, P, T): False where the person's data set never labels this part."""
    trusted: Tensor
    """(B, T, H, W), 0 to 1: how far a cell without a label may be taken for background."""

    def without_person(self) -> Boxes:
        """Drop target 0, which leaves the parts."""
        return Boxes(
            self.centres[:, :, 1:],
            self.sizes[:, :, 1:],
            self.labelled[:, :, 1:],
            self.known[:, :, 1:],
            self.trusted[:, 1:],
        )


class TrueBoxes(nn.Module):
    """Turns a batch's keypoints and person boxes into a box for each target."""

    from_joints: Tensor

    def __init__(self, parts: Parts, stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.on_head = parts.on_head
        self.register_buffer("from_joints", torch.tensor(parts.from_joints), persistent=False)

    def forward(self, batch: Sample[Tensor]) -> Boxes:
        xy = (batch.xy + 0.5) / self.stride
        corners = (batch.boxes + 0.5) / self.stride
        box_centres = (corners[..., :2] + corners[..., 2:]) / 2
        box_sizes = (corners[..., 2:] - corners[..., :2]).clamp(min=0.25)
        is_person = (batch.state == LABELLED).any(-1, keepdim=True)  # the other rows are padding
        centres = xy[:, :, self.from_joints].mean(3)
        state = batch.state[:, :, self.from_joints].amin(3)  # a midpoint needs both of its joints
        labelled = state == LABELLED
        known = (state != UNKNOWN) | ~is_person
        if self.on_head:
            segment = self._head_segments(xy, batch.head_sizes, box_sizes, labelled[..., 0])
            segment = segment[..., None].expand_as(box_sizes)
            person_size = 2 * segment
            part_size = segment / 2
        else:
            centres[:, :, 0] = box_centres
            labelled[..., :1] = is_person
            known[..., :1] |= is_person
            person_size = box_sizes
            part_size = (PART_PER_BOX * box_sizes.prod(-1, keepdim=True).sqrt()).expand_as(box_sizes)
        part_sizes = part_size[:, :, None].expand_as(centres[:, :, 1:])
        sizes = torch.cat([person_size[:, :, None], part_sizes], dim=2)
        trusted = self._trusted_cells(batch.trusted, box_centres, box_sizes, known)
        return Boxes(centres, sizes, labelled, known, trusted)

    def _head_segments(self, xy: Tensor, head_sizes: Tensor, box_sizes: Tensor, labelled: Tensor) -> Tensor:
        """Return each person's distance from head top to neck, (B, P), estimated where not `labelled`."""
        head_top = xy[:, :, MPII.names.index("head_top")]
        neck = xy[:, :, MPII.names.index("neck")]
        measured = (head_top - neck).norm(dim=-1)
        estimated = HEAD_SEGMENT_PER_HEAD_SIZE * head_sizes / self.stride
        estimated = torch.where(estimated > 0, estimated, HEAD_SEGMENT_PER_BOX * box_sizes.amax(-1))
        return torch.where(labelled, measured, estimated).clamp(min=0.05)

    def _trusted_cells(self, mask: Tensor, box_centres: Tensor, box_sizes: Tensor, known: Tensor) -> Tensor:
        """Pool the batch's mask of trusted background to the grid, for each target: (B, T, H, W).

        A target that is unknown for a person may be anywhere on them, so their box and a margin of one cell
        are not trusted for it.
        """
        trusted = functional.avg_pool2d(mask[:, None].float(), self.stride // MASK_STRIDE)
        dx, dy = distances_to_cells(box_centres, trusted.shape[-2:])
        inside_x = (dx.abs() < box_sizes[..., :1] / 2 + 1).float()
        inside_y = (dy.abs() < box_sizes[..., 1:] / 2 + 1).float()
        unknown_count = torch.einsum("bpty,bpx->btyx", ~known[..., None] * inside_y[:, :, None], inside_x)
        return trusted * (unknown_count == 0)


def distances_to_cells(points: Tensor, grid: torch.Size) -> tuple[Tensor, Tensor]:
    """Return the signed distances to `points` (..., 2) from each column's middle and from each row's.

    They are (..., W) and (..., H).
    """
    columns, rows = (torch.arange(count, device=points.device) + 0.5 for count in (grid[1], grid[0]))
    return points[..., :1] - columns, points[..., 1:] - rows


def cell_middles(grid: torch.Size, device: torch.device) -> Tensor:
    """Return the x and y of every cell's middle, (2, H, W)."""
    rows, columns = (torch.arange(count, device=device) + 0.5 for count in grid)
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy"))


def owners_of_cells(boxes: Boxes, radius: int) -> Tensor:
    """Return the index of the person whose target each cell should detect, or -1, as (B, T, H, W).

    A person claims the cells within `radius` of the one that holds its target. The nearest claim wins.
    """
    batch, targets, height, width = boxes.trusted.shape
    people = boxes.centres.shape[1]
    device = boxes.centres.device
    steps = torch.arange(-radius, radius + 1, device=device)
    x, y = boxes.centres.transpose(1, 2)[..., None, None].unbind(3)
    columns = x.floor() + steps
    rows = y.floor() + steps[:, None]
    claims = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
    claims &= boxes.labelled.transpose(1, 2)[..., None, None]
    # Within a radius of 1, a squared distance is below 8, so nearness is positive.
    nearness = ((8 - (x - columns - 0.5) ** 2 - (y - rows - 0.5) ** 2) * _NEARNESS_STEPS).long()
    # One integer holds the nearness and the person, so that one scatter finds the winner.
    keys = torch.where(claims, nearness * people + torch.arange(people, device=device)[:, None, None], -1)
    cells = torch.where(claims, rows * width + columns, 0).long()
    best = keys.new_full((batch, targets, height * width), -1, dtype=torch.int32)  # MPS may lack int64 here
    best.scatter_reduce_(2, cells.flatten(2), keys.flatten(2).int(), "amax")
    return torch.where(best < 0, -1, best % people).long().view(batch, targets, height, width)


def at_owners(values: Tensor, owners: Tensor) -> Tensor:
    """Spread (B, P, T, C) over the grid as (B, C, T, H, W): each cell takes its owner's values."""
    index = owners.clamp(min=0).flatten(2)[:, None].expand(-1, values.shape[-1], -1, -1)
    return values.permute(0, 3, 2, 1).gather(3, index).unflatten(3, owners.shape[-2:])


def gaussian_profiles(centres: Tensor, sigmas: Tensor, grid: torch.Size) -> tuple[Tensor, Tensor]:
    """Return the two factors of each Gaussian: along x, (..., W), and along y, (..., H).

    They are scaled to reach 1 in the cell that holds the centre.
    """

    def profile(distances: Tensor, sigma: Tensor) -> Tensor:
        exponent = (distances / sigma).square() / 2
        # The floor keeps powers of the tails clear of denormal numbers, on which a CPU is very slow.
        return (exponent.amin(-1, keepdim=True) - exponent).clamp(min=-9).exp()

    dx, dy = distances_to_cells(centres, grid)
    return profile(dx, sigmas[..., :1]), profile(dy, sigmas[..., 1:])


def heat_maps(boxes: Boxes, least_sigma: float) -> Tensor:
    """Draw the target heatmaps, (B, T, H, W): a Gaussian on each labelled target, wider on larger people."""
    sigmas = (boxes.sizes / _BOX_SIDE_IN_SIGMAS).clamp(min=least_sigma)
    across, down = gaussian_profiles(boxes.centres, sigmas, boxes.trusted.shape[-2:])
    # The 4-norm over people is close to their maximum, and is one matrix product.
    total = torch.einsum("bpty,bptx->btyx", down**4 * boxes.labelled[..., None], across**4)
    # Subtracting a little removes the profiles' floor, so that the background is exactly 0.
    return (total.sqrt().sqrt() - 1e-3).clamp(0, 1)
