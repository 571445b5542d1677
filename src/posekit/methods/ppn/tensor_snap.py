"""The decoder of `snap.py` on tensors, for a whole batch."""

import torch
from torch import Tensor, nn

from posekit.core.similarity import AREA_PER_BOX
from posekit.methods.ppn.channels import PERSON_UNIT
from posekit.methods.ppn.snap import WARY_RADIUS, VectorDecoder
from posekit.methods.tensor_poses import TensorPoses, best_distinct, joint_similarity


class TensorVectorDecoder(nn.Module):
    sigmas: Tensor

    def __init__(self, decoder: VectorDecoder, threshold: float) -> None:
        super().__init__()
        self.options, self.threshold = decoder.options, threshold
        self.channels, self.stride = decoder.channels.fields, decoder.architecture.stride
        self.register_buffer("sigmas", torch.tensor(decoder.spec.skeleton.sigmas))

    def forward(self, scores: Tensor, fields: Tensor) -> TensorPoses:
        """Inside, points are (B, 2, K, N) in cells, and part proposals (B, 2, K, M)."""
        options, channels, joints = self.options, self.channels, len(self.sigmas)
        width, scores, fields = scores.shape[3], scores.flatten(2), fields.flatten(2)
        least = max(options.proposal_threshold, self.threshold**2 - 1e-9)
        responses, cells = self._propose(scores[:, :1], least)
        part_scores, part_cells = self._propose(scores[:, 1:], options.proposal_threshold)

        own = fields.gather(2, cells.expand(-1, fields.shape[1], -1))
        extent = own[:, channels["size"]].clamp(-4, 4).exp() * (PERSON_UNIT / self.stride)
        unit, origin = extent.mean(1, keepdim=True), _middles(cells, width)
        pointed = origin + _by_axis(own[:, channels["limb"]], joints) * unit[:, None]
        centres = origin[:, :, 0] + _by_axis(own[:, channels["offset"]], joints + 1)[:, :, 0] * unit
        offsets = _by_axis(fields[:, channels["offset"]], joints + 1)
        # Gathering for the person's row too spares a copy of the whole field.
        padded = torch.cat([part_cells[:, :1], part_cells], dim=1)[:, None].expand(-1, 2, -1, -1)
        parts = _middles(part_cells, width) + offsets.gather(3, padded)[:, :, 1:]
        presence = own[:, channels["presence"]].sigmoid()

        points, affinity = self._snap(pointed, presence, parts, part_scores, centres, extent)
        evidence = (presence * affinity).sum(1) / (presence.sum(1) + 1e-6)
        corners = torch.cat([centres - extent / 2, centres + extent / 2], dim=1)
        poses = TensorPoses(
            xy=points.permute(0, 3, 2, 1) * self.stride - 0.5,
            confidence=(presence * (0.1 + 0.9 * affinity).sqrt()).transpose(1, 2),
            score=torch.where(responses[:, 0] > 0, (responses[:, 0] * evidence.sqrt()).sqrt(), -1.0),
            boxes=corners.transpose(1, 2) * self.stride - 0.5,
        )
        poses = best_distinct(poses, self.sigmas, options.nms_oks, self.threshold)
        return TensorPoses(*(field[:, :1] for field in poses)) if options.single_person else poses

    def _propose(self, scores: Tensor, least: float) -> tuple[Tensor, Tensor]:
        """Give each target's best scores and their cells, as many as the fullest target has above `least`."""
        count = (scores > least).float().sum(2).max().clamp(1, self.options.max_proposals).long()
        best, cells = scores.topk(count, dim=2)  # type: ignore[arg-type]
        return best * (best > least), cells

    def _snap(
        self,
        pointed: Tensor,
        presence: Tensor,
        parts: Tensor,
        scores: Tensor,
        centres: Tensor,
        extent: Tensor,
    ) -> tuple[Tensor, Tensor]:
        radius = self.options.snap_radius
        apart = parts[:, :, :, None] - pointed[..., None]
        squared = (apart * apart).sum(1)
        if radius > WARY_RADIUS:
            beyond = (parts[:, :, :, None] - centres[:, :, None, :, None]).abs() > 0.55 * extent[
                :, :, None, :, None
            ]
            wary = beyond[:, 0] | beyond[:, 1] | (presence < 0.5)[..., None]
            squared = torch.where(wary, squared * (radius / WARY_RADIUS) ** 2, squared)
        areas = AREA_PER_BOX * (extent[:, 0] * extent[:, 1])[:, None, :, None]
        near = joint_similarity(squared, areas, radius * self.sigmas[:, None, None])
        affinity, best = (near * scores[:, :, None]).max(3)
        step = parts.gather(3, best[:, None].expand(-1, 2, -1, -1)) - pointed
        return pointed + step * (affinity / (affinity + self.options.half_pull))[:, None], affinity


def _by_axis(field: Tensor, targets: int) -> Tensor:
    return field.reshape(field.shape[0], 2, targets, field.shape[2])


def _middles(cells: Tensor, width: int) -> Tensor:
    rows = torch.div(cells, width, rounding_mode="trunc")
    return torch.stack([cells - rows * width, rows], dim=1).float() + 0.5
