"""Helpers for validation: gathering the ranks' results, calibrating the threshold, drawing overlays."""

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
"""The poses found in each case, by its index. A case is a photo or a person, as the metric requires."""

OVERLAY_ROWS, OVERLAY_COLUMNS, OVERLAY_SIDE = 3, 4, 320
THRESHOLD_PHOTOS = 48
"""Roughly how many training photos the threshold is calibrated on."""
LOWEST_THRESHOLD = 0.01


def gathered(results: Results, ranks: int) -> Results:
    """Join all ranks' results. A photo that the sampler repeated to even them out counts once."""
    shares = [results] * ranks
    if ranks > 1:
        distributed.all_gather_object(shares, results)
    return {case: poses for share in shares for case, poses in share.items()}


def calibrated_threshold(estimator: Estimator, data: TrainingData) -> float:
    """Choose a score threshold: half the median score on some training photos, and at most the default.

    The scores of a briefly trained model are low, and the default would hide its poses.
    """
    split = data.train[0]
    evaluation = evaluation_for(replace(data.scored, splits={"train": split}), "train", estimator, "coco")
    people = split.posed_counts
    labelled = np.flatnonzero(people)
    stride = max(1, len(labelled) // THRESHOLD_PHOTOS)
    photos = labelled[::stride].tolist()
    # Each photo contributes as many of its best scores as it has labelled people.
    best_scores = np.concatenate(
        [np.sort(poses.score)[-people[photo] :] for photo, poses in evaluation.stream(photos)]
    )
    if not len(best_scores):
        return DEFAULT_THRESHOLD
    half_median = round(float(np.median(best_scores)) / 2, 2)
    return min(DEFAULT_THRESHOLD, max(LOWEST_THRESHOLD, half_median))


def draw_overlays(evaluation: Evaluation, results: Results, file: Path) -> None:
    """Write one picture of a dozen evenly spread photos, with the poses that a user would get."""
    cases = sorted(results)
    count = OVERLAY_ROWS * OVERLAY_COLUMNS
    shown = [cases[at] for at in np.unique(np.linspace(0, len(cases) - 1, count).astype(int))]
    tiles = np.zeros((count, OVERLAY_SIDE, OVERLAY_SIDE, 3), np.uint8)
    for tile, case in zip(tiles, shown, strict=False):
        fitted, matrix = letterbox(evaluation.cases.read(case), OVERLAY_SIDE, OVERLAY_SIDE)
        poses = results[case]
        reported = poses[poses.score >= evaluation.estimator.default_threshold]
        tile[:] = draw_poses(fitted, reported.transformed(matrix))
    rows = [np.hstack(list(row)) for row in np.split(tiles, OVERLAY_ROWS)]
    with replacing(file) as draft:
        write_photo(draft, np.vstack(rows))
