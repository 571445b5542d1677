"""Recognising a data set's format, and reading it."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from posekit.core.skeleton import DEFAULT_SIGMA
from posekit.datasets.dataset import Dataset
from posekit.datasets.faults import refusal
from posekit.datasets.figures import cached_figures
from posekit.datasets.folder import child, entries
from posekit.datasets.formats import holds_labels, read_any_format
from posekit.datasets.named_skeletons import BENCHMARKS, numbered_names
from posekit.datasets.reading import Reading
from posekit.datasets.skeleton_file import SKELETON_FILE, with_skeleton_file

_LABEL_FOLDERS = ("annotations", "annotation", "annot", "labels", "mpii_human_pose_v1_u12_2")


def load_dataset(
    path: str | os.PathLike[str],
    category: str | None = None,
    skeleton_file: Path | None = None,
    bystanders: bool = False,
    *,
    needs_photos: bool = True,
) -> Dataset:
    """Read a folder, a label file, or "figures". Raises a PosekitError that lists every fault.

    `bystanders` says that some people in the photos have no labels. Without `needs_photos` a photo may be
    missing or damaged. Its `files` entry is then the labels' own name, and its size the stated one, or 0.
    """
    dataset, reading = read_despite_faults(path, category, skeleton_file, bystanders, needs_photos)
    reading.raise_faults()
    assert dataset is not None
    return dataset


def read_despite_faults(
    path: str | os.PathLike[str],
    category: str | None,
    skeleton_file: Path | None,
    bystanders: bool,
    needs_photos: bool = True,
) -> tuple[Dataset | None, Reading]:
    """As much as could be read, and the reading with its faults."""
    # A folder of that name may hold the user's own labels, or only the figures of their paper.
    generated = Path(path) == Path("figures") and not holds_labels(Path(path))
    path = cached_figures() if generated else Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100
    dataset, reading = None, Reading(path, category, needs_photos)
    with reading.noting_faults(path), _collector_paused():
        if not path.exists():
            raise refusal(path, "It does not exist.", "Name a data folder or a label file.")
        reading.root = _root_of(path)
        dataset = read_any_format(reading, None if path.is_dir() else path)
        if skeleton_file := skeleton_file or child(reading.root, SKELETON_FILE):
            with reading.noting_faults(skeleton_file):
                dataset = with_skeleton_file(dataset, Path(skeleton_file))
        if bystanders:
            splits = {name: replace(split, everyone_labelled=False) for name, split in dataset.splits.items()}
            dataset = replace(dataset, splits=splits)
        dataset = replace(dataset, notes=[*dict.fromkeys(reading.notes), *_skeleton_notes(dataset)])
    return dataset, reading


def _root_of(path: Path) -> Path:
    folder = path if path.is_dir() else path.parent
    if folder.name.lower() in _LABEL_FOLDERS:
        return folder.parent if path != folder or child(folder, "images") is None else folder
    while len(inside := entries(folder)) == 1 and inside[0].is_dir() and not inside[0].is_symlink():
        folder = inside[0]  # an unpacked archive's wrapper
    return folder


def _skeleton_notes(dataset: Dataset) -> Iterator[str]:
    if not dataset.skeleton.can_mirror:
        yield (
            "Mirroring is off, since nothing says which keypoints swap sides. "
            "To turn it on, give `flip_pairs` or left and right `names` in a skeleton.yaml."
        )
    count = len(dataset.skeleton)
    for name, known in BENCHMARKS.items():
        if len(known) == count and list(dataset.skeleton.names) == numbered_names(count):
            yield f"The keypoints have no names. If they are {name.upper()}'s, add --skeleton {name}."
    if set(dataset.skeleton.sigmas) == {DEFAULT_SIGMA}:
        yield f"OKS uses the default sigma of {DEFAULT_SIGMA} for every keypoint."


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Parsed labels are millions of containers without a cycle, which it would scan over and over."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
