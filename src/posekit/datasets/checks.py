"""Checks a data set before training: for `posekit check`, and once per data set for `train`."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np

from posekit.core.arrays import Array
from posekit.core.cores import usable_cores
from posekit.core.errors import PosekitError
from posekit.core.geometry import bounding_boxes, box_sizes
from posekit.core.words import counted
from posekit.datasets.cache import cache_folder
from posekit.datasets.clips import CVAT_FRAME
from posekit.datasets.dataset import Dataset, Split
from posekit.datasets.duplicates import copies
from posekit.datasets.faults import DataError, Fault, summarised
from posekit.datasets.holdout import set_aside
from posekit.datasets.subsets import fingerprint, select_photos
from posekit.media.photos import read_photo
from posekit.media.progress import with_progress

_FAR_OUTSIDE = 0.5
"""A keypoint this many photo sizes outside is a mistake. A hidden foot may be a little below the photo."""
_USUAL_SHARE_OUTSIDE_BOX = 1 / 3
"""Boxes often outline only what is visible, so that some hidden points lie outside them."""
_LONGEST_STILL = 10
"""Poses that repeat exactly for this many frames were copied, since nobody clicks so precisely."""
_BOX_MARGIN = 0.1
"""A keypoint within this many box sizes of its box counts as inside."""
_LARGEST_RELATIVE_COORDINATE = 1.5
"""If no coordinate is above this, they are shares of the photo's size and not pixels."""
_VAL_SHARE = 0.1
"""A usual share of photos to validate on, for trying whether any can be set aside."""


def find_faults(dataset: Dataset) -> list[Fault]:
    """Lists the faults that reading does not find, such as damaged photos and leaks between splits."""
    faults = []
    for split in dataset.splits.values():
        faults += [*_undecodable(split), *_misplaced(split), *_misplaced_boxes(split), *_frozen_poses(split)]
    return [*faults, *_untrainable(dataset), *_shared_photos(dataset)]


def ready_for_training(dataset: Dataset) -> Dataset:
    """Raises a PosekitError that lists every error, or gives the data as training should use it.

    There is always a "train" split, no photo is in it and in another, and every split has subjects to
    learn from or score. Warnings join the notes. Photos are decoded only the first time they are seen.
    """
    faults = find_faults(dataset)
    if errors := [fault for fault in faults if fault.severity == "error"]:
        raise DataError(*errors)
    splits, notes = _without_leaks(dataset)
    return replace(dataset, splits=splits, notes=[*dataset.notes, *notes, *summarised(faults)])


def _without_leaks(dataset: Dataset) -> tuple[dict[str, Split], list[str]]:
    """Removes the photos that train shares with another split. Returns the splits, and notes of that."""
    if len(dataset.splits) == 1:
        return {"train": next(iter(dataset.splits.values()))}, []
    splits = dict(dataset.splits)
    notes = []
    groups = _copy_groups(dataset)
    for name in [name for name in splits if name != "train"]:
        leaked = np.isin(groups["train"], groups[name])
        # A benchmark's scored photos stay as they are, unless that would cost most of the training photos.
        trimmed, intact = ("train", name) if leaked.mean() <= 0.5 else (name, "train")
        shared = np.isin(groups[trimmed], groups[intact])
        if shared.any():
            splits[trimmed] = select_photos(splits[trimmed], ~shared)
            groups[trimmed] = groups[trimmed][~shared]
            count = int(shared.sum())
            photos = counted(count, f"{trimmed} photo")
            verb = "is" if count == 1 else "are"
            notes.append(f"Left out {photos} that {verb} also in {intact}.")
    return {name: split for name, split in splits.items() if name == "train" or split.posed.any()}, notes


def _copy_groups(dataset: Dataset) -> dict[str, Array]:
    """Numbers each split's photos so that copies share a number, even across splits."""
    numbers = copies(*dataset.splits.values())
    ends = np.cumsum([len(split) for split in dataset.splits.values()])
    return dict(zip(dataset.splits, np.split(numbers, ends[:-1]), strict=True))


def _shared_photos(dataset: Dataset) -> Iterator[Fault]:
    groups = _copy_groups(dataset)
    for first, second in combinations(groups, 2):
        twins = dict(zip(groups[first].tolist(), dataset.splits[first].files.tolist(), strict=True))
        for photo in np.flatnonzero(np.isin(groups[second], groups[first])):
            yield Fault(
                str(dataset.splits[second].files[photo]),
                f"This {second} photo is shared with {first}, as {twins[groups[second][photo]]}.",
                "Keep a photo and its copies in one split.",
                "warning",
            )


def _untrainable(dataset: Dataset) -> Iterator[Fault]:
    where = str(dataset.root or dataset.name)
    if "train" not in dataset.splits and len(dataset.splits) > 1:
        yield Fault(
            where, "It has val and test splits, but no train split.", "Add one, or name one label file."
        )
        return
    splits, _ = _without_leaks(dataset)
    train = splits["train"]
    if not train.posed.any():
        yield Fault(where, "No training photo has labelled keypoints.", "Label some, and export them again.")
        return
    if len(splits) == 1:
        _, val = set_aside(train, _VAL_SHARE)
        if not len(val):
            cause = "It has too few different photos to validate on any."
            yield Fault(where, cause, "Label more.", "warning")
    ever_labelled = train.visibility[train.posed].any(axis=0)
    never = np.array(train.skeleton.names)[~ever_labelled]
    if len(never):
        cause = f"No training photo labels {', '.join(never)}, so a model can't learn them."
        yield Fault(where, cause, "Label them, or remove them from the skeleton.", "warning")


def _misplaced(split: Split) -> Iterator[Fault]:
    """Finds keypoints that are not in pixels, far outside their photo, or all outside their box."""
    owner = split.photo_of_person
    posed = split.posed
    if not posed.any():
        return
    extents = bounding_boxes(split.xy, split.visibility > 0)
    sizes = split.sizes[owner]
    if extents[posed].max() <= _LARGEST_RELATIVE_COORDINATE and sizes.min() > 2:
        yield Fault(
            str(Path(split.files[0]).parent),
            "All keypoints lie in the top-left pixel, as if divided by the photo's size.",
            "Give them in pixels.",
        )
        return
    far = (extents[:, :2] < -_FAR_OUTSIDE * sizes) | (extents[:, 2:] > (1 + _FAR_OUTSIDE) * sizes)
    astray = (extents[:, 2:] < split.boxes[:, :2] - 1) | (extents[:, :2] > split.boxes[:, 2:] + 1)
    for wrong, cause in (
        (far, "A keypoint lies far outside the photo."),
        (astray, "All of a subject's keypoints lie outside their box."),
    ):
        people = posed & wrong.any(axis=1)
        # A few are slips of the mouse; when most are wrong, so is the export.
        is_general = people.sum() > max(1, posed.sum() / 2)
        for file in split.files[np.unique(owner[people])].tolist():
            yield Fault(
                file, cause, "Correct it in the labelling tool.", "error" if is_general else "warning"
            )


def _misplaced_boxes(split: Split) -> Iterator[Fault]:
    labelled = (split.visibility > 0) & split.posed[:, None]
    margins = _BOX_MARGIN * box_sizes(split.boxes)
    low = split.boxes[:, :2] - margins
    high = split.boxes[:, 2:] + margins
    outside = labelled & ((split.xy < low[:, None]) | (split.xy > high[:, None])).any(axis=-1)
    if outside.sum() > _USUAL_SHARE_OUTSIDE_BOX * labelled.sum():
        yield Fault(
            str(Path(split.files[0]).parent),
            f"{outside.sum()} of {labelled.sum()} keypoints lie outside their boxes.",
            "Check the boxes' form: YOLO's start with their centre, and COCO's with their top-left corner.",
            "warning",
        )


def _frozen_poses(split: Split) -> Iterator[Fault]:
    """Finds a CVAT track that was never ended, in the exports that don't tell which frames are keyframes."""
    previous = b""
    repeats = 0
    for photo, file in enumerate(split.files.tolist()):
        poses = split.xy[split.people(photo)].tobytes() if CVAT_FRAME.search(file) else b""
        repeats = repeats + 1 if poses and poses == previous else 0
        previous = poses
        if repeats == _LONGEST_STILL:
            cause = f"It repeats the poses of {repeats} frames before it, as after a track's last keyframe."
            yield Fault(file, cause, "If the subject moved, end its track there and export again.", "warning")


def _undecodable(split: Split) -> list[Fault]:
    """Lists the photos that can't be decoded. The cache remembers a split that had none."""
    passed = cache_folder() / "checked" / fingerprint(split)
    if passed.exists():
        return []
    faults = _decoding_faults(split.files.tolist())
    if not faults:
        with suppress(OSError):
            passed.parent.mkdir(parents=True, exist_ok=True)
            passed.touch()
    return faults


def _decoding_faults(files: Sequence[str]) -> list[Fault]:
    def fault_of(file: str) -> Fault | None:
        try:
            read_photo(file)
        except PosekitError as error:
            return Fault.of(file, error)
        return None

    with ThreadPoolExecutor(min(8, usable_cores())) as pool:
        results = with_progress(pool.map(fault_of, files), "Checking photos", len(files))
        return [fault for fault in results if fault]
