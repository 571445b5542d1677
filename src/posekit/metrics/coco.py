"""COCO's keypoint AP. pycocotools matches and accumulates; the OKS is computed here, for all photos at once."""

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
    posed = counted.any(axis=1)
    # Under COCO's limit, perfect predictions of a larger crowd couldn't score 100.
    limit = max(OFFICIAL_LIMIT, int(np.bincount(truth.photo_of_person[posed]).max()))
    predictions = predictions.best_first(limit)
    pairs = Pairs.of(truth, predictions)
    oks = pair_oks(truth, predictions, pairs)
    columns = _ApEvaluation(truth, predictions, posed, oks, limit).columns()

    pose_of = match_people(truth, predictions, pairs, oks, (FOUND, ROUGHLY_FOUND))
    errors = joint_errors(truth, predictions, pose_of)
    columns["PCK"] = percent(errors <= box_tolerances(truth)[:, None], counted)
    columns["PixelError"] = pixel_error(errors, counted)
    alike = joint_similarity(errors**2, truth.areas[:, None], np.asarray(truth.skeleton.sigmas))
    remarks = _remarks(truth, limit)
    if threshold is not None:
        kept = predictions.score >= threshold
        found = match_people(truth, predictions, pairs, oks * kept[pairs.pose], (FOUND,)) >= 0
        columns["Recall"] = percent(found, posed)
        empty = np.diff(truth.first_person) == 0
        columns["FalseAlarms"] = percent(np.isin(np.arange(len(truth)), predictions.photo[kept]), empty)
        remarks.append(f"Recall and FalseAlarms at the model's threshold of {threshold:g}")
    details = {**defined(columns), "per_joint": by_joint(truth.skeleton, percent(alike, counted, axis=0))}
    return Score("coco", float(columns["AP"]), details, "; ".join(remarks))


def _remarks(truth: Split, limit: int) -> list[str]:
    remarks = [f"OKS AP by pycocotools, on each photo's best {limit} poses", f"PCK within {BOX_RULE}"]
    if set(truth.skeleton.sigmas) == {DEFAULT_SIGMA}:
        remarks.insert(1, f"the default sigma of {DEFAULT_SIGMA} for every joint")
    if not truth.everyone_labelled:
        remarks.append("bystanders are unlabelled, so finding one counts as a false person")
    return remarks


class _ApEvaluation(COCOeval):
    def __init__(self, truth: Split, predictions: Predictions, posed: Array, oks: Array, limit: int) -> None:
        # pycocotools settles equal scores by image id, so the photos are numbered in the order of theirs.
        self._photos = np.argsort(truth.photo_ids, kind="stable")
        ids = np.argsort(self._photos)
        self._people = np.diff(truth.first_person)
        sizes = self._people * np.bincount(predictions.photo, minlength=len(truth))
        self._oks = np.split(oks, np.cumsum(sizes)[:-1])
        extents = bounding_boxes(predictions.xy, np.isfinite(predictions.xy).all(axis=-1))
        people = {"area": truth.areas, "iscrowd": truth.crowd, "num_keypoints": posed}
        poses = {"area": box_sizes(extents).prod(axis=-1), "score": predictions.score}
        with redirect_stdout(io.StringIO()):
            super().__init__(
                _indexed(len(truth), image_id=ids[truth.photo_of_person], **people),
                _indexed(len(truth), image_id=ids[predictions.photo], **poses),
                "keypoints",
            )
            self.params.maxDets = [limit]
            self.evaluate()
            self.accumulate()

    def computeOks(self, image_id: int, category_id: int) -> Any:
        photo = self._photos[image_id]
        oks = self._oks[photo]
        # An empty list spares pycocotools a search that would match nothing.
        return oks.reshape(-1, self._people[photo]) if (oks >= FOUND).any() else []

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


def _indexed(photos: int, **fields: Array) -> COCO:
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
