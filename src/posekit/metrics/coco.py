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


def coco_ap(truth: Split, predictions: Predictions, threshold: float | None = None) -> Score:
    """With a `threshold`, the details also say what a user who keeps only poses that reach it would see."""
    counted = scored_joints(truth, predictions)
    require_labels(counted)
    posed = counted.max(axis=1)
    # Under COCO's limit, perfect predictions of a larger crowd couldn't score 100.
    limit = max(OFFICIAL_LIMIT, int(np.bincount(truth.photo_of_person[posed]).max()))
    predictions = predictions.best_first(limit)
    pairs = Pairs.of(truth, predictions)
    oks = pair_oks(truth, predictions, pairs)
    columns = _ApEvaluation(truth, predictions, posed, pairs, oks).columns()

    pose_of = match_people(truth, predictions, pairs, oks, (FOUND, ROUGHLY_FOUND))
    errors = joint_errors(truth, predictions, pose_of)
    columns["PCK"] = percent(errors <= box_tolerances(truth)[:, None], counted)
    columns["PixelError"] = pixel_error(errors, counted)
    alike = joint_similarity(errors**2, truth.areas[:, None], np.asarray(truth.skeleton.sigmas))
    remarks = _remarks(truth, limit)
    if (tied := len(predictions) - len(np.unique(predictions.score))) > len(predictions) / 2:
        which = "all the poses have one score" if tied == len(predictions) - 1 else "most poses share a score"
        remarks.append(f"{which}, so AP depends on their order in the file")
    if threshold is not None:
        kept = predictions.score >= threshold
        found = match_people(truth, predictions, pairs, oks * kept[pairs.pose], (FOUND,)) >= 0
        columns["Recall"] = percent(found, posed)
        empty = np.diff(truth.first_person) == 0
        columns["FalseAlarms"] = percent(np.isin(np.arange(len(truth)), predictions.photo[kept]), empty)
        kept_pairs = Pairs.of(truth, predictions[kept])
        at_threshold = _ApEvaluation(truth, predictions[kept], posed, kept_pairs, oks[kept[pairs.pose]])
        columns["APKept"] = at_threshold.columns()["AP"]
        remarks.append(f"Recall, FalseAlarms and APKept at the model's threshold of {threshold:g}")
    details = {**defined(columns), "per_joint": by_joint(truth.skeleton, percent(alike, counted, axis=0))}
    return Score("coco", float(columns["AP"]), details, tuple(remarks))


def _remarks(truth: Split, limit: int) -> list[str]:
    remarks = [f"OKS AP by pycocotools, on each photo's best {limit} poses", f"PCK within {BOX_RULE}"]
    if set(truth.skeleton.sigmas) == {DEFAULT_SIGMA}:
        remarks.insert(1, f"the default sigma of {DEFAULT_SIGMA} for every joint")
    if not truth.everyone_labelled:
        remarks.append("bystanders are unlabelled, so finding one counts as a false person")
    return remarks


class _ApEvaluation(COCOeval):
    """pycocotools tries every pair of a photo in Python, 30 times over, and most poses are near nobody.

    So the poses and the people that can't be matched each move to a photo of their own, which has no pairs.
    """

    def __init__(
        self, truth: Split, predictions: Predictions, posed: Array, pairs: Pairs, oks: Array
    ) -> None:
        photos, close = len(truth), oks >= FOUND
        near_somebody = np.isin(np.arange(len(predictions)), pairs.pose[close])
        near_a_pose = np.isin(np.arange(len(posed)), pairs.person[close])
        pose_photo = np.where(near_somebody, predictions.photo, photos)
        person_photo = np.where(near_a_pose, truth.photo_of_person, photos + 1)
        rows, columns = (np.bincount(photo, minlength=photos + 2) for photo in (pose_photo, person_photo))
        blocks = np.split(
            oks[near_somebody[pairs.pose] & near_a_pose[pairs.person]], np.cumsum(rows * columns)[:-1]
        )
        self._oks = list(map(np.reshape, blocks, zip(rows, columns, strict=True)))

        # Equal scores go by image id. Ranks in place of scores keep that order through the move.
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
            super().__init__(_indexed(photos + 2, people), _indexed(photos + 2, poses), "keypoints")
            self.params.maxDets = [len(predictions)]  # the limit has been applied
            self.evaluate()
            self.accumulate()

    def computeOks(self, image_id: int, category_id: int) -> Any:
        return self._oks[image_id] if self._oks[image_id].size else []

    def columns(self) -> dict[str, Any]:
        """`summarize` gives the same, but only under the official limit."""
        curves = {"AP": self.eval["precision"][:, :, 0, :, 0], "AR": self.eval["recall"][:, None, 0, :, 0]}
        every = slice(None)
        views = {"": (every, 0), "50": (0, 0), "75": (5, 0), "M": (every, 1), "L": (every, 2)}
        values = {
            name + suffix: curve[levels, :, area]
            for name, curve in curves.items()
            for suffix, (levels, area) in views.items()
        }
        # The rounding drops the epsilon in pycocotools' division, which keeps a perfect score below 100.
        return {
            name: round(float(100 * value.mean()), 10) for name, value in values.items() if value.min() >= 0
        }


def _indexed(photos: int, fields: dict[str, Array]) -> COCO:
    rows = zip(*(values.tolist() for values in fields.values()), strict=True)
    # Ids start at 1, because pycocotools reads 0 as "unmatched".
    annotations = [
        dict(zip(fields, row, strict=True), id=at, category_id=1) for at, row in enumerate(rows, 1)
    ]
    index = COCO()
    images = [{"id": photo} for photo in range(photos)]
    index.dataset = {"images": images, "categories": [{"id": 1}], "annotations": annotations}
    index.createIndex()
    return index
