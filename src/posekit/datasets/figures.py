"""Generates scenes of stick figures as a COCO folder, for data that needs no download."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
from filelock import FileLock

from posekit.core.arrays import Array, Pixels
from posekit.core.errors import PosekitError
from posekit.core.geometry import Size, box_sizes
from posekit.core.similarity import AREA_PER_BOX
from posekit.core.skeleton import Skeleton
from posekit.core.skeletons import COCO, MPII
from posekit.datasets.cache import cache_folder
from posekit.datasets.figure import StickFigure
from posekit.media.photos import write_photo

SIDE = 256
VERSION = 2
"""Raise it when the scenes or their files change, so that cached sets are made again."""

_FIGURES_IN_A_SCENE = (0.04, 0.12, 0.42, 0.42)
"""The chances that a scene has 0, 1, 2 or 3 figures."""
_MOST_OVERLAP = 0.25
"""The share of a figure's box that another may cover, in a scene that is not crowded."""
_CROWDS = ((0.1, 0.0), (1.0, 0.0), (1.0, 0.55))
"""The kinds of crowded scene, as (the most overlap, how far each figure is pulled towards the first)."""
_TRIES_PER_FIGURE = 12


def background(rng: np.random.Generator, size: Size) -> Pixels:
    """Draws clutter, in duller colours than the figures wear."""

    def dull(*shape: int) -> Array:
        return (rng.integers(60, 190, (*shape, 1)) + rng.integers(-25, 26, (*shape, 3))).astype(np.uint8)

    canvas: Array = cv2.resize(dull(4, 4), size, interpolation=cv2.INTER_CUBIC)
    for colour in dull(16).tolist():
        start = rng.integers(0, size)
        reach = rng.integers(-max(size) // 4, max(size) // 4, 2)
        match rng.integers(3):
            case 0:
                cv2.rectangle(canvas, start.tolist(), (start + reach).tolist(), colour, cv2.FILLED)
            case 1:
                cv2.circle(canvas, start.tolist(), abs(int(reach[0])) // 2, colour, cv2.FILLED, cv2.LINE_AA)
            case _:
                cv2.line(
                    canvas, start.tolist(), (start + 2 * reach).tolist(), colour, int(rng.integers(1, 7))
                )
    return canvas


def scene(
    rng: np.random.Generator, side: int = SIDE, crowded: bool = False
) -> tuple[Pixels, list[StickFigure]]:
    """Draws a square picture of random figures, and returns it with them.

    A `crowded` scene has two to four figures, which stand apart, may overlap, or huddle.
    """
    canvas = background(rng, (side, side))
    if crowded:
        wanted = int(rng.integers(2, 5))
        most_overlap, closeness = _CROWDS[rng.integers(len(_CROWDS))]
    else:
        wanted = int(rng.choice(len(_FIGURES_IN_A_SCENE), p=_FIGURES_IN_A_SCENE))
        most_overlap = _MOST_OVERLAP
        closeness = 0.0
    figures: list[StickFigure] = []
    boxes = np.zeros((0, 4))
    for _ in range(_TRIES_PER_FIGURE * wanted):
        height = side * rng.uniform(0.45, 0.85 - 0.07 * wanted)
        margin = height * np.array([0.22, 0.5])
        centre = rng.uniform(margin, side - margin)
        if figures:
            centre += closeness * (figures[0].centre - centre)
        figure = StickFigure.random(rng, centre, height)
        box = figure.box.clip(0, side - 1)
        if _has_room(box, boxes, most_overlap):
            figure.draw(canvas)
            figures.append(figure)
            boxes = np.vstack([boxes, box])
            if len(figures) == wanted:
                break
    return canvas, figures


def _has_room(box: Array, others: Array, most_overlap: float) -> bool:
    """Tells whether `box` shares with each other box at most this share of the smaller one's area."""
    shared = (np.minimum(others[:, 2:], box[2:]) - np.maximum(others[:, :2], box[:2])).clip(0).prod(axis=1)
    smaller = np.minimum(box_sizes(others).prod(axis=1), box_sizes(box).prod())
    return bool((shared <= most_overlap * smaller).all())


def write_figures(
    folder: Path, train: int = 1000, val: int = 100, seed: int = 0, side: int = SIDE, crowded: bool = False
) -> Path:
    """Writes a COCO data set of `train` and `val` generated photos into a new folder, and returns it."""
    if folder.exists() and any(folder.iterdir()):
        raise PosekitError(f"{folder} is not empty.", "Name a new folder for the figures.")
    (folder / "annotations").mkdir(parents=True)
    # With MPII's joints, the paper's PPN finds a person by the head, and so can tell overlapping ones apart.
    skeleton = MPII if crowded else COCO
    edges = [[a + 1, b + 1] for a, b in skeleton.edges]
    category = {"id": 1, "name": "person", "keypoints": skeleton.names, "skeleton": edges}
    for stream, (split, count) in enumerate([("train", train), ("val", val)]):
        images = []
        people: list[dict[str, object]] = []
        for number in range(1, count + 1):
            pixels, figures = scene(np.random.default_rng([seed, stream, number]), side, crowded)
            photo_id = stream * train + number
            name = f"{photo_id:06}.jpg"
            write_photo(folder / split / name, pixels)
            images.append(
                {"id": photo_id, "file_name": name, "width": side, "height": side, "labelled": True}
            )
            for figure in figures:
                people.append(
                    {"id": len(people) + 1, "image_id": photo_id, **_annotation(figure, skeleton, side)}
                )
        document = {"info": {}, "images": images, "annotations": people, "categories": [category]}
        (folder / "annotations" / f"person_keypoints_{split}.json").write_text(json.dumps(document))
    return folder


def cached_figures() -> Path:
    """Returns the folder of the default generated data set in the cache, writing it on first use."""
    folder = cache_folder() / f"figures-{VERSION}" / "figures"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                draft = folder.with_suffix(".draft")
                shutil.rmtree(draft, ignore_errors=True)
                write_figures(draft).rename(folder)
    return folder


def _annotation(figure: StickFigure, skeleton: Skeleton, side: int) -> dict[str, object]:
    xy = figure.joints_of(skeleton).round(2)
    box = figure.box.clip(0, side - 1)
    inside = [0 <= x <= side - 1 and 0 <= y <= side - 1 for x, y in xy.tolist()]
    keypoints: list[float] = []
    for (x, y), is_inside in zip(xy.tolist(), inside, strict=True):
        keypoints += [x, y, 2] if is_inside else [0, 0, 0]
    return {
        "category_id": 1,
        "iscrowd": 0,
        "keypoints": keypoints,
        "num_keypoints": sum(inside),
        "bbox": np.r_[box[:2], box_sizes(box)].round(2).tolist(),
        "area": round(AREA_PER_BOX * float(box_sizes(box).prod()), 2),
    }
