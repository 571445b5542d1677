"""Draws a contact sheet: one picture that shows a data set's labels as training will see them."""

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
_WHITE = (255, 255, 255)
_RED = (230, 60, 60)


def contact_sheet(dataset: Dataset) -> Pixels:
    """Draw the most fully labelled subject, plain and mirrored, above photos of every split."""
    split = next(split for split in dataset.splits.values() if split.posed.any())
    joint_counts = (split.visibility > 0).sum(axis=1) * split.posed
    areas = box_sizes(split.boxes).prod(axis=1)
    person = int(np.lexsort([areas, joint_counts])[-1])  # the most joints, and then the largest box
    top = [_close_up(split, person, mirror) for mirror in (False, True)]

    tiles = []
    for name, split in dataset.splits.items():
        with_people = np.flatnonzero(split.posed_counts)
        count = min(len(with_people), PHOTOS // len(dataset.splits))
        for step in range(count):  # evenly spaced through the split
            photo = with_people[step * len(with_people) // count]
            tiles.append(_whole_photo(split, photo, name))
    while len(tiles) % COLUMNS:
        tiles.append(np.zeros_like(tiles[0]))
    rows = [np.hstack(tiles[start : start + COLUMNS]) for start in range(0, len(tiles), COLUMNS)]
    return np.vstack([np.hstack(top), *rows])


def _poses(split: Split, people: slice) -> Poses:
    """Return labels as `Poses`, for drawing. People whom training ignores have the score 0."""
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
    """Crop a square around `box`, and return it with the matrix from the photo's pixels to its own."""
    zoom = zoom_to_fit(box, (side, side), margin)
    matrix = crop_matrix(box_centres(box), zoom, (side, side), mirror=mirror)
    return warp(split.read(photo), matrix, (side, side)), matrix


def _close_up(split: Split, person: int, mirror: bool) -> Pixels:
    """Draw one person at half the sheet's width, with their joints named."""
    side = TILE * COLUMNS // 2
    skeleton = split.skeleton
    if mirror and not skeleton.can_mirror:
        blank = np.zeros((side, side, 3), np.uint8)
        return _with_text(blank, "Mirroring is off: not all flip pairs are known")
    photo = split.photo_of_person[person]
    pixels, matrix = _view(split, photo, split.boxes[person], side, margin=1.2, mirror=mirror)
    poses = _poses(split, slice(person, person + 1)).transformed(matrix)
    names = [
        (name if len(skeleton) <= _MOST_NAMES else str(joint), poses.xy[0, joint])
        for joint, name in enumerate(skeleton.names)
        if poses.confidence[0, joint]
    ]
    caption = "mirrored, as in training" if mirror else "as labelled"
    return _with_text(draw_poses(pixels, poses), caption, names)


def _whole_photo(split: Split, photo: int, split_name: str) -> Pixels:
    """Draw a photo with its labels. The boxes of people whom training ignores are red."""
    photo_box = np.array([0, 0, *split.sizes[photo]]) - 0.5
    pixels, matrix = _view(split, photo, photo_box, TILE, margin=1.0, mirror=False)
    poses = _poses(split, split.people(photo)).transformed(matrix)
    for box, posed in zip(poses.boxes.round().astype(int).tolist(), poses.score, strict=True):
        cv2.rectangle(pixels, box[:2], box[2:], _WHITE if posed else _RED)
    caption = f"{split_name}: {Path(split.files[photo]).name}"
    return _with_text(draw_poses(pixels, poses[poses.score > 0]), caption)


def _with_text(pixels: Pixels, caption: str, labels: Sequence[tuple[str, Array]] = ()) -> Pixels:
    """Write the caption in the top-left corner, and each label's text beside its point."""
    image = Image.fromarray(pixels)
    pen = ImageDraw.Draw(image)
    font = ImageFont.load_default(13)
    for text, (x, y) in [(caption, np.array([0, 10])), *labels]:
        # Names point away from the middle, where the body is.
        in_left_half = 0 < x < image.width / 2
        start = x - 9 if in_left_half else x + 9
        anchor = "rm" if in_left_half else "lm"  # Pillow's codes for the text's right or left middle
        pen.text((start, y), text[:60], "white", font, anchor, stroke_width=2, stroke_fill="black")
    return np.asarray(image)
