"""OKS AP by how much people overlap, in the three classes of CrowdPose (Li et al., 2019)."""

from dataclasses import replace

import numpy as np

from posekit.core.arrays import Array
from posekit.datasets.dataset import Split
from posekit.datasets.subsets import select_photos
from posekit.metrics.coco import coco_ap
from posekit.metrics.predictions import Predictions
from posekit.metrics.score import Score

CLASSES, BOUNDS = ("APEasy", "APMedium", "APHard"), (0.1, 0.8)


def crowd_index(truth: Split) -> Array:
    """Give each photo's mean, over its people, of the others' joints in their box for each of their own."""
    index = np.full(len(truth), np.nan)
    posed = truth.posed
    for photo in range(len(truth)):
        rows = truth.people(photo)
        xy, labelled, boxes = (
            each[rows][posed[rows]] for each in (truth.xy, truth.visibility > 0, truth.boxes)
        )
        if len(boxes):
            corners = boxes[:, None, None]
            inside = (((xy >= corners[..., :2]) & (xy <= corners[..., 2:])).all(axis=-1) & labelled).sum(
                axis=-1
            )
            index[photo] = np.mean((inside.sum(axis=1) - inside.diagonal()) / labelled.sum(axis=1))
    return index


def crowding_ap(truth: Split, predictions: Predictions, threshold: float | None = None) -> Score:
    score, index = coco_ap(truth, predictions, threshold), crowd_index(truth)
    columns, counts = {}, []
    for number, name in enumerate(CLASSES):
        photos = np.flatnonzero((np.digitize(index, BOUNDS, right=True) == number) & np.isfinite(index))
        counts.append(str(len(photos)))
        if len(photos):
            own = predictions[np.isin(predictions.photo, photos)]
            own = replace(own, photo=np.searchsorted(photos, own.photo))
            columns[name] = coco_ap(select_photos(truth, photos), own).value
    remark = (
        f"easy, medium and hard are crowd indices up to 0.1, up to 0.8 and above ({', '.join(counts)} photos)"
    )
    return Score("crowding", score.value, score.details | columns, (*score.conditions, remark))
