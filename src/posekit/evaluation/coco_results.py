"""Reads and writes COCO's result files: lists of poses, or of boxes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from posekit.core.arrays import Array
from posekit.core.errors import PosekitError
from posekit.core.geometry import box_centres
from posekit.core.joint_names import positions_by_name
from posekit.core.poses import Poses
from posekit.core.skeleton import Skeleton
from posekit.datasets.coco import is_coco
from posekit.datasets.dataset import Split
from posekit.datasets.label_files import read_json
from posekit.datasets.pairing import STRANGER, id_text, photos_of_results
from posekit.metrics.predictions import Predictions, shared_joints
from posekit.prediction.coco_rows import NAMES_KEY, coco_rows

Row = dict[str, Any]
Categories = Sequence[int | str]

_MAX_VALUE = 1e9
"""Larger numbers in a file are clipped to this, so that their squares stay finite."""


def read_coco_results(path: Path, truth: Split, categories: Categories) -> Predictions:
    """Read a file's poses for the truth's photos. Keypoints that it doesn't name are in the truth's order."""
    rows = _Rows(path, categories)
    photo = photos_of_results(path, rows.rows, truth)
    if (photo == STRANGER).any():
        stranger = rows.rows[np.argmax(photo == STRANGER)]
        raise PosekitError(
            f"{path} has a result for the image {stranger.get('file_name', stranger['image_id'])!r}, which "
            "is not in the truth. Check --truth and --split."
        )
    is_labelled = photo >= 0
    rows.keep_at(np.flatnonzero(is_labelled).tolist())
    photo = photo[is_labelled]
    joints, positions = rows.keypoint_layout(truth.skeleton)
    keypoints = rows.numbers("keypoints", 3 * joints, allow_missing=True).reshape(len(photo), joints, 3)
    confidence = np.where(keypoints[..., 2] > 0, keypoints[..., 2], np.nan)
    scores = rows.numbers("score", 1)[:, 0]
    predictions = Predictions(photo, keypoints[..., :2], confidence, scores, np.ones(joints, bool))
    return predictions.with_joints(positions)[np.argsort(photo, kind="stable")]


def read_coco_boxes(path: Path, truth: Split, categories: Categories) -> tuple[Array, Array]:
    """Read a file's boxes for the truth's photos, sorted by photo.

    Returns each box's photo index, (N,), and the boxes as x1, y1, x2, y2 and score, (N, 5).
    """
    rows = _Rows(path, categories)
    photo = photos_of_results(path, rows.rows, truth)
    if (photo < 0).all():
        raise PosekitError(f"{path} has no box for any photo of this split. Check --boxes and --split.")
    boxes = np.hstack([rows.numbers("bbox", 4), rows.numbers("score", 1)])
    boxes[:, 2:4] += boxes[:, :2]
    order = np.argsort(photo, kind="stable")
    order = order[photo[order] >= 0]
    return photo[order], boxes[order]


def write_coco_results(path: Path, truth: Split, results: Sequence[Poses], category: int | str) -> None:
    """Write each photo's poses on the truth's skeleton.

    A keypoint that the model lacks is put in the middle of the box, with a confidence of 0.
    """
    positions = shared_joints(truth.skeleton, results[0].skeleton)
    known = positions >= 0
    rows = []
    for photo_id, poses in zip(truth.photo_ids.tolist(), results, strict=True):
        xy = np.where(known[:, None], poses.xy[:, positions], box_centres(poses.boxes)[:, None])
        confidence = poses.confidence[:, positions] * known
        converted = replace(poses, skeleton=truth.skeleton, xy=xy, confidence=confidence)
        rows += coco_rows(converted, photo_id, category)
    if rows and not known.all():
        # A keypoint without a name is not scored when the file is read back.
        rows[0][NAMES_KEY] = [
            name if is_known else None for name, is_known in zip(truth.skeleton.names, known, strict=True)
        ]
    path.write_bytes(orjson.dumps(rows))


class _Rows:
    """The rows of a results file that are of the truth's categories. A COCO label file can be read too."""

    def __init__(self, path: Path, categories: Categories) -> None:
        self.path = path
        document = read_json(path)
        self.rows: list[Row] = document["annotations"] if is_coco(document) else document
        if not isinstance(self.rows, list):
            raise PosekitError(f"{path} is no COCO results file. Give a list of objects with an image_id.")
        self.file_indices: Sequence[int] = range(len(self.rows))
        """Each kept row's index in the file, for error messages."""
        self._require("an image_id", lambda row: isinstance(row, dict) and "image_id" in row)
        # Only one row carries the names, so they are read before any row is dropped.
        self.keypoint_names = next((row[NAMES_KEY] for row in self.rows if NAMES_KEY in row), None)
        if is_coco(document):
            self._convert_labels(document)
        self._keep_categories(categories)

    def keypoint_layout(self, truth: Skeleton) -> tuple[int, Array]:
        """Return the number of keypoints in a row, and the index among them of each of the truth's, or -1."""
        if isinstance(self.keypoint_names, list):
            positions = np.array(positions_by_name(truth.names, list(map(str, self.keypoint_names))))
            if (positions >= 0).any():
                return len(self.keypoint_names), positions
        return len(truth), np.arange(len(truth))

    def numbers(self, key: str, count: int, allow_missing: bool = False) -> Array:
        """Return the `count` numbers under `key` in each row. `allow_missing` permits NaN and null."""

        def parsed(rows: list[Row]) -> Array | None:
            try:
                values = np.array([row[key] for row in rows], float).reshape(len(rows), count)
            except KeyError, TypeError, ValueError, OverflowError:
                return None
            if allow_missing or np.isfinite(values).all():
                return values.clip(-_MAX_VALUE, _MAX_VALUE)
            return None

        values = parsed(self.rows)
        if values is None:
            amount = f"{count} numbers" if count > 1 else "a number"
            self._require(f"{amount} as its `{key}`", lambda row: parsed([row]) is not None)
            # Every row is valid by itself, so they must differ in shape.
            raise PosekitError(
                f"{self.path}: the results nest their `{key}` in different ways. Write them all alike."
            )
        return values

    def keep_at(self, indices: list[int]) -> None:
        self.rows = [self.rows[index] for index in indices]
        self.file_indices = [self.file_indices[index] for index in indices]

    def _keep(self, wanted: Callable[[Row], bool]) -> None:
        self.keep_at([index for index, row in enumerate(self.rows) if wanted(row)])

    def _convert_labels(self, document: Row) -> None:
        """Turn a label file's annotations into results, by giving each a score and its photo's name."""
        self._keep(_is_posed)
        name_fields = _file_name_fields(document)
        self.rows = [
            {"score": 1.0} | name_fields.get(id_text(row["image_id"]), {}) | row for row in self.rows
        ]

    def _keep_categories(self, categories: Categories) -> None:
        present = {id_text(row.get("category_id")) for row in self.rows}
        if len(present) <= 1:  # a file's only category serves, whatever number its writer gave it
            return
        wanted = {str(category) for category in categories}
        if wanted.isdisjoint(present):
            raise PosekitError(
                f"{self.path} has no result of category {categories[0]}. Use the truth's category ids."
            )
        self._keep(lambda row: id_text(row.get("category_id", categories[0])) in wanted)

    def _require(self, needed: str, is_valid: Callable[[Row], bool]) -> None:
        """Raise an error that names the first invalid row, and says that it needs `needed`."""
        for index, row in zip(self.file_indices, self.rows, strict=True):
            if not is_valid(row):
                raise PosekitError(
                    f"{self.path}: result {index + 1} needs {needed}. Correct it, or check that the file "
                    "was made for this data."
                )


def _file_name_fields(document: Row) -> dict[str, Row]:
    """Return the `file_name` field for each image id of a label file, whose ids need not be the truth's."""
    images = document["images"] if isinstance(document["images"], list) else []
    named = [image for image in images if isinstance(image, dict) and image.get("file_name")]
    return {id_text(image.get("id")): {"file_name": image["file_name"]} for image in named}


def _is_posed(label: Row) -> bool:
    """Say whether an annotation is no crowd and has a labelled keypoint, in a flat or a nested list."""
    keypoints = label.get("keypoints")
    if label.get("iscrowd") or not isinstance(keypoints, list):
        return False
    if all(isinstance(point, list) for point in keypoints):
        return any(any(point[2:]) for point in keypoints)
    return any(keypoints[2::3])
