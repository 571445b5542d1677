"""Draws one picture of a data set's labels, as training will see them."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from posekit.core.arrays import Array, Pixels
from posekit.core.geometry import box_centres, box_sizes, crop_matrix, zoom_to_fit
from posekit.core.poses import Poses
from posekit.datasets.dataset import Dataset, Split
from posekit.media.draw import draw_poses
from posekit.media.warp import warp

TILE = 320
COLUMNS = 4
PHOTOS = 12
_MOST_NAMES = 30
"""Beyond this many joints, numbers stand in for the names, which would cover each other."""


def contact_sheet(dataset: Dataset) -> Pixels:
    """Shows the most fully labelled subject, plain and mirrored, above photos of every split."""
    split = next(split for split in dataset.splits.values() if split.posed.any())
    fullness = (split.visibility > 0).sum(axis=1) * split.posed
    person = int(np.lexsort([box_sizes(split.boxes).prod(axis=1), fullness])[-1])
    top = [_close_up(split, person, mirror) for mirror in (False, True)]

    tiles = []
    for name, split in dataset.splits.items():
        with_people = np.flatnonzero(split.posed_counts)
        count = min(len(with_people), PHOTOS // len(dataset.splits))
        tiles += [
            _whole_photo(split, with_people[step * len(with_people) // count], name) for step in range(count)
        ]
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % COLUMNS)
    rows = [np.hstack(tiles[start : start + COLUMNS]) for start in range(0, len(tiles), COLUMNS)]
    return np.vstack([np.hstack(top), *rows])


def _poses(split: Split, people: slice) -> Poses:
    return Poses(
        split.skeleton,
        split.xy[people],
        (split.visibility[people] > 0).astype(float),
        split.posed[people].astype(float),
        split.boxes[people],
    )


def _view(
    split: Split, photo: int, box: Array, side: int, margin: float, mirror: bool
) -> tuple[Pixels, Array]:
    zoom = zoom_to_fit(box, (side, side), margin)
    matrix = crop_matrix(box_centres(box), zoom, (side, side), mirror=mirror)
    return warp(split.read(photo), matrix, (side, side)), matrix


def _close_up(split: Split, person: int, mirror: bool) -> Pixels:
    side, skeleton = TILE * COLUMNS // 2, split.skeleton
    if mirror and not skeleton.can_mirror:
        return _written(np.zeros((side, side, 3), np.uint8), "Mirroring is off: not all flip pairs are known")
    pixels, matrix = _view(split, split.photo_of_person[person], split.boxes[person], side, 1.2, mirror)
    poses = _poses(split, slice(person, person + 1)).transformed(matrix)
    names = [
        (name if len(skeleton) <= _MOST_NAMES else str(joint), poses.xy[0, joint])
        for joint, name in enumerate(skeleton.names)
        if poses.confidence[0, joint]
    ]
    return _written(draw_poses(pixels, poses), "mirrored, as in training" if mirror else "as labelled", names)


def _whole_photo(split: Split, photo: int, split_name: str) -> Pixels:
    pixels, matrix = _view(split, photo, np.r_[0, 0, split.sizes[photo]] - 0.5, TILE, 1.0, mirror=False)
    poses = _poses(split, split.people(photo)).transformed(matrix)
    for box, posed in zip(poses.boxes.round().astype(int).tolist(), poses.score, strict=True):
        cv2.rectangle(pixels, box[:2], box[2:], (255, 255, 255) if posed else (230, 60, 60))
    return _written(
        draw_poses(pixels, poses[poses.score > 0]), f"{split_name}: {Path(split.files[photo]).name}"
    )


def _written(pixels: Pixels, caption: str, labels: Sequence[tuple[str, Array]] = ()) -> Pixels:
    image = Image.fromarray(pixels)
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(13)
    for text, (x, y) in [(caption, np.array([0, 10])), *labels]:
        # Names point away from the middle, where the body is.
        offset, anchor = (-9, "rm") if 0 < x < image.width / 2 else (9, "lm")
        pen.text((x + offset, y), text[:60], "white", font, anchor, stroke_width=2, stroke_fill="black")
    return np.asarray(image)
