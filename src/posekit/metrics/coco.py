"""COCO's keypoint AP. pycocotools matches and accumulates; OKS is computed here, for all photos at once."""

import io
from contextlib import redirect_stdout
from typing import Any

import numpy as np
from pycocotools.coco import COCO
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
    remarks = [f"OKS AP by pycocotools, on each photo's best {limit} poses", f"PCK within {BOX_RULE}"]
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
    """Runs pycocotools' keypoint evaluation on OKS values that have already been computed.

    pycocotools tries every pair of a pose and a person in a photo, in Python, 30 times over, though most
    poses are near nobody. So the poses that can't be matched move to one extra photo, and the people who
    can't be matched to another. Those two photos have no pairs, and the result is the same.
    """

    def __init__(
        self, truth: Split, predictions: Predictions, posed: Array, pairs: Pairs, oks: Array
    ) -> None:
        photo_of_lone_poses = len(truth)
        photo_of_lone_people = len(truth) + 1
        photos = len(truth) + 2
        close = oks >= FOUND
        near_somebody = np.isin(np.arange(len(predictions)), pairs.pose[close])
        near_a_pose = np.isin(np.arange(len(posed)), pairs.person[close])
        pose_photo = np.where(near_somebody, predictions.photo, photo_of_lone_poses)
        person_photo = np.where(near_a_pose, truth.photo_of_person, photo_of_lone_people)

        # Cut the OKS of the remaining pairs into one (poses, people) matrix for each photo.
        pose_counts = np.bincount(pose_photo, minlength=photos)
        person_counts = np.bincount(person_photo, minlength=photos)
        remaining = oks[near_somebody[pairs.pose] & near_a_pose[pairs.person]]
        blocks = np.split(remaining, np.cumsum(pose_counts * person_counts)[:-1])
        self._oks = [
            block.reshape(rows, columns)
            for block, rows, columns in zip(blocks, pose_counts, person_counts, strict=True)
        ]

        # pycocotools orders equal scores by image id. Ranks in place of scores keep that order when moved.
        ranks = np.argsort(np.lexsort((truth.photo_ids[predictions.photo], -predictions.score)))
        extents = bounding_boxes(predictions.xy, np.isfinite(predictions.xy.sum(axis=-1)))
        people = {
            "image_id": person_photo,
            "area": truth.areas,
            "iscrowd": truth.crowd,
            "num_keypoints": posed,
        }
        poses = {"image_id": pose_photo, "area": box_sizes(extents).prod(axis=-1), "score": -ranks}
        with redirect_stdout(io.StringIO()):
            super().__init__(_coco_index(photos, people), _coco_index(photos, poses), "keypoints")
            self.params.maxDets = [len(predictions)]  # the limit has been applied
            self.evaluate()
            self.accumulate()

    def computeOks(self, image_id: int, category_id: int) -> Any:
        return self._oks[image_id] if self._oks[image_id].size else []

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


def _coco_index(photos: int, fields: dict[str, Array]) -> COCO:
    """Build a pycocotools data set with one annotation for each row of the `fields`."""
    rows = zip(*(values.tolist() for values in fields.values()), strict=True)
    # Ids start at 1, because pycocotools reads 0 as "unmatched".
    annotations = [
        dict(zip(fields, row, strict=True), id=number, category_id=1) for number, row in enumerate(rows, 1)
    ]
    index = COCO()
    images = [{"id": photo} for photo in range(photos)]
    index.dataset = {"images": images, "categories": [{"id": 1}], "annotations": annotations}
    index.createIndex()
    return index
