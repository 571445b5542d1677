"""The boxes that a top-down model is given: for each case (N, 5), as x1, y1, x2, y2, score."""

from pathlib import Path

import numpy as np

from posekit.core.arrays import Array
from posekit.datasets.dataset import Split
from posekit.evaluation.coco_results import Categories, read_coco_boxes


def label_boxes(cases: Split, everyone: bool) -> list[Array]:
    """`everyone` includes people without joints, as in MPII's test set."""
    wanted = cases.posed | everyone
    boxes = np.column_stack([cases.crop_boxes, np.ones(len(wanted))])
    return _by_photo(boxes[wanted], cases.photo_of_person[wanted], len(cases))


def detected_boxes(path: Path, split: Split, cases: Split, categories: Categories) -> list[Array]:
    """From a COCO detections file, which may also cover other photos and other categories."""
    photo, boxes = read_coco_boxes(path, split, categories)
    by_id = dict(zip(split.photo_ids.tolist(), _by_photo(boxes, photo, len(split)), strict=True))
    return [by_id[photo_id] for photo_id in cases.photo_ids.tolist()]


def _by_photo(boxes: Array, photo: Array, photos: int) -> list[Array]:
    return np.split(boxes, np.searchsorted(photo, np.arange(1, photos)))
