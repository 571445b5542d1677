"""Ultralytics YOLO pose, with or without its YAML."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np

from posekit.core.arrays import Array
from posekit.core.errors import PosekitError
from posekit.core.joint_names import pairs_from_names
from posekit.core.skeleton import Skeleton
from posekit.core.skeletons import COCO
from posekit.datasets.builder import VIDEO_FRAME, SplitBuilder
from posekit.datasets.dataset import Dataset
from posekit.datasets.faults import MALFORMED, Fault, refusal
from posekit.datasets.label_files import read_lines
from posekit.datasets.named_skeletons import numbered_names, skeleton_named
from posekit.datasets.reading import Reading
from posekit.datasets.yolo_layout import LabelledPhotos, splits_in_folders, splits_in_yaml

_FARTHEST = 3.0
"""In photo sizes. A coordinate beyond it can only be in pixels."""


def is_yolo(settings: Any) -> bool:
    return isinstance(settings, dict) and ("kpt_shape" in settings or {"names", "train"} <= settings.keys())


def read_yolo(reading: Reading, file: Path | None, settings: dict[str, Any]) -> Dataset:
    reading.format, reading.needs_photos = "yolo", True  # only the photos know their sizes
    source = file or reading.root
    layout = splits_in_yaml(reading, source, settings) if "train" in settings else splits_in_folders(reading)
    if file and "kpt_shape" not in settings:
        raise refusal(
            file, "It has no `kpt_shape`, so no keypoints.", "Export as YOLO pose, or add [count, 3]."
        )
    joints, values = map(int, settings["kpt_shape"]) if file else _shape_of_rows(reading, layout)
    if values not in (2, 3):
        raise refusal(
            source, f"`kpt_shape` gives {values} values a point.", "Write [count, 2] or [count, 3]."
        )

    class_names, joint_names = _by_class(settings.get("names")), _by_class(settings.get("kpt_names"))
    classes = {
        key: (name, joint_names.get(key) or joint_names.get(name) or ()) for key, name in class_names.items()
    }
    if not all(isinstance(name, str) for name in class_names.values()):
        raise refusal(source, "`names` holds more than names.", "List the classes' names there.")
    chosen = reading.chosen_categories(source, classes) if classes else [reading.category]
    names = classes[str(chosen[0])][1] if classes else next(iter(joint_names.values()), ())
    skeleton = _skeleton(settings, joints, names)
    wanted = None if reading.category is None else {int(str(key)) for key in chosen}
    splits = {}
    for name, photos in layout.items():
        builder = SplitBuilder(reading, source, name, skeleton)
        for photo_file, label_file in photos.items():
            unvisited = label_file is None and VIDEO_FRAME.search(photo_file) is not None
            photo = builder.add_file(photo_file, needs_people=unvisited)
            if label_file:
                with reading.noting_faults(label_file):
                    _add_people(builder, photo, label_file, values, wanted)
        splits[name] = builder.build(relative=True)
    return reading.dataset(splits)


def _by_class(entries: Any) -> dict[str, Any]:
    return (
        {str(index): entry for index, entry in enumerate(entries)}
        if isinstance(entries, list)
        else entries or {}
    )


def _skeleton(settings: dict[str, Any], joints: int, names: Any) -> Skeleton:
    if names and (len(names) != joints or not all(isinstance(name, str) for name in names)):
        raise PosekitError(f"`kpt_names` does not fit `kpt_shape`. List {joints} names for each class.")
    pairs = _flip_pairs(settings["flip_idx"], joints) if settings.get("flip_idx") else None
    if not names:
        like_coco = joints == len(COCO) and tuple(pairs or ()) == COCO.flip_pairs
        names = COCO.names if like_coco else numbered_names(joints)
    # Roboflow writes a flip_idx that swaps nothing until its user fills it in.
    if pairs == [] and ("roboflow" in settings or pairs_from_names(names)):
        pairs = None
    return skeleton_named(names, (), pairs, settings.get("kpt_oks_sigmas"))


def _flip_pairs(flip_idx: list[Any], joints: int) -> list[tuple[int, int]]:
    if all(isinstance(entry, list) for entry in flip_idx):
        return [(int(first), int(second)) for first, second in flip_idx]
    partners = [int(entry) for entry in flip_idx]
    if len(partners) != joints:
        raise PosekitError(
            f"`flip_idx` has {len(partners)} entries. Give one for each of the {joints} keypoints."
        )
    for joint, partner in enumerate(partners):
        if partner not in range(joints) or partners[partner] != joint:
            raise PosekitError(
                f"flip_idx[{joint}] is {partner}, but flip_idx[{partner}] is not {joint}. "
                "Make the two keypoints of a pair name each other."
            )
    return [(joint, partner) for joint, partner in enumerate(partners) if joint < partner]


def _rows(file: Path) -> Iterator[tuple[int, list[str]]]:
    return ((number, row) for number, line in enumerate(read_lines(file), start=1) if (row := line.split()))


def _shape_of_rows(reading: Reading, layout: dict[str, LabelledPhotos]) -> tuple[int, int]:
    """Without a YAML: the commonest length of the first rows, and whether every third value is a flag."""
    files = (file for photos in layout.values() for file in photos.values() if file)
    rows = [row[5:] for _, row in islice(chain.from_iterable(map(_rows, files)), 200)]
    length = mode([len(row) for row in rows] or [0])
    flags = {value.rstrip("0").rstrip(".") for row in rows if len(row) == length for value in row[2::3]}
    if length and length % 3 == 0 and (length % 2 or flags <= {"", "0", "1", "2"}):
        return length // 3, 3
    if length and length % 2 == 0:
        return length // 2, 2
    raise refusal(
        reading.root,
        f"Its label rows have {length} values after the box, which make no keypoints.",
        "Export as YOLO pose, with its data.yaml.",
    )


def _add_people(builder: SplitBuilder, photo: int, file: Path, values: int, wanted: set[int] | None) -> None:
    for number, row in _rows(file):
        try:
            category, box, points = _person(row, len(builder.skeleton), values)
            if wanted is None or category in wanted:
                builder.add_person(photo, points.ravel().tolist(), box)
        except MALFORMED as error:
            builder.reading.faults.append(Fault.of(file, error, f"line {number}"))


def _person(row: list[str], joints: int, values: int) -> tuple[float, list[float], Array]:
    if len(row) != 5 + joints * values:
        raise PosekitError(
            f"The row has {len(row)} values, and a class, a box and {joints} keypoints need "
            f"{5 + joints * values}. Complete the row, or correct `kpt_shape`."
        )
    numbers = np.array(row, dtype=np.float64)
    points = numbers[5:].reshape(joints, values)
    if values == 2:
        points = np.column_stack([points, 2 * ((points >= 0).all(axis=1) & points.any(axis=1))])
    category, x, y, width, height = numbers[:5].tolist()
    if max(x, y, width, height) > _FARTHEST or (points[points[:, 2] > 0, :2] > _FARTHEST).any():
        raise PosekitError("Its coordinates look like pixels. Divide them by the photo's width and height.")
    return category, [x - width / 2, y - height / 2, x + width / 2, y + height / 2], points
