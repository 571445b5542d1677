"""Provides the boxes for a top-down model: an array (N, 5) of x1, y1, x2, y2 and score for each case."""

from pathlib import Path

import numpy as np

from posekit.core.arrays import Array
from posekit.datasets.dataset import Split
from posekit.evaluation.coco_results import Categories, read_coco_boxes


def label_boxes(cases: Split, everyone: bool) -> list[Array]:
    """Return the labelled people's boxes. `everyone` adds those without keypoints, as in MPII's test set."""
    wanted = cases.posed | everyone
    boxes = np.column_stack([cases.crop_boxes, np.ones(len(wanted))])
    return _by_photo(boxes[wanted], cases.photo_of_person[wanted], len(cases))


def detected_boxes(path: Path, split: Split, cases: Split, categories: Categories) -> list[Array]:
    """Read the cases' boxes from a COCO detections file, which may also cover other photos and categories."""
    photo, boxes = read_coco_boxes(path, split, categories)
    by_id = dict(zip(split.photo_ids.tolist(), _by_photo(boxes, photo, len(split)), strict=True))
    return [by_id[photo_id] for photo_id in cases.photo_ids.tolist()]


def _by_photo(boxes: Array, photo_of_box: Array, photo_count: int) -> list[Array]:
    """Split boxes that are sorted by photo into an array for each photo."""
    return np.split(boxes, np.searchsorted(photo_of_box, np.arange(1, photo_count)))
