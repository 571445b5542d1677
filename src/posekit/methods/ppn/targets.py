"""From a batch's labels to the grid, on the device. Lengths here are in cells; cell i spans i to i + 1."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from posekit.core.skeletons import MPII
from posekit.methods.ppn.parts import Parts
from posekit.sampling.sample import LABELLED, MASK_STRIDE, UNKNOWN, Sample

HEAD_SEGMENT_PER_HEAD_SIZE = 0.8 / 0.6
HEAD_SEGMENT_PER_BOX = 0.18
PART_PER_BOX = 0.25
"""Off MPII, a part's side, as a share of the geometric mean of the person's width and height."""


class Boxes(NamedTuple):
    """The true box of each of P people's T targets."""

    centres: Tensor
    """(B, P, T, 2)."""
    sizes: Tensor
    """(B, P, T, 2)."""
    labelled: Tensor
    """(B, P, T)."""
    known: Tensor
    """(B, P, T): False where the person's data set never labels this part."""
    trusted: Tensor
    """(B, T, H, W), 0 to 1: how far a cell without a label may be taken for background."""


class TrueBoxes(nn.Module):
    from_joints: Tensor

    def __init__(self, parts: Parts, stride: int) -> None:
        super().__init__()
        self.stride, self.on_head = stride, parts.on_head
        self.register_buffer("from_joints", torch.tensor(parts.from_joints), persistent=False)

    def forward(self, batch: Sample[Tensor]) -> Boxes:
        xy, corners = (batch.xy + 0.5) / self.stride, (batch.boxes + 0.5) / self.stride
        middle, extent = (corners[..., :2] + corners[..., 2:]) / 2, (corners[..., 2:] - corners[..., :2])
        extent = extent.clamp(min=0.25)
        present = (batch.state == LABELLED).any(-1, keepdim=True)
        centres = xy[:, :, self.from_joints].mean(3)
        state = batch.state[:, :, self.from_joints].amin(3)
        labelled, known = state == LABELLED, (state != UNKNOWN) | ~present
        if self.on_head:
            segment = (xy[:, :, MPII.names.index("head_top")] - xy[:, :, MPII.names.index("neck")]).norm(
                dim=-1
            )
            guess = HEAD_SEGMENT_PER_HEAD_SIZE * batch.head_sizes / self.stride
            guess = torch.where(guess > 0, guess, HEAD_SEGMENT_PER_BOX * extent.amax(-1))
            segment = (
                torch.where(labelled[..., 0], segment, guess).clamp(min=0.05)[..., None].expand_as(extent)
            )
            person, part = 2 * segment, segment / 2
        else:
            centres[:, :, 0], labelled[..., :1] = middle, present
            known[..., :1] |= present
            person, part = extent, (PART_PER_BOX * extent.prod(-1, keepdim=True).sqrt()).expand_as(extent)
        sizes = torch.cat([person[:, :, None], part[:, :, None].expand_as(centres[:, :, 1:])], dim=2)

        trusted = functional.avg_pool2d(batch.trusted[:, None].float(), self.stride // MASK_STRIDE)
        across, down = distances_to_cells(middle, trusted.shape[-2:])
        inside_x = (across.abs() < extent[..., :1] / 2 + 1).float()
        inside_y = (down.abs() < extent[..., 1:] / 2 + 1).float()
        hidden = torch.einsum("bpty,bpx->btyx", ~known[..., None] * inside_y[:, :, None], inside_x)
        return Boxes(centres, sizes, labelled, known, trusted * (hidden == 0))


def distances_to_cells(points: Tensor, grid: torch.Size) -> tuple[Tensor, Tensor]:
    """From the middle of each column, (..., W), and of each row, (..., H), to the points (..., 2)."""
    columns, rows = (torch.arange(count, device=points.device) + 0.5 for count in (grid[1], grid[0]))
    return points[..., :1] - columns, points[..., 1:] - rows


def cell_middles(grid: torch.Size, device: torch.device) -> Tensor:
    """(2, H, W)."""
    rows, columns = (torch.arange(count, device=device) + 0.5 for count in grid)
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy"))


def owners_of_cells(boxes: Boxes, radius: int) -> Tensor:
    """The person whose target each cell detects, or -1, as (B, T, H, W).

    A person claims the cells within `radius` of the one that holds its target. The nearest claim wins.
    """
    batch, targets, height, width = boxes.trusted.shape
    people, device = boxes.centres.shape[1], boxes.centres.device
    steps = torch.arange(-radius, radius + 1, device=device)
    x, y = boxes.centres.transpose(1, 2)[..., None, None].unbind(3)
    columns, rows = x.floor() + steps, y.floor() + steps[:, None]
    claims = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
    claims &= boxes.labelled.transpose(1, 2)[..., None, None]
    nearness = ((8 - (x - columns - 0.5) ** 2 - (y - rows - 0.5) ** 2) * 4096).long()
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
    """A Gaussian's profile across and down, scaled to reach 1 in the cell that holds its centre."""
    across, down = distances_to_cells(centres, grid)
    x, y = (across / sigmas[..., :1]).square() / 2, (down / sigmas[..., 1:]).square() / 2
    # The floor keeps powers of the tails clear of denormal numbers, on which a CPU is very slow.
    return tuple((z.amin(-1, keepdim=True) - z).clamp(min=-9).exp() for z in (x, y))  # type: ignore[return-value]


def heat_maps(boxes: Boxes, least_sigma: float) -> Tensor:
    """A Gaussian on each labelled target, (B, T, H, W), wider on larger people."""
    across, down = gaussian_profiles(
        boxes.centres, (boxes.sizes / 9).clamp(min=least_sigma), boxes.trusted.shape[-2:]
    )
    # The 4-norm over people is close to their maximum, and is one matrix product.
    total = torch.einsum("bpty,bptx->btyx", down**4 * boxes.labelled[..., None], across**4)
    return (total.sqrt().sqrt() - 1e-3).clamp(0, 1)
