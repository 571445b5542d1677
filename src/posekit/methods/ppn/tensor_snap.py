"""The decoding of vector links in torch, for a GPU and for exported graphs."""

import torch
from torch import Tensor, nn

from posekit.core.similarity import AREA_PER_BOX
from posekit.methods.ppn.channels import LOG_SIZE_LIMIT, PERSON_UNIT
from posekit.methods.ppn.snap import BOX_REACH, WARY_RADIUS, VectorDecoder
from posekit.methods.tensor_poses import TensorPoses, best_distinct, joint_similarity


class TensorVectorDecoder(nn.Module):
    """Does for a batch of tensors what `VectorDecoder` does in NumPy. That class explains each step.

    Inside, joints are (B, 2, K, N) and part proposals (B, 2, K, M), both in cells.
    """

    sigmas: Tensor

    def __init__(self, decoder: VectorDecoder, threshold: float) -> None:
        super().__init__()
        self.options = decoder.options
        self.threshold = threshold
        self.channels = decoder.channels.fields
        self.stride = decoder.architecture.stride
        self.register_buffer("sigmas", torch.tensor(decoder.spec.skeleton.sigmas))

    def forward(self, scores: Tensor, fields: Tensor) -> TensorPoses:
        """Decode `scores` (B, T, H, W) and `fields` (B, C, H, W) into poses in the input's pixels."""
        options = self.options
        channels = self.channels
        joints = len(self.sigmas)
        width = scores.shape[3]
        scores = scores.flatten(2)
        fields = fields.flatten(2)
        person_threshold = max(options.proposal_threshold, self.threshold**2 - 1e-9)
        responses, cells = self._propose(scores[:, :1], person_threshold)
        part_scores, part_cells = self._propose(scores[:, 1:], options.proposal_threshold)

        person_fields = fields.gather(2, cells.expand(-1, fields.shape[1], -1))
        log_sizes = person_fields[:, channels["size"]].clamp(-LOG_SIZE_LIMIT, LOG_SIZE_LIMIT)
        sizes = log_sizes.exp() * (PERSON_UNIT / self.stride)
        unit = sizes.mean(1, keepdim=True)
        origin = _middles(cells, width)
        pointed = origin + _by_axis(person_fields[:, channels["limb"]], joints) * unit[:, None]
        centres = origin[:, :, 0] + _by_axis(person_fields[:, channels["offset"]], joints + 1)[:, :, 0] * unit

        offsets = _by_axis(fields[:, channels["offset"]], joints + 1)
        # A dummy row for the person lets this gather from all targets. Slicing first would copy the field.
        padded_cells = torch.cat([part_cells[:, :1], part_cells], dim=1)[:, None].expand(-1, 2, -1, -1)
        parts = _middles(part_cells, width) + offsets.gather(3, padded_cells)[:, :, 1:]
        presence = person_fields[:, channels["presence"]].sigmoid()

        points, affinity = self._snap(pointed, presence, parts, part_scores, centres, sizes)
        evidence = (presence * affinity).sum(1) / (presence.sum(1) + 1e-6)
        corners = torch.cat([centres - sizes / 2, centres + sizes / 2], dim=1)
        poses = TensorPoses(
            xy=points.permute(0, 3, 2, 1) * self.stride - 0.5,
            confidence=(presence * (0.1 + 0.9 * affinity).sqrt()).transpose(1, 2),
            score=torch.where(responses[:, 0] > 0, (responses[:, 0] * evidence.sqrt()).sqrt(), -1.0),
            boxes=corners.transpose(1, 2) * self.stride - 0.5,
        )
        poses = best_distinct(poses, self.sigmas, options.nms_oks, self.threshold)
        return TensorPoses(*(field[:, :1] for field in poses)) if options.single_person else poses

    def _propose(self, scores: Tensor, threshold: float) -> tuple[Tensor, Tensor]:
        """Return each target's best scores and their cells, (B, targets, M).

        M is the most cells above `threshold` that any target has. The others are padded with the score 0.
        """
        count = (scores > threshold).float().sum(2).max().clamp(1, self.options.max_proposals).long()
        best, cells = scores.topk(count, dim=2)  # type: ignore[arg-type]
        return best * (best > threshold), cells

    def _snap(
        self,
        pointed: Tensor,
        presence: Tensor,
        parts: Tensor,
        scores: Tensor,
        centres: Tensor,
        sizes: Tensor,
    ) -> tuple[Tensor, Tensor]:
        radius = self.options.snap_radius
        steps = parts[:, :, :, None] - pointed[..., None]
        squared_distances = (steps * steps).sum(1)
        if radius > WARY_RADIUS:
            from_centre = (parts[:, :, :, None] - centres[:, :, None, :, None]).abs()
            outside_box = from_centre > BOX_REACH * sizes[:, :, None, :, None]
            wary = outside_box[:, 0] | outside_box[:, 1] | (presence < 0.5)[..., None]
            stretched = squared_distances * (radius / WARY_RADIUS) ** 2
            squared_distances = torch.where(wary, stretched, squared_distances)
        areas = AREA_PER_BOX * (sizes[:, 0] * sizes[:, 1])[:, None, :, None]
        nearness = joint_similarity(squared_distances, areas, radius * self.sigmas[:, None, None])
        affinity, best = (nearness * scores[:, :, None]).max(3)
        step = parts.gather(3, best[:, None].expand(-1, 2, -1, -1)) - pointed
        pull = affinity / (affinity + self.options.half_pull)
        return pointed + step * pull[:, None], affinity


def _by_axis(field: Tensor, targets: int) -> Tensor:
    """Give x and y an axis of their own: (B, 2 * targets, N) to (B, 2, targets, N)."""
    return field.reshape(field.shape[0], 2, targets, field.shape[2])


def _middles(cells: Tensor, width: int) -> Tensor:
    """Convert indices into the flattened grid, (B, T, M), to those cells' middles, (B, 2, T, M)."""
    rows = torch.div(cells, width, rounding_mode="trunc")
    return torch.stack([cells - rows * width, rows], dim=1).float() + 0.5
