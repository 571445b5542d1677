"""OKS AP by how much people overlap, in the three classes of CrowdPose (Li et al., 2019)."""

from dataclasses import replace

import numpy as np

from posekit.core.arrays import Array
from posekit.datasets.dataset import Split
from posekit.datasets.subsets import select_photos
from posekit.metrics.coco import coco_ap
from posekit.metrics.predictions import Predictions
from posekit.metrics.score import Score

CLASSES = ("APEasy", "APMedium", "APHard")
BOUNDS = (0.1, 0.8)
"""The highest crowd index of an easy photo, and of a medium one."""


def crowd_index(truth: Split) -> Array:
    """Return each photo's crowd index, or NaN for a photo without people.

    For one person, it is the number of other people's joints in their box, divided by the number of their own
    labelled joints. A photo has the mean over its people.
    """
    index = np.full(len(truth), np.nan)
    posed = truth.posed
    for photo in range(len(truth)):
        rows = truth.people(photo)
        chosen = posed[rows]
        if not chosen.any():
            continue
        xy = truth.xy[rows][chosen]
        labelled = truth.visibility[rows][chosen] > 0
        corners = truth.boxes[rows][chosen][:, None, None]
        inside = ((xy >= corners[..., :2]) & (xy <= corners[..., 2:])).all(axis=-1) & labelled
        counts = inside.sum(axis=-1)  # [i, j] is how many of person j's joints lie in person i's box
        others_joints = counts.sum(axis=1) - counts.diagonal()
        index[photo] = np.mean(others_joints / labelled.sum(axis=1))
    return index


def crowding_ap(truth: Split, predictions: Predictions, threshold: float | None = None) -> Score:
    """Score as `coco_ap` does, and add the AP of the easy, the medium and the hard photos."""
    score = coco_ap(truth, predictions, threshold)
    index = crowd_index(truth)
    class_of_photo = np.digitize(index, BOUNDS, right=True)
    columns = {}
    counts = []
    for number, name in enumerate(CLASSES):
        photos = np.flatnonzero((class_of_photo == number) & np.isfinite(index))
        counts.append(str(len(photos)))
        if len(photos):
            poses = predictions[np.isin(predictions.photo, photos)]
            renumbered = replace(poses, photo=np.searchsorted(photos, poses.photo))
            columns[name] = coco_ap(select_photos(truth, photos), renumbered).value
    remark = (
        f"easy, medium and hard are crowd indices up to {BOUNDS[0]}, up to {BOUNDS[1]} and above "
        f"({', '.join(counts)} photos)"
    )
    return Score("crowding", score.value, score.details | columns, (*score.conditions, remark))
