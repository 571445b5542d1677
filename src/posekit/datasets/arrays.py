"""Makes a data set from arrays in Python, cleaned like the labels of any file."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from posekit.core.arrays import Array
from posekit.core.errors import PosekitError
from posekit.core.skeleton import Skeleton
from posekit.datasets.builder import DatasetBuilder
from posekit.datasets.dataset import Dataset
from posekit.datasets.entries import PhotoEntry
from posekit.datasets.faults import summarised
from posekit.datasets.notes import skeleton_notes
from posekit.datasets.reading import Reading

PhotoLabels = Mapping[Any, ArrayLike | tuple[ArrayLike, ArrayLike]]
"""Maps a photo's path to its keypoints, or to the tuple (keypoints, boxes)."""


def make_dataset(
    skeleton: Skeleton,
    train: PhotoLabels,
    val: PhotoLabels | None = None,
    test: PhotoLabels | None = None,
    *,
    name: str = "data",
    subject: str | None = None,
    bystanders: bool = False,
) -> Dataset:
    """Builds a Dataset, or raises a PosekitError that lists every fault.

    Keypoints are (N, K, 3): x and y in pixels of the upright photo, and the visibility, which is 0 for
    unlabelled, 1 for occluded and 2 for visible. N = 0 is a photo of nobody. Boxes are (N, 4) as x1, y1, x2,
    y2. `bystanders` says that some subjects in the photos have no labels.
    """
    if not isinstance(skeleton, Skeleton):
        raise PosekitError(
            f"The skeleton is a {type(skeleton).__name__}.", "Make one with Skeleton.create(names)."
        )
    reading = Reading(Path(name), format="arrays")
    builder = DatasetBuilder(reading, skeleton, everyone_labelled=not bystanders)
    for split, photos in {"train": train, "val": val, "test": test}.items():
        if photos is None:
            continue
        if not isinstance(photos, Mapping) or not all(isinstance(path, str | os.PathLike) for path in photos):
            raise PosekitError(
                f"`{split}` is not a dict of photos.", "Map each photo's path to its keypoints."
            )
        for path, labels in photos.items():
            file = Path(path).expanduser().absolute()
            with reading.noting_faults(file):
                keypoints, boxes = _checked(labels, len(skeleton))
                photo = builder.add_photo(PhotoEntry(str(path), reading.root, split, file=str(file)))
                for points, box in zip(keypoints, boxes, strict=True):
                    builder.add_subject(photo, points.ravel().tolist(), box.tolist())
    dataset = builder.build(subject=subject)
    reading.raise_errors()
    notes = [*reading.notes, *summarised(reading.faults), *skeleton_notes(skeleton)]
    return replace(dataset, name=name, notes=notes, root=None)


def _checked(labels: Any, joints: int) -> tuple[Array, Array]:
    """Checks one photo's labels, and gives its keypoints, (N, K, 3), and boxes, (N, 4), or zeros."""
    has_boxes = isinstance(labels, tuple) and len(labels) == 2
    keypoints = np.asarray(labels[0] if has_boxes else labels, np.float64)
    if not keypoints.size:
        keypoints = keypoints.reshape(0, joints, 3)
    if keypoints.shape[1:] != (joints, 3):
        raise PosekitError(
            f"Its keypoints have the shape {keypoints.shape}.",
            f"Give (subjects, {joints}, 3), with x, y and visibility for each keypoint.",
        )
    boxes = np.asarray(labels[1], np.float64) if has_boxes else np.zeros((len(keypoints), 4))
    if not boxes.size:
        boxes = boxes.reshape(0, 4)
    if boxes.shape != (len(keypoints), 4):
        raise PosekitError(
            f"Its boxes have the shape {boxes.shape}.", f"Give ({len(keypoints)}, 4), one for each subject."
        )
    if (boxes[:, 2:] < boxes[:, :2]).any():
        raise PosekitError("A box ends before it starts.", "Give x1, y1, x2, y2, not a width and a height.")
    return keypoints, boxes
