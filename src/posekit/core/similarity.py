"""Object keypoint similarity (OKS) between poses, and non-maximum suppression (NMS) of duplicates."""

import numpy as np

from posekit.core.arrays import Array
from posekit.core.geometry import box_sizes
from posekit.core.poses import Poses

AREA_PER_BOX = 0.53
"""The share of its box that a person fills, on average in COCO. It estimates an area that is not known."""


def joint_similarity(squared_distance: Array, areas: Array, sigmas: Array) -> Array:
    """Give each joint's term of COCO's OKS. The last axis is the joints; `areas` broadcasts against it."""
    # COCO's formula is exp(-d^2 / (2 * area * k^2)), with k = 2 * sigma.
    return np.exp(-squared_distance / (8 * np.maximum(areas, 1.0) * sigmas**2))


def pose_similarity(first: Poses, second: Poses) -> Array:
    """Give the OKS of every pair of poses, (N, M), weighting each joint by both poses' confidence in it."""
    summed_box_areas = box_sizes(first.boxes).prod(-1)[:, None] + box_sizes(second.boxes).prod(-1)
    areas = AREA_PER_BOX * summed_box_areas / 2
    dx, dy = (first.xy[:, None, :, axis] - second.xy[:, :, axis] for axis in (0, 1))
    alike = joint_similarity(dx * dx + dy * dy, areas[..., None], np.asarray(first.skeleton.sigmas))
    weights = first.confidence[:, None] * second.confidence
    return (alike * weights).sum(-1) / np.maximum(weights.sum(-1), 1e-9)


def greedy_survivors(count: int, better: Array, worse: Array) -> Array:
    """Run greedy NMS over `count` items, and give a mask of those that are kept, (count,).

    Item `better[i]` overlaps item `worse[i]`, and outranks it. Repeating the rule "keep an item unless a
    kept, better one overlaps it" reaches the greedy result in a few passes, without a loop over the items.
    """
    suppressed = worse
    while True:
        kept = np.ones(count, bool)
        kept[suppressed] = False
        previous = suppressed
        suppressed = worse[kept[better]]
        if previous.tobytes() == suppressed.tobytes():  # faster than np.array_equal on small arrays
            return kept


def suppress_duplicates(poses: Poses, similarity: float) -> Poses:
    """Drop each pose whose OKS with a better one is above `similarity`, and sort the rest best first."""
    if len(poses) < 2:
        return poses
    poses = poses[np.argsort(-poses.score, kind="stable")]
    first, second = np.nonzero(pose_similarity(poses, poses) > similarity)
    ordered = first < second
    if not ordered.any():
        return poses
    return poses[greedy_survivors(len(poses), first[ordered], second[ordered])]
