"""Scoring a network during training, by the same path that `posekit evaluate` takes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from torch import distributed

from posekit.core.files import replacing
from posekit.core.poses import Poses
from posekit.evaluation.protocols import Evaluation, evaluation_for
from posekit.inference.estimator import Estimator
from posekit.lightning.specs import DEFAULT_THRESHOLD
from posekit.lightning.training_data import TrainingData
from posekit.media.draw import draw_poses
from posekit.media.photos import write_photo
from posekit.media.warp import letterbox

Results = dict[int, Poses]
"""By the index of the case."""

OVERLAY_ROWS, OVERLAY_COLUMNS, OVERLAY_SIDE = 3, 4, 320
THRESHOLD_PHOTOS = 48


def gathered(results: Results, ranks: int) -> Results:
    """Join all ranks' results. A photo that the sampler repeated to even them out counts once."""
    shares = [results] * ranks
    if ranks > 1:
        distributed.all_gather_object(shares, results)
    return {case: poses for share in shares for case, poses in share.items()}


def calibrated_threshold(estimator: Estimator, data: TrainingData) -> float:
    """Lower the default to half the median score on training photos, since a short run's scores are low."""
    split = data.train[0]
    evaluation = evaluation_for(replace(data.scored, splits={"train": split}), "train", estimator, "coco")
    people = split.posed_counts
    photos = np.flatnonzero(people)[:: max(1, np.count_nonzero(people) // THRESHOLD_PHOTOS)].tolist()
    best = np.concatenate(
        [np.sort(poses.score)[-people[photo] :] for photo, poses in evaluation.stream(photos)]
    )
    if not len(best):
        return DEFAULT_THRESHOLD
    return min(DEFAULT_THRESHOLD, max(0.01, round(float(np.median(best)) / 2, 2)))


def draw_overlays(evaluation: Evaluation, results: Results, file: Path) -> None:
    """Write one picture of a dozen evenly spread photos, with the poses that a user would get."""
    cases, count = sorted(results), OVERLAY_ROWS * OVERLAY_COLUMNS
    shown = [cases[at] for at in np.unique(np.linspace(0, len(cases) - 1, count).astype(int))]
    tiles = np.zeros((count, OVERLAY_SIDE, OVERLAY_SIDE, 3), np.uint8)
    for tile, case in zip(tiles, shown, strict=False):
        fitted, matrix = letterbox(evaluation.cases.read(case), OVERLAY_SIDE, OVERLAY_SIDE)
        poses = results[case]
        tile[:] = draw_poses(
            fitted, poses[poses.score >= evaluation.estimator.default_threshold].transformed(matrix)
        )
    with replacing(file) as draft:
        write_photo(draft, np.vstack([np.hstack(list(row)) for row in np.split(tiles, OVERLAY_ROWS)]))
