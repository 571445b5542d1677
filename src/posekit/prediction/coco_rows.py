"""Poses as the rows of a COCO results file."""

from typing import Any

import numpy as np

from posekit.core.geometry import box_sizes
from posekit.core.poses import Poses

NAMES_KEY = "keypoint_names"
"""posekit's addition to a file's first row, since COCO's results don't say which joint is which."""


def coco_rows(
    poses: Poses, image_id: int | str, category_id: int | str = 1, *, boxes: bool = False
) -> list[dict[str, Any]]:
    """Plain Python data. A lost joint keeps its position, because COCO scores it whatever its confidence.

    Leave `boxes` off for a submission: a `bbox` changes pycocotools' APM and APL.
    """
    joints = np.concatenate([poses.xy.astype(float).round(3), poses.confidence[..., None]], axis=-1)
    fields = {
        "keypoints": joints.round(5).reshape(len(poses), 3 * len(poses.skeleton)),
        # Unrounded, since rounding would make ties and so change the ranking.
        "score": poses.score,
    }
    if boxes:
        fields["bbox"] = np.hstack([poses.boxes[:, :2], box_sizes(poses.boxes)], dtype=float).round(3)
    if poses.track_ids is not None:
        fields["track_id"] = poses.track_ids
    rows = zip(*(values.tolist() for values in fields.values()), strict=True)
    return [
        {"image_id": image_id, "category_id": category_id, **dict(zip(fields, row, strict=True))}
        for row in rows
    ]
