"""Pose scoring and OKS-NMS on tensors, for a GPU and for exported graphs.

Tests check that the results equal those of the NumPy code. All of this is traced for ONNX, so no Python
branch may depend on a tensor's values.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from posekit.core.similarity import AREA_PER_BOX

NMS_PASSES = 6
"""How often the NMS step repeats. It equals greedy NMS unless more poses than this form a chain in which
each is a duplicate of the one before."""


class TensorPoses(NamedTuple):
    """The fields of `Poses`, each with a leading batch axis. Padding rows have the score -1."""

    xy: Tensor
    confidence: Tensor
    score: Tensor
    boxes: Tensor


def joint_similarity(squared_distance: Tensor, areas: Tensor, sigmas: Tensor) -> Tensor:
    """Return COCO's keypoint similarity, the term that OKS averages over the joints."""
    return torch.exp(-squared_distance / (8 * areas.clamp(min=1.0) * sigmas * sigmas))


def best_distinct(
    poses: TensorPoses, sigmas: Tensor, similarity: float | None, threshold: float
) -> TensorPoses:
    """Apply OKS-NMS and the score `threshold`. Dropped poses keep their rows, with the score -1.

    Poses whose OKS exceeds `similarity` are duplicates. NMS sorts the poses best first; None skips both.
    """
    if similarity is not None:
        order = poses.score.argsort(dim=1, descending=True)
        poses = TensorPoses(*(_reordered(field, order) for field in poses))
        rank = torch.ones_like(poses.score).cumsum(1)
        duplicates = _pose_similarity(poses, sigmas) > similarity
        suppresses = (duplicates & (rank[:, :, None] < rank[:, None])).float()
        kept = torch.ones_like(poses.score)
        for _ in range(NMS_PASSES):  # a pose is kept unless a kept one suppresses it
            kept = ((kept[:, :, None] * suppresses).sum(1) == 0).float()
        poses = poses._replace(score=torch.where(kept > 0, poses.score, -1.0))
    return poses._replace(score=torch.where(poses.score >= threshold, poses.score, -1.0))


def mean_confidence(confidence: Tensor, threshold: float) -> Tensor:
    """Average each pose's joint confidences that reach `threshold`, or all of them where none does."""
    joint_axis = confidence.dim() - 1
    counted = (confidence >= threshold).float()
    none_counted = counted.sum(joint_axis, keepdim=True) == 0
    counted = counted + none_counted
    return (confidence * counted).sum(joint_axis) / counted.sum(joint_axis)


def _reordered(field: Tensor, order: Tensor) -> Tensor:
    while order.dim() < field.dim():
        order = order.unsqueeze(order.dim())
    return field.gather(1, order.expand_as(field))


def _pose_similarity(poses: TensorPoses, sigmas: Tensor) -> Tensor:
    """Return the OKS of every pair of poses, (B, N, N), with each joint weighted by both confidences."""
    # Axes count from the front, since ONNX Runtime mishandles negative axes of empty tensors.
    left, top, right, bottom = poses.boxes.unbind(2)
    area = (right - left) * (bottom - top)
    dx, dy = (coordinate[:, :, None] - coordinate[:, None] for coordinate in poses.xy.unbind(3))
    areas = AREA_PER_BOX * (area[:, :, None] + area[:, None]) / 2
    similarity = joint_similarity(dx * dx + dy * dy, areas[:, :, :, None], sigmas)
    weights = poses.confidence[:, :, None] * poses.confidence[:, None]
    return (similarity * weights).sum(3) / weights.sum(3).clamp(min=1e-9)
