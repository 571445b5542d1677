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

_FAR = 1e9
"""Larger numbers are cut to this, so that their squares stay finite."""


def read_coco_results(path: Path, truth: Split, categories: Categories) -> Predictions:
    """Where the file doesn't name its joints, they are taken to be in the truth's order."""
    rows = _Rows(path, categories)
    photo = photos_of_results(path, rows.rows, truth)
    if (photo == STRANGER).any():
        stranger = rows.rows[np.argmax(photo == STRANGER)]
        raise PosekitError(
            f"{path} has a result for the image {stranger.get('file_name', stranger['image_id'])!r}, which "
            "is not in the truth. Check --truth and --split."
        )
    rows.keep_at(np.flatnonzero(photo >= 0).tolist())
    photo = photo[photo >= 0]
    joints, positions = rows.joints(truth.skeleton)
    keypoints = rows.numbers("keypoints", 3 * joints, gaps=True).reshape(len(photo), joints, 3)
    confidence = np.where(keypoints[..., 2] > 0, keypoints[..., 2], np.nan)
    scores = rows.numbers("score", 1)[:, 0]
    predictions = Predictions(photo, keypoints[..., :2], confidence, scores, np.ones(joints, bool))
    return predictions.with_joints(positions)[np.argsort(photo, kind="stable")]


def read_coco_boxes(path: Path, truth: Split, categories: Categories) -> tuple[Array, Array]:
    """Returns each box's photo, sorted, and the boxes as x1, y1, x2, y2, score, for the truth's photos."""
    rows = _Rows(path, categories)
    photo = photos_of_results(path, rows.rows, truth)
    if (photo < 0).all():
        raise PosekitError(f"{path} has no box for any photo of this split. Check --boxes and --split.")
    boxes = np.hstack([rows.numbers("bbox", 4), rows.numbers("score", 1)])
    boxes[:, 2:4] += boxes[:, :2]
    order = np.argsort(photo, kind="stable")[(photo < 0).sum() :]
    return photo[order], boxes[order]


def write_coco_results(path: Path, truth: Split, results: Sequence[Poses], category: int | str) -> None:
    """Writes the truth's joints. One that the model lacks lies in the middle of the box, at confidence 0."""
    positions = shared_joints(truth.skeleton, results[0].skeleton)
    known = positions >= 0
    rows = []
    for photo_id, poses in zip(truth.photo_ids.tolist(), results, strict=True):
        xy = np.where(known[:, None], poses.xy[:, positions], box_centres(poses.boxes)[:, None])
        renamed = replace(
            poses, skeleton=truth.skeleton, xy=xy, confidence=poses.confidence[:, positions] * known
        )
        rows += coco_rows(renamed, photo_id, category)
    if rows and not known.all():
        rows[0][NAMES_KEY] = [
            name if has else None for name, has in zip(truth.skeleton.names, known, strict=True)
        ]
    path.write_bytes(orjson.dumps(rows))


class _Rows:
    """A result file's rows of the truth's categories. A COCO label file serves too."""

    def __init__(self, path: Path, categories: Categories) -> None:
        self.path = path
        document = read_json(path)
        self.rows: list[Row] = document["annotations"] if is_coco(document) else document
        if not isinstance(self.rows, list):
            raise PosekitError(f"{path} is no COCO results file. Give a list of objects with an image_id.")
        self.places: Sequence[int] = range(len(self.rows))
        self._require("an image_id", lambda row: isinstance(row, dict) and "image_id" in row)
        # Before any row is dropped, since only one carries them.
        self.names = next((row[NAMES_KEY] for row in self.rows if NAMES_KEY in row), None)
        if is_coco(document):
            self._keep(_is_posed)
            names = _photo_names(document)
            self.rows = [{"score": 1.0} | names.get(id_text(row["image_id"]), {}) | row for row in self.rows]
        # A file of one category needs no choosing, whatever number its writer gave it.
        if len(present := {id_text(row.get("category_id")) for row in self.rows}) > 1:
            wanted = {*map(str, categories)}
            if not wanted & present:
                raise PosekitError(f"{path} has no result of category {categories[0]}. Use the truth's ids.")
            self._keep(lambda row: id_text(row.get("category_id", categories[0])) in wanted)

    def joints(self, truth: Skeleton) -> tuple[int, Array]:
        """Says how many a row has, and where each of the truth's is among them, or -1."""
        if isinstance(self.names, list):
            positions = np.array(positions_by_name(truth.names, list(map(str, self.names))))
            if (positions >= 0).any():
                return len(self.names), positions
        return len(truth), np.arange(len(truth))

    def numbers(self, key: str, count: int, gaps: bool = False) -> Array:
        """Returns (rows, count) values. With `gaps`, a number may be NaN or null."""

        def parsed(rows: list[Row]) -> Array | None:
            try:
                values = np.array([row[key] for row in rows], float).reshape(len(rows), count)
            except (KeyError, TypeError, ValueError, OverflowError):
                return None
            return values.clip(-_FAR, _FAR) if gaps or np.isfinite(values).all() else None

        if (values := parsed(self.rows)) is None:
            amount = f"{count} numbers" if count > 1 else "a number"
            self._require(f"{amount} as its `{key}`", lambda row: parsed([row]) is not None)
            raise PosekitError(f"{self.path}: the results nest their `{key}` in different ways. Use one.")
        return values

    def _keep(self, wanted: Callable[[Row], bool]) -> None:
        self.keep_at([at for at, row in enumerate(self.rows) if wanted(row)])

    def keep_at(self, kept: list[int]) -> None:
        self.rows, self.places = [self.rows[at] for at in kept], [self.places[at] for at in kept]

    def _require(self, needed: str, holds: Callable[[Row], bool]) -> None:
        for place, row in zip(self.places, self.rows, strict=True):
            if not holds(row):
                raise PosekitError(
                    f"{self.path}: result {place + 1} needs {needed}. Correct it, or check that the file "
                    "was made for this data."
                )


def _photo_names(document: Row) -> dict[str, Row]:
    """Gives the `file_name` field for each id of a label file, whose ids need not be those of the truth."""
    images = document["images"] if isinstance(document["images"], list) else []
    named = [image for image in images if isinstance(image, dict) and image.get("file_name")]
    return {id_text(image.get("id")): {"file_name": image["file_name"]} for image in named}


def _is_posed(label: Row) -> bool:
    keypoints = label.get("keypoints")
    if label.get("iscrowd") or not isinstance(keypoints, list):
        return False
    is_nested = all(isinstance(point, list) for point in keypoints)
    return any(any(point[2:]) for point in keypoints) if is_nested else any(keypoints[2::3])
