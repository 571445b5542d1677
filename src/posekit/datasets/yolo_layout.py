"""Where a YOLO set keeps each split's photos, and each photo's label file."""

import os
from pathlib import Path, PurePosixPath
from typing import Any

from posekit.core.errors import PosekitError
from posekit.datasets.faults import Fault
from posekit.datasets.folder import (
    MAX_DEPTH,
    child,
    entries,
    folded,
    split_named,
    stem_and_suffix,
    walk,
)
from posekit.datasets.label_files import read_lines
from posekit.datasets.reading import Reading
from posekit.media.file_names import natural_order
from posekit.media.photos import PHOTO_SUFFIXES

LabelledPhotos = dict[str, Path | None]
"""Each photo's label file, if it has one."""

_NOT_LABELS = ("classes", "labels", "readme", "license", "train", "val", "valid", "test")


def splits_in_yaml(reading: Reading, file: Path, settings: dict[str, Any]) -> dict[str, LabelledPhotos]:
    splits: dict[str, LabelledPhotos] = {}
    for split, given in ((split, settings.get(split) or []) for split in ("train", "val", "test")):
        photos: LabelledPhotos = {}
        for entry in given if isinstance(given, list) else [given]:
            if entry in ("null", "~"):
                continue
            if (place := _locate(file.parent, settings.get("path") or ".", entry)) is not None:
                photos |= _in_folder(reading, place) if place.is_dir() else _in_list(reading, place, split)
            elif split == "train":
                reading.faults.append(
                    Fault(str(file), f"`train` names {entry}, which is missing.", "Correct the path.")
                )
            else:  # Roboflow names all three, however many it exports
                reading.notes.append(f"Left out the {split} photos in {entry}, which is missing.")
        if photos and split != "train" and photos == splits["train"]:
            reading.notes.append(f"Left out the {split} split, which only repeats the training photos.")
        else:
            splits[split] = photos
    return splits


def splits_in_folders(reading: Reading) -> dict[str, LabelledPhotos]:
    """Without a YAML: images/<split>, <split>/images, or plain images."""
    splits: dict[str, LabelledPhotos] = {}
    for folder in image_folders(reading.root):
        named = [inner for inner in entries(folder) if inner.is_dir() and split_named(inner.name)]
        for part in named or [folder]:
            splits.setdefault(reading.split_of(part), {}).update(_in_folder(reading, part))
    return splits


def image_folders(root: Path) -> list[Path]:
    """The `images` folders that have `labels` beside them."""
    parents = [root, *(entry for entry in entries(root) if entry.is_dir() and split_named(entry.name))]
    return [images for parent in parents if child(parent, "labels") and (images := child(parent, "images"))]


def _locate(folder: Path, stated_root: str, entry: str) -> Path | None:
    """Beside the YAML if possible: `path` and absolute entries are often those of another machine."""
    root, entry = Path(stated_root.replace("\\", "/")), entry.replace("\\", "/")
    parts = [part for part in PurePosixPath(entry).parts if part not in ("..", "/")]
    nearby = [parts[start:] for start in range(max(1, len(parts) - 1))]
    if not root.is_absolute() and ".." not in root.parts:
        nearby.insert(0, [*root.parts, *parts])
    for path in nearby:
        place: Path | None = folder
        for part in path:
            place = child(place, part) if place and place.is_dir() else None
        if place:
            return place
    elsewhere = (Path(os.path.normpath(base / entry)) for base in (folder / root, folder))
    return next((place for place in elsewhere if place.exists()), None)


def _label_folder(photos: Path) -> Path:
    """The last `images` of the path becomes `labels`; failing that, labels lie beside their photos."""
    for images in (photos, *photos.parents):
        if folded(images.name) == "images":
            labels = child(images.parent, "labels")
            return labels / photos.relative_to(images) if labels else photos
    return photos


def _files(folder: Path, suffixes: frozenset[str], depth: int = MAX_DEPTH) -> list[tuple[str, str]]:
    """Each file, with the key that a photo shares with its label file."""
    return [
        (folded(f"{inner[len(str(folder)) :]}/{stem}"), os.sep.join([inner, name]))  # noqa: PTH118
        for inner, names in walk(folder, depth)
        for name in sorted(names, key=natural_order)
        for stem, suffix in [stem_and_suffix(name)]
        if suffix in suffixes
    ]


def _label_files(photos: Path, depth: int = MAX_DEPTH) -> dict[str, Path]:
    folder = _label_folder(photos)
    return {
        key: Path(file)
        for key, file in _files(folder if folder.is_dir() else photos, frozenset({".txt"}), depth)
    }


def _in_folder(reading: Reading, folder: Path) -> LabelledPhotos:
    if folded(folder.name) != "images" and (images := child(folder, "images")):
        folder = images
    photos, labels = _files(folder, PHOTO_SUFFIXES), _label_files(folder)
    for key in sorted(labels.keys() - {key for key, _ in photos}):
        if folded(labels[key].name).split(".")[0] not in _NOT_LABELS:
            cause = f"Its photo is missing from {folder}."
            reading.faults.append(Fault(str(labels[key]), cause, "Restore it, or remove its labels."))
    return {file: labels.get(key) for key, file in photos}


def _in_list(reading: Reading, file: Path, split: str) -> LabelledPhotos:
    photos: LabelledPhotos = {}
    labels: dict[Path, dict[str, Path]] = {}
    for number, line in enumerate(read_lines(file), start=1):
        if not (name := line.strip()):
            continue
        with reading.noting_faults(file, f"line {number}"):
            if (found := reading.photos.find(name, file.parent, split)) is None:
                raise PosekitError(f"The photo {name!r} is missing. Restore it, or remove the line.")
            photo = Path(found)
            if photo.parent not in labels:
                labels[photo.parent] = _label_files(photo.parent, depth=0)
            photos[found] = labels[photo.parent].get(folded(f"/{photo.stem}"))
    return photos
