"""COCO's keypoint AP. Poses are compared and matched for all photos at once, and pycocotools sums them up."""

import io
from contextlib import redirect_stdout
from typing import Any

import numpy as np
from pycocotools.cocoeval import COCOeval

from posekit.core.arrays import Array
from posekit.core.geometry import bounding_boxes, box_sizes
from posekit.core.similarity import joint_similarity
from posekit.core.skeleton import DEFAULT_SIGMA
from posekit.datasets.dataset import Split
from posekit.metrics.matching import (
    FOUND,
    ROUGHLY_FOUND,
    Pairs,
    joint_errors,
    match_as_coco,
    match_people,
    pair_oks,
    scored_joints,
)
from posekit.metrics.pck import BOX_RULE, box_tolerances, pixel_error, require_labels
from posekit.metrics.predictions import Predictions
from posekit.metrics.score import Score, by_joint, defined, percent

OFFICIAL_LIMIT = 20
"""How many poses of a photo COCO scores."""

_COLUMN_INDICES: dict[str, tuple[slice | int, int]] = {
    "": (slice(None), 0),
    "50": (0, 0),
    "75": (5, 0),
    "M": (slice(None), 1),
    "L": (slice(None), 2),
}
"""For each suffix of AP and AR, its index into pycocotools' OKS thresholds and into its area ranges."""


def coco_ap(truth: Split, predictions: Predictions, threshold: float | None = None) -> Score:
    """Score by COCO's OKS AP. The details hold its variants, AR, PCK and the median pixel error.

    With a `threshold`, they also say what a user who keeps only the poses that reach it would see.
    """
    scored = scored_joints(truth, predictions)
    require_labels(scored)
    posed = scored.max(axis=1)
    # Under COCO's limit, perfect predictions of a larger crowd couldn't score 100.
    limit = max(OFFICIAL_LIMIT, int(np.bincount(truth.photo_of_person[posed]).max()))
    predictions = predictions.best_first(limit)
    pairs = Pairs.of(truth, predictions)
    oks = pair_oks(truth, predictions, pairs)
    columns = _ApEvaluation(truth, predictions, posed, pairs, oks).columns()

    pose_of = match_people(truth, predictions, pairs, oks, (FOUND, ROUGHLY_FOUND))
    errors = joint_errors(truth, predictions, pose_of)
    columns["PCK"] = percent(errors <= box_tolerances(truth)[:, None], scored)
    columns["PixelError"] = pixel_error(errors, scored)
    remarks = _remarks(truth, predictions, limit)
    if threshold is not None:
        columns |= _columns_at_threshold(truth, predictions, posed, pairs, oks, threshold)
        remarks.append(f"Recall, FalseAlarms and APKept at the model's threshold of {threshold:g}")
    similarity = joint_similarity(errors**2, truth.areas[:, None], np.asarray(truth.skeleton.sigmas))
    per_joint = by_joint(truth.skeleton, percent(similarity, scored, axis=0))
    return Score("coco", float(columns["AP"]), {**defined(columns), "per_joint": per_joint}, tuple(remarks))


def _columns_at_threshold(
    truth: Split, predictions: Predictions, posed: Array, pairs: Pairs, oks: Array, threshold: float
) -> dict[str, Any]:
    """Score only the poses that reach `threshold`.

    Recall is the share of people whom they find, FalseAlarms the share of photos without people that get a
    pose, and APKept their AP.
    """
    kept = predictions.score >= threshold
    kept_poses = predictions[kept]
    pair_is_kept = kept[pairs.pose]
    found = match_people(truth, predictions, pairs, oks * pair_is_kept, (FOUND,)) >= 0
    shows_nobody = np.diff(truth.first_person) == 0
    has_pose = np.isin(np.arange(len(truth)), kept_poses.photo)
    evaluation = _ApEvaluation(truth, kept_poses, posed, Pairs.of(truth, kept_poses), oks[pair_is_kept])
    return {
        "Recall": percent(found, posed),
        "FalseAlarms": percent(has_pose, shows_nobody),
        "APKept": evaluation.columns()["AP"],
    }


def _remarks(truth: Split, predictions: Predictions, limit: int) -> list[str]:
    """List what a reader of the score should know about how it was measured."""
    remarks = [f"OKS AP as in pycocotools, on each photo's best {limit} poses", f"PCK within {BOX_RULE}"]
    if set(truth.skeleton.sigmas) == {DEFAULT_SIGMA}:
        remarks.insert(1, f"the default sigma of {DEFAULT_SIGMA} for every joint")
    if not truth.everyone_labelled:
        remarks.append("bystanders are unlabelled, so finding one counts as a false person")
    distinct_scores = len(np.unique(predictions.score))
    if distinct_scores < len(predictions) / 2:
        ties = "all the poses have one score" if distinct_scores == 1 else "most poses share a score"
        remarks.append(f"{ties}, so AP depends on their order in the file")
    return remarks


class _ApEvaluation(COCOeval):
    """Matches poses to people by pycocotools' rules, and lets it turn the matches into precision curves.

    Its own matching loops in Python over every photo, area range and threshold, which takes a minute on large
    sets. Here all photos are matched at once, and handed to it as one photo.
    """

    def __init__(
        self, truth: Split, predictions: Predictions, posed: Array, pairs: Pairs, oks: Array
    ) -> None:
        super().__init__(iouType="keypoints")
        self.params.imgIds = [0]
        self.params.catIds = [1]
        self.params.maxDets = [len(predictions)]  # the limit has been applied
        self._paramsEval = self.params

        # pycocotools orders equal scores by image id. Ranks in place of scores keep that order.
        ranks = np.argsort(np.lexsort((truth.photo_ids[predictions.photo], -predictions.score)))
        extents = bounding_boxes(predictions.xy, np.isfinite(predictions.xy.sum(axis=-1)))
        pose_areas = box_sizes(extents).prod(axis=-1)
        self.evalImgs = []
        for least, most in self.params.areaRng:
            ignored = ~posed | (truth.areas < least) | (truth.areas > most)
            person_of = np.array(
                [
                    match_as_coco(truth, predictions, pairs, oks, floor, ignored)
                    for floor in self.params.iouThrs
                ]
            )
            matched = person_of >= 0
            out_of_range = (pose_areas < least) | (pose_areas > most)
            self.evalImgs.append(
                {
                    "dtScores": -ranks,
                    "dtMatches": matched,
                    "dtIgnore": np.where(matched, ignored[person_of], out_of_range),
                    "gtIgnore": ignored,
                }
            )
        with redirect_stdout(io.StringIO()):
            self.accumulate()

    def columns(self) -> dict[str, Any]:
        """Return AP, AR and their variants, in percent.

        pycocotools' `summarize` gives the same numbers, but works only with the official limit on poses.
        """
        # Both are indexed by OKS threshold, recall level and area range.
        curves = {"AP": self.eval["precision"][:, :, 0, :, 0], "AR": self.eval["recall"][:, None, 0, :, 0]}
        columns = {}
        for name, curve in curves.items():
            for suffix, (thresholds, area) in _COLUMN_INDICES.items():
                values = curve[thresholds, :, area]
                if values.min() >= 0:  # -1 means that no person is in this area range
                    # Rounding drops the epsilon of pycocotools' division, so that a perfect score is 100.
                    columns[name + suffix] = round(float(100 * values.mean()), 10)
        return columns
