"""Scores predictions by a metric that is given by name."""

from dataclasses import replace

import numpy as np

from posekit.core.errors import PosekitError
from posekit.datasets.dataset import Split
from posekit.metrics.coco import coco_ap
from posekit.metrics.crowding import crowding_ap
from posekit.metrics.mpii_ap import mpii_ap
from posekit.metrics.pck import pck, pckh
from posekit.metrics.predictions import Predictions
from posekit.metrics.score import TITLES, Score


def checked_metric(metric: str) -> str:
    if metric not in TITLES:
        raise PosekitError(f"There is no metric {metric!r}. Choose one of {', '.join(TITLES)}.")
    return metric


def measure(metric: str, truth: Split, predictions: Predictions, threshold: float | None = None) -> Score:
    """Score the predictions by the named metric. Only "coco" and "crowding" use the pose `threshold`."""
    if metric == "coco":
        score = coco_ap(truth, predictions, threshold)
    elif metric == "crowding":
        score = crowding_ap(truth, predictions, threshold)
    else:
        scorers = {"mpii-ap": mpii_ap, "pckh": pckh, "pck": pck}
        score = scorers[metric](truth, predictions)
    lacking = np.array(truth.skeleton.names)[truth.known_joints & ~predictions.known_joints]
    if len(lacking):
        remark = f"only the shared joints are scored, since the model lacks {', '.join(lacking)}"
        return replace(score, conditions=(*score.conditions, remark))
    return score
