"""How alike two poses are, and the suppression of duplicates."""

import numpy as np

from posekit.core.arrays import Array
from posekit.core.geometry import box_sizes
from posekit.core.poses import Poses

AREA_PER_BOX = 0.53
"""The share of its box that a person fills, on average in COCO; stands in where no area is known."""


def joint_similarity(squared_distance: Array, areas: Array, sigmas: Array) -> Array:
    """COCO's keypoint similarity. The last axis is the joints; `areas` broadcasts against it."""
    return np.exp(-squared_distance / (8 * np.maximum(areas, 1.0) * sigmas**2))


def pose_similarity(first: Poses, second: Poses) -> Array:
    """OKS of every pair, (N, M), with each joint weighted by both poses' confidence in it."""
    areas = AREA_PER_BOX * (box_sizes(first.boxes).prod(-1)[:, None] + box_sizes(second.boxes).prod(-1)) / 2
    dx, dy = (first.xy[:, None, :, axis] - second.xy[:, :, axis] for axis in (0, 1))
    alike = joint_similarity(dx * dx + dy * dy, areas[..., None], np.asarray(first.skeleton.sigmas))
    weights = first.confidence[:, None] * second.confidence
    return (alike * weights).sum(-1) / np.maximum(weights.sum(-1), 1e-9)


def greedy_survivors(count: int, better: Array, worse: Array) -> Array:
    """Greedy NMS over `count` items, of which each `better` one clashes with that `worse` one.

    Repeating "kept unless a kept, better item clashes" settles on the greedy result in a few
    passes, without a Python loop over the items.
    """
    beaten = worse
    while True:
        kept = np.ones(count, bool)
        kept[beaten] = False
        before, beaten = beaten, worse[kept[better]]
        if before.tobytes() == beaten.tobytes():
            return kept


def suppress_duplicates(poses: Poses, similarity: float) -> Poses:
    """OKS-NMS. The result is sorted best first."""
    if len(poses) < 2:
        return poses
    poses = poses[np.argsort(-poses.score, kind="stable")]
    first, second = np.nonzero(pose_similarity(poses, poses) > similarity)
    ordered = first < second
    return poses[greedy_survivors(len(poses), first[ordered], second[ordered])] if ordered.any() else poses
