"""Reading COCO's result files: lists of poses, or of boxes."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from posekit.core.arrays import Array
from posekit.core.errors import PosekitError
from posekit.datasets.dataset import Split
from posekit.metrics.predictions import Predictions

Row = dict[str, Any]


def read_coco_results(path: Path, truth: Split, category_id: int | str) -> Predictions:
    rows = _rows(path, category_id)
    photo = _photos(path, rows, truth.photo_ids)
    if (photo < 0).any():
        raise PosekitError(
            f"{path} has a result for image {rows[np.argmin(photo)]['image_id']!r}, which is not in the truth. "
            "Check --truth and --split."
        )
    joints = len(truth.skeleton)
    keypoints = _numbers(path, rows, "keypoints", (3 * joints,)).reshape(len(rows), joints, 3)
    confidence = np.where(keypoints[..., 2] > 0, keypoints[..., 2], np.nan)
    scores = _numbers(path, rows, "score", ())
    predictions = Predictions(photo, keypoints[..., :2], confidence, scores, np.ones(joints, bool))
    return predictions[np.argsort(photo, kind="stable")]


def read_coco_boxes(path: Path, photo_ids: Array, category_id: int | str) -> tuple[Array, Array]:
    """Each box's photo, sorted, and the boxes as x1, y1, x2, y2, score. Other photos' are left out."""
    rows = _rows(path, category_id)
    photo = _photos(path, rows, photo_ids)
    if (photo < 0).all():
        raise PosekitError(f"{path} has no box for any photo of this split. Check --boxes and --split.")
    boxes = np.column_stack([_numbers(path, rows, "bbox", (4,)), _numbers(path, rows, "score", ())])
    boxes[:, 2:4] += boxes[:, :2]
    order = np.argsort(photo, kind="stable")[(photo < 0).sum() :]
    return photo[order], boxes[order]


def _rows(path: Path, category_id: int | str) -> list[Row]:
    try:
        rows = orjson.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise PosekitError(f"{path} is not valid JSON ({error}). Write it again.") from error
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise PosekitError(f"{path} is no COCO results file, which is a list of objects with an image_id.")
    return rows


def _photos(path: Path, rows: list[Row], photo_ids: Array) -> Array:
    """-1 for a photo that isn't among `photo_ids`."""
    index = {str(photo_id): photo for photo, photo_id in enumerate(photo_ids.tolist())}
    _check(path, rows, "an image_id", lambda row: "image_id" in row)
    return np.array([index.get(str(row["image_id"]), -1) for row in rows], int)


def _numbers(path: Path, rows: list[Row], key: str, shape: tuple[int, ...]) -> Array:
    def parsed(part: list[Row]) -> Array | None:
        try:
            values = np.array([row[key] for row in part], float).reshape(len(part), *shape)
        except (KeyError, TypeError, ValueError):
            return None
        return values if np.isfinite(values).all() else None

    if (values := parsed(rows)) is None:
        amount = f"{shape[0]} numbers" if shape else "a number"
        _check(path, rows, f"{amount} as its {key!r}", lambda row: parsed([row]) is not None)
        raise PosekitError(f"{path}: the results lay out their {key!r} in different ways. Use flat lists.")
    return values


def _check(path: Path, rows: list[Row], needed: str, holds: Callable[[Row], bool]) -> None:
    for number, row in enumerate(rows, 1):
        if not holds(row):
            raise PosekitError(f"{path}: result {number} needs {needed}. Is this the file for this data?")
