"""Scoring by a metric's name."""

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
    if metric in ("coco", "crowding"):
        score = (coco_ap if metric == "coco" else crowding_ap)(truth, predictions, threshold)
    else:
        score = {"mpii-ap": mpii_ap, "pckh": pckh, "pck": pck}[metric](truth, predictions)
    lacking = np.array(truth.skeleton.names)[truth.known_joints & ~predictions.known_joints]
    if len(lacking):
        remark = f"only the shared joints are scored, since the model lacks {', '.join(lacking)}"
        return replace(score, conditions=(*score.conditions, remark))
    return score
