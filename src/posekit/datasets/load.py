"""Reads a data set of any format, with its skeleton file."""

import gc
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from posekit.core.skeletons import COCO
from posekit.core.words import counted
from posekit.datasets.dataset import Dataset
from posekit.datasets.deeplabcut import FRAMES_FOLDER
from posekit.datasets.faults import refusal, summarised
from posekit.datasets.figures import cached_figures
from posekit.datasets.folder import child, entries
from posekit.datasets.formats import holds_labels, read_any_format
from posekit.datasets.notes import skeleton_notes
from posekit.datasets.reading import Reading, examples
from posekit.datasets.skeleton_file import SKELETON_FILE, read_settings, with_settings
from posekit.datasets.subsets import select_photos

USUAL_EMPTY_SHARE = 0.1
"""Users add up to this share of photos without subjects on purpose. More suggest unfinished labelling."""
USUAL_EMPTY_COUNT = 3
"""Up to this many photos without labels count as empty, however small the data set is."""

_LABEL_FOLDERS = ("annotations", "annotation", "annot", "labels", "mpii_human_pose_v1_u12_2")
_COCO_PHOTO = re.compile(r"(?:^|[/\\]|COCO_[a-z]+2014_)(000000\d{6})\.jpg$")
_COCO_LONGEST_SIDE = 640


def load_dataset(
    path: str | os.PathLike[str],
    category: str | None = None,
    skeleton_file: Path | None = None,
    bystanders: bool = False,
    *,
    needs_photos: bool = True,
) -> Dataset:
    """Reads a folder, a label file, or "figures". Raises a PosekitError that lists every error.

    Warnings are added to the data set's notes. `bystanders` says that some subjects in the photos have no
    labels. With `needs_photos=False` a photo may be missing or damaged. Its `files` entry is then the name
    that the labels give it, and its size is the one that they state, or 0.
    """
    dataset, reading = read_despite_faults(path, category, skeleton_file, bystanders, needs_photos)
    reading.raise_errors()
    assert dataset is not None
    return replace(dataset, notes=[*summarised(reading.faults), *dataset.notes])


def read_despite_faults(
    path: str | os.PathLike[str],
    category: str | None,
    skeleton_file: Path | None,
    bystanders: bool,
    needs_photos: bool = True,
) -> tuple[Dataset | None, Reading]:
    """Returns as much of the data set as could be read, or None, and the Reading that holds the faults."""
    # "figures" names the generated data set, unless the user has a folder of that name with labels in it.
    generated = Path(path) == Path("figures") and not holds_labels(Path(path))
    path = cached_figures() if generated else Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100
    reading = Reading(path, category, needs_photos)
    dataset = None
    with reading.noting_faults(path), _collector_paused():
        if not path.exists():
            raise refusal(path, "It does not exist.", "Name a data folder or a label file.")
        reading.root = _root_of(path)
        own_file = child(reading.root, SKELETON_FILE)
        settings = read_settings(reading, own_file, skeleton_file)
        reading.unlabelled_photos = settings.get("unlabelled_photos")
        dataset = read_any_format(reading, None if path.is_dir() else path)
        if settings:
            with reading.noting_faults(skeleton_file or own_file or path):
                dataset = with_settings(dataset, settings)
        if _is_coco_benchmark(dataset):
            dataset = replace(dataset, benchmark="COCO", subject=dataset.subject or "person")
        dataset = _without_unlabelled_photos(dataset, reading)
        if bystanders:
            splits = {name: replace(split, everyone_labelled=False) for name, split in dataset.splits.items()}
            dataset = replace(dataset, splits=splits)
        dataset = replace(dataset, notes=[*dict.fromkeys(reading.notes), *skeleton_notes(dataset.skeleton)])
    return dataset, reading


def _root_of(path: Path) -> Path:
    """Finds the data set's top folder from the file or folder that the user named."""
    folder = path if path.is_dir() else path.parent
    if folder.parent.name == FRAMES_FOLDER and path != folder:
        return folder.parent.parent
    if folder.name.lower() in _LABEL_FOLDERS:
        is_whole_export = path == folder and child(folder, "images") is not None
        return folder if is_whole_export else folder.parent
    return _without_wrappers(folder)


def _without_wrappers(folder: Path) -> Path:
    """Descends through folders that hold only one folder, as unpacking an archive often leaves."""
    while True:
        inside = entries(folder)
        if len(inside) != 1 or not inside[0].is_dir() or inside[0].is_symlink():
            return folder
        folder = inside[0]


def _is_coco_benchmark(dataset: Dataset) -> bool:
    return dataset.skeleton.names == COCO.names and not dataset.model_labelled and _has_coco_photos(dataset)


def _has_coco_photos(dataset: Dataset) -> bool:
    """Tells whether all photos have the names, ids and sizes of those in the COCO benchmark."""
    for split in dataset.splits.values():
        if split.sizes.max() > _COCO_LONGEST_SIDE:
            return False
        for file, photo_id in zip(split.files.tolist(), split.photo_ids.tolist(), strict=True):
            name = _COCO_PHOTO.search(file)
            if name is None or str(int(name[1])) != str(photo_id):
                return False
    return True


def _without_unlabelled_photos(dataset: Dataset, reading: Reading) -> Dataset:
    """Decides whether the photos without labels show nobody or are not labelled yet, and notes which.

    A few are kept as photos of nobody. Many are left out, since they would teach subjects as background.
    """
    unknown = reading.maybe_unlabelled
    is_skipped = reading.unlabelled_photos == "skip"
    if not unknown or (_has_coco_photos(dataset) and not is_skipped):  # half of COCO's photos show nobody
        return dataset
    total = sum(len(split) for split in dataset.splits.values())
    names = examples(sorted(Path(file).name for file in unknown))
    without_labels = f"{len(unknown):,} of {counted(total, 'photo')} without labels ({names})"
    subject = dataset.subject or "subject"
    if not is_skipped and len(unknown) <= max(USUAL_EMPTY_COUNT, USUAL_EMPTY_SHARE * total):
        reading.notes.append(
            f"Took {without_labels} to show no {subject}. "
            f"If nobody labelled them yet, write `unlabelled_photos: skip` in {SKELETON_FILE}."
        )
        return dataset
    note = f"Left out {without_labels}, as not labelled yet."
    if not is_skipped:
        note += f" If they show no {subject}, write `unlabelled_photos: empty` in {SKELETON_FILE}."
    reading.notes.append(note)
    return _leave_out(dataset, unknown)


def _leave_out(dataset: Dataset, files: set[str]) -> Dataset:
    """Moves these photos to their split's `left_out`, and drops any split that has no others."""
    splits = {}
    for name, split in dataset.splits.items():
        dropped = np.array([file in files for file in split.files.tolist()])
        left_out = zip(split.files[dropped].tolist(), split.photo_ids[dropped].tolist(), strict=True)
        if not dropped.all():
            splits[name] = replace(select_photos(split, ~dropped), left_out=(*split.left_out, *left_out))
    return replace(dataset, splits=splits)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Pauses the garbage collector, which would scan millions of parsed containers over and over."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
