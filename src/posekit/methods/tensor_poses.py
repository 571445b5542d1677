"""Poses as tensors: what a GPU and an exported graph do in place of NumPy. Tests hold the two equal.

All of this is traced for ONNX, so no Python branch may depend on a tensor.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from posekit.core.similarity import AREA_PER_BOX

NMS_PASSES = 6
"""Greedy NMS is exact unless more poses than this form a chain, each a duplicate of the one before."""


class TensorPoses(NamedTuple):
    """The fields of `Poses`, after a batch axis. Rows that only fill the batch up have the score -1."""

    xy: Tensor
    confidence: Tensor
    score: Tensor
    boxes: Tensor


def joint_similarity(squared_distance: Tensor, areas: Tensor, sigmas: Tensor) -> Tensor:
    return torch.exp(-squared_distance / (8 * areas.clamp(min=1.0) * sigmas * sigmas))


def best_distinct(
    poses: TensorPoses, sigmas: Tensor, similarity: float | None, threshold: float
) -> TensorPoses:
    """Sort the poses, and give the score -1 to duplicates and to those below `threshold`."""
    if similarity is not None:
        order = poses.score.argsort(dim=1, descending=True)
        poses = TensorPoses(*(_reordered(field, order) for field in poses))
        rank = torch.ones_like(poses.score).cumsum(1)
        beats = ((_pose_similarity(poses, sigmas) > similarity) & (rank[:, :, None] < rank[:, None])).float()
        kept = torch.ones_like(poses.score)
        for _ in range(NMS_PASSES):
            kept = ((kept[:, :, None] * beats).sum(1) == 0).float()
        poses = poses._replace(score=torch.where(kept > 0, poses.score, -1.0))
    return poses._replace(score=torch.where(poses.score >= threshold, poses.score, -1.0))


def mean_confidence(confidence: Tensor, threshold: float) -> Tensor:
    counted = (confidence >= threshold).float()
    counted = counted + (counted.sum(confidence.dim() - 1, keepdim=True) == 0)
    return (confidence * counted).sum(confidence.dim() - 1) / counted.sum(confidence.dim() - 1)


def _reordered(field: Tensor, order: Tensor) -> Tensor:
    while order.dim() < field.dim():
        order = order.unsqueeze(order.dim())
    return field.gather(1, order.expand_as(field))


def _pose_similarity(poses: TensorPoses, sigmas: Tensor) -> Tensor:
    # Axes count from the front, since ONNX Runtime mistakes negative ones when there is nobody.
    left, top, right, bottom = poses.boxes.unbind(2)
    area = (right - left) * (bottom - top)
    across, down = (axis[:, :, None] - axis[:, None] for axis in poses.xy.unbind(3))
    areas = AREA_PER_BOX * (area[:, :, None] + area[:, None]) / 2
    alike = joint_similarity(across * across + down * down, areas[:, :, :, None], sigmas)
    weights = poses.confidence[:, :, None] * poses.confidence[:, None]
    return (alike * weights).sum(3) / weights.sum(3).clamp(min=1e-9)
