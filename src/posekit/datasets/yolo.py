"""Reads Ultralytics YOLO pose, with or without its YAML."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from statistics import mode
from typing import Any, NamedTuple

import numpy as np

from posekit.core.arrays import Array
from posekit.core.errors import PosekitError
from posekit.core.joint_names import names_without_partner, pairs_from_names
from posekit.core.skeleton import Skeleton
from posekit.core.skeletons import COCO
from posekit.core.words import counted
from posekit.datasets.builder import DatasetBuilder
from posekit.datasets.clips import CVAT_FRAME
from posekit.datasets.dataset import Dataset
from posekit.datasets.entries import PhotoEntry, Status
from posekit.datasets.faults import MALFORMED, Fault, refusal
from posekit.datasets.label_files import read_lines
from posekit.datasets.named_skeletons import numbered_names, skeleton_named
from posekit.datasets.reading import Reading, examples
from posekit.datasets.yolo_layout import LabelFiles, find_splits

_FARTHEST = 3.0
"""The largest plausible coordinate, as a multiple of the photo's size. A larger one must be in pixels."""
_CLASS_AND_BOX = 5
"""A row starts with this many values: the class, and the box's centre, width and height."""
_SAMPLED_ROWS = 200
"""Without a YAML, the rows' shape is worked out from this many."""


class _Row(NamedTuple):
    """One line of a label file: a subject, in shares of the photo's size."""

    photo: int
    category: str
    box: list[float]
    points: Array


def is_yolo(settings: Any) -> bool:
    """Tells whether a YAML describes a data set. A model's has a `kpt_shape` too, but also a `backbone`."""
    if not isinstance(settings, dict) or "backbone" in settings:
        return False
    return "kpt_shape" in settings or {"names", "train"} <= settings.keys()


def read_yolo(reading: Reading, file: Path | None, settings: dict[str, Any]) -> Dataset:
    """Reads a YOLO data set. `file` is its YAML, or None, and `settings` is what that holds."""
    reading.format = "yolo"
    reading.needs_photos = True  # the labels are relative, and don't state the photos' sizes
    source = file or reading.root
    if file and "kpt_shape" not in settings:
        raise refusal(
            file, "It has no `kpt_shape`, so no keypoints.", "Export as YOLO pose, or add [count, 3]."
        )
    layout = find_splits(reading, file, settings)
    joints, values = map(int, settings["kpt_shape"]) if file else _shape_of_rows(reading, layout)
    if values not in (2, 3):
        raise refusal(
            source,
            f"`kpt_shape` gives {counted(values, 'value')} a point.",
            "Write [count, 2] or [count, 3].",
        )
    class_names = _by_class(settings.get("names"))
    joint_names = _by_class(settings.get("kpt_names"))
    if not all(isinstance(name, str) for name in class_names.values()):
        raise refusal(source, "`names` holds more than names.", "List the classes' names there.")

    entries, rows = _entries_and_rows(reading, source, layout, joints, values)
    used_joints = _used_joints(rows)
    if not used_joints:
        reading.raise_errors()
        raise refusal(source, "No photo has labelled keypoints.", "Label some, and export them again.")
    classes = {}
    for key in sorted(used_joints, key=int):
        name = class_names.get(key, key)
        given_names = joint_names.get(key) or joint_names.get(name)
        classes[key] = (name, given_names or numbered_names(joints))
    # The boxes of a class without points would become regions that the loss and the score ignore.
    if only_boxes := sorted({row.category for row in rows} - used_joints.keys()):
        names = [class_names.get(key, key) for key in only_boxes]
        reading.notes.append(f"Left out the classes without keypoints: {examples(names)}.")
    chosen = reading.chosen_categories(source, classes)
    _note_differing_joints(reading, {classes[key][0]: used_joints[key] for key in chosen})

    names = classes[chosen[0]][1]
    # CVAT pads a class with fewer keypoints than the others with zeros.
    if len(names) > joints or any(used_joints[key][len(names) :].any() for key in chosen):
        raise PosekitError("`kpt_names` does not fit `kpt_shape`.", f"List {joints} names for each class.")
    builder = DatasetBuilder(reading, _skeleton(settings, joints, names), relative=True)
    for entry in entries:
        builder.add_photo(entry)
    for row in rows:
        if row.category in chosen:
            builder.add_subject(row.photo, row.points[: len(names)].ravel().tolist(), row.box)
    subject = reading.subject_of([classes[key][0] for key in chosen])
    return builder.build(subject=subject if class_names else None)


def _entries_and_rows(
    reading: Reading, source: Path, layout: dict[str, LabelFiles], joints: int, values: int
) -> tuple[list[PhotoEntry], list[_Row]]:
    entries: list[PhotoEntry] = []
    rows = []
    for split, photos in layout.items():
        for photo_file, label_file in photos.items():
            status = _status(photo_file, label_file)
            entries.append(PhotoEntry(photo_file, source, split, status=status, file=photo_file))
            if label_file is None:
                continue
            with reading.noting_faults(label_file):
                for number, words in _lines(label_file):
                    try:
                        rows.append(_row(len(entries) - 1, words, joints, values))
                    except MALFORMED as error:
                        reading.faults.append(Fault.of(label_file, error, f"line {number}"))
    return entries, rows


def _status(photo_file: str, label_file: Path | None) -> Status:
    if label_file:
        return Status.DONE
    return Status.PROBABLY_NOT_DONE if CVAT_FRAME.search(photo_file) else Status.UNKNOWN


def _used_joints(rows: list[_Row]) -> dict[str, Array]:
    """Marks the joints that each class ever labels, for the classes that label any."""
    used: dict[str, Array] = {}
    for row in rows:
        used[row.category] = (row.points[:, 2] > 0) | used.get(row.category, False)
    return {category: joints for category, joints in used.items() if joints.any()}


def _note_differing_joints(reading: Reading, used_joints: dict[str, Array]) -> None:
    """Notes each class that never labels a joint which another class does."""
    by_any = np.any(list(used_joints.values()), axis=0)
    for name, own in used_joints.items():
        if never := examples(np.flatnonzero(by_any & ~own).tolist(), 6):
            reading.notes.append(
                f"The class {name} never uses the points {never}, so its skeleton may differ."
            )


def _by_class(entries: Any) -> dict[str, Any]:
    """Gives a YAML's list or dict as a dict by class number."""
    if isinstance(entries, list):
        return {str(index): entry for index, entry in enumerate(entries)}
    return entries or {}


def _skeleton(settings: dict[str, Any], joints: int, names: Any) -> Skeleton:
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise PosekitError("`kpt_names` does not fit `kpt_shape`.", f"List {joints} names for each class.")
    if len(names) < joints:  # `flip_idx` and the sigmas are those of the class with the most keypoints
        return skeleton_named(names)
    pairs = _flip_pairs(settings["flip_idx"], joints) if settings.get("flip_idx") else None
    if names == numbered_names(len(COCO)) and tuple(pairs or ()) == COCO.flip_pairs:
        names = COCO.names
    # Roboflow writes a flip_idx that swaps nothing until its user fills it in.
    has_sides = pairs_from_names(names) or names_without_partner(names, ())
    if pairs == [] and ("roboflow" in settings or has_sides):
        pairs = None
    return skeleton_named(names, (), pairs, settings.get("kpt_oks_sigmas"))


def _flip_pairs(flip_idx: list[Any], joints: int) -> list[tuple[int, int]]:
    """Reads `flip_idx`, which gives each joint's mirror image, or else is a list of pairs."""
    if all(isinstance(entry, list) for entry in flip_idx):
        return [(int(first), int(second)) for first, second in flip_idx]
    partners = [int(entry) for entry in flip_idx]
    if len(partners) != joints:
        raise PosekitError(
            f"`flip_idx` has {counted(len(partners), 'entry', 'entries')}.",
            f"Give one for each of the {joints} keypoints.",
        )
    for joint, partner in enumerate(partners):
        if partner not in range(joints) or partners[partner] != joint:
            raise PosekitError(
                f"flip_idx[{joint}] is {partner}, but flip_idx[{partner}] is not {joint}.",
                "Make the two keypoints of a pair name each other.",
            )
    return [(joint, partner) for joint, partner in enumerate(partners) if joint < partner]


def _lines(file: Path) -> Iterator[tuple[int, list[str]]]:
    """Yields the number and the words of each line that is not blank."""
    for number, line in enumerate(read_lines(file), start=1):
        if words := line.split():
            yield number, words


def _shape_of_rows(reading: Reading, layout: dict[str, LabelFiles]) -> tuple[int, int]:
    """Works out `kpt_shape` from the commonest length of the first rows, and notes what it found."""
    files = (file for photos in layout.values() for file in photos.values() if file)
    all_lines = chain.from_iterable(map(_lines, files))
    rows = [words for _, words in islice(all_lines, _SAMPLED_ROWS)]
    row_length = mode(len(row) for row in rows) if rows else 0
    length = max(row_length - _CLASS_AND_BOX, 0)
    possible = [values for values in (3, 2) if length > 0 and length % values == 0]
    if not possible:
        cause = f"Its label rows have {counted(length, 'value')} after the box, which make no keypoints."
        raise refusal(reading.root, cause, "Export as YOLO pose, with its data.yaml.")
    values = possible[0]
    if len(possible) == 2:
        numbers = np.array([row for row in rows if len(row) == row_length], np.float64)
        third_values = numbers[:, _CLASS_AND_BOX + 2 :: 3]
        if not np.isin(third_values, (0, 1, 2)).all():  # they are no visibilities, but may be confidences
            values = max((2, 3), key=lambda values: _share_in_boxes(numbers, values))
    joints = length // values
    reading.notes.append(
        f"There is no data.yaml, so the rows were read as {counted(joints, 'point')} of {values} values."
    )
    return joints, values


def _share_in_boxes(rows: Array, values: int) -> float:
    """Gives the share of points that are in or near their box, or unlabelled, if each has `values` values."""
    xy = rows[:, _CLASS_AND_BOX:].reshape(len(rows), -1, values)[..., :2]
    centres, sizes = rows[:, None, 1:3], rows[:, None, 3:5]
    inside = (np.abs(xy - centres) <= 0.6 * sizes).all(axis=-1)  # the box's edge is at 0.5
    unlabelled = (xy <= 0).all(axis=-1)
    return float((inside | unlabelled).mean())


def _row(photo: int, row: list[str], joints: int, values: int) -> _Row:
    needed = _CLASS_AND_BOX + joints * values
    if len(row) != needed:
        raise PosekitError(
            f"The row has {counted(len(row), 'value')}, and a class, a box and "
            f"{counted(joints, 'keypoint')} need {needed}.",
            "Complete the row, or correct `kpt_shape`.",
        )
    numbers = np.array(row, dtype=np.float64)
    points = numbers[_CLASS_AND_BOX:].reshape(joints, values)
    if values == 2:
        is_labelled = (points >= 0).all(axis=1) & points.any(axis=1)
        points = np.column_stack([points, np.where(is_labelled, 2, 0)])
    category, x, y, width, height = numbers[:_CLASS_AND_BOX].tolist()
    labelled_xy = points[points[:, 2] > 0, :2]
    if max(x, y, width, height) > _FARTHEST or (labelled_xy > _FARTHEST).any():
        raise PosekitError(
            "Its coordinates look like pixels.", "Divide them by the photo's width and height."
        )
    box = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    return _Row(photo, str(int(category)), box, points)
