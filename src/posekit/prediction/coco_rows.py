"""Converts poses to the rows of a COCO results file."""

from typing import Any

import numpy as np

from posekit.core.geometry import box_sizes
from posekit.core.poses import Poses

NAMES_KEY = "keypoint_names"
"""The key under which posekit adds the keypoints' names to a file's first row. COCO's format has none."""


def coco_rows(
    poses: Poses, image_id: int | str, category_id: int | str = 1, *, boxes: bool = False
) -> list[dict[str, Any]]:
    """Return a result row for each person, as plain Python data.

    A lost keypoint keeps its position, because COCO scores it whatever its confidence. `boxes` adds a
    `bbox` to each row. Leave it off for a submission, since it changes pycocotools' APM and APL.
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
    columns = [values.tolist() for values in fields.values()]
    ids = {"image_id": image_id, "category_id": category_id}
    return [ids | dict(zip(fields, row, strict=True)) for row in zip(*columns, strict=True)]
