"""Finds where a YOLO set keeps each split's photos, and each photo's label file."""

import os
from pathlib import Path, PurePosixPath
from typing import Any

from posekit.core.words import counted
from posekit.datasets.folder import (
    MAX_DEPTH,
    SPLITS,
    child,
    entries,
    folded,
    split_named,
    stem_and_suffix,
    walk,
)
from posekit.datasets.label_files import read_lines
from posekit.datasets.photo_finder import Wanted
from posekit.datasets.reading import Reading
from posekit.media.file_names import natural_order
from posekit.media.photos import PHOTO_SUFFIXES

LabelFiles = dict[str, Path | None]
"""Each photo's label file, if it has one."""

_NOT_LABELS = ("classes", "labels", "readme", "license", "train", "val", "valid", "test")
"""The stems of text files that often lie among label files."""
_OTHER_KEYS = ("path", "names", "nc", "kpt_shape", "kpt_names", "kpt_oks_sigmas", "flip_idx", "download")
"""The keys of a YOLO YAML that never name photos."""


def find_splits(reading: Reading, file: Path | None, settings: dict[str, Any]) -> dict[str, LabelFiles]:
    """Lists the photos of each split, and warns of the labels that this leaves unused."""
    if file and ("train" in settings or not image_folders(reading.root)):
        splits = _splits_in_yaml(reading, file, settings)
    else:
        splits = _splits_in_folders(reading)
    for split, photos in list(splits.items()):
        if photos and not any(photos.values()) and reading.unlabelled_photos != "empty":
            folder = Path(next(iter(photos))).parent
            how_many = counted(len(photos), f"{split} photo")
            cause = f"There is no label file for the {how_many}, so that split is left out."
            reading.warn(folder, cause, "Put their label files in the `labels` folder of the same name.")
            del splits[split]
    used_labels = {label for photos in splits.values() for label in photos.values() if label}
    _warn_of_unused_labels(reading, used_labels)
    return splits


def image_folders(root: Path) -> list[Path]:
    """Lists the `images` folders that have `labels` beside them."""
    parents = [root, *(entry for entry in entries(root) if entry.is_dir())]
    folders = [child(parent, "images") for parent in parents if child(parent, "labels")]
    return [images for images in folders if images is not None]


def locate(folder: Path, stated_root: str, entry: str) -> tuple[Path | None, bool]:
    """Finds a split's folder or list file, and tells whether it is exactly where the YAML says.

    `folder` is the YAML's own, `stated_root` is its `path`, and `entry` is the value of a key like `train`.
    """
    root = stated_root.replace("\\", "/")
    entry = entry.replace("\\", "/")
    bases = [folder / root] if (folder / root).is_dir() else []
    if ".." in entry or Path(entry).is_absolute():  # such an entry may be right despite a stale `path`
        bases.append(folder)
    for base in bases:
        place = Path(os.path.normpath(base / entry))
        if place.exists():
            return place, True
    # `path` and absolute entries are often those of another machine, so try ever shorter ends of them.
    root_parts = [part for part in PurePosixPath(root).parts if part not in ("..", "/")]
    parts = [part for part in PurePosixPath(entry).parts if part not in ("..", "/")]
    attempts = [[*root_parts[start:], *parts] for start in range(len(root_parts))]
    attempts += [parts[start:] for start in range(max(1, len(parts) - 1))]
    for attempt in attempts:
        found = _in_any_case(folder, attempt)
        if found is not None:
            return found, False
    return None, False


def _in_any_case(folder: Path, parts: list[str]) -> Path | None:
    """Follows a path down from `folder`, matching each part in any letter case."""
    place: Path | None = folder
    for part in parts:
        place = child(place, part) if place and place.is_dir() else None
    return place


def _splits_in_yaml(reading: Reading, file: Path, settings: dict[str, Any]) -> dict[str, LabelFiles]:
    splits = {split: _named_photos(reading, file, settings, split, split) for split in SPLITS}
    for split in ("val", "test"):
        if splits[split] and splits[split] == splits["train"]:
            reading.notes.append(f"Left out the {split} split, which only repeats the training photos.")
            splits[split] = {}
    # CVAT uses its subsets' names as keys, and users add their own. Those that name a split come first.
    further_keys = [key for key in settings if key not in (*SPLITS, *_OTHER_KEYS)]
    for key in sorted(further_keys, key=lambda key: split_named(key) in (None, "train")):
        split = split_named(key) or "train"
        taken = {photo for photos in splits.values() for photo in photos}
        photos = _named_photos(reading, file, settings, key, split)
        photos = {photo: label for photo, label in photos.items() if photo not in taken}
        if any(photos.values()):
            splits[split] |= photos
            reading.notes.append(f"Read the {counted(len(photos), 'photo')} of `{key}` as {split}.")
    return splits


def _named_photos(reading: Reading, file: Path, settings: dict[str, Any], key: str, split: str) -> LabelFiles:
    """Lists the photos that one key of the YAML names, by one folder or list file or by several."""
    given = settings.get(key) or []
    if not isinstance(given, list):
        given = [given]
    photos: LabelFiles = {}
    names_a_split = split_named(key) is not None
    for entry in given:
        if entry in ("null", "~") or not (key in SPLITS or _may_be_path(entry)):
            continue
        place, is_as_written = locate(file.parent, settings.get("path") or ".", entry)
        if place is None:
            if key == "train":
                reading.fail(file, f"`train` names {entry}, which is missing.", "Correct the path.")
            elif names_a_split:  # Roboflow names all three, however many it exports
                reading.notes.append(f"Left out the {split} photos in {entry}, which is missing.")
            continue
        if not names_a_split and not _may_hold_photos(place, reading.root):
            continue
        if not place.is_relative_to(reading.root):
            reading.notes.append(f"Read `{key}` from {place}, outside the data folder, as {file.name} says.")
        elif not is_as_written:
            reading.notes.append(
                f"The paths in {file.name} don't exist as written, and were found beside it."
            )
        photos |= _in_folder(reading, place) if place.is_dir() else _in_list(reading, place, split)
    return photos


def _may_be_path(value: Any) -> bool:
    return isinstance(value, str) and 0 < len(value.strip("./\\")) < 250


def _may_hold_photos(place: Path, root: Path) -> bool:
    """Tells whether the path under a user's own key leads to photos, and not to a list of classes, say."""
    if place.is_dir():
        return place.is_relative_to(root) or "images" in folded(str(place))
    lines = read_lines(place) if place.suffix == ".txt" else []
    return any(stem_and_suffix(line.strip())[1] in PHOTO_SUFFIXES for line in lines)


def _splits_in_folders(reading: Reading) -> dict[str, LabelFiles]:
    """Reads images/<split>, <split>/images, or plain images. Labelled photos of no split are train."""
    splits: dict[str, LabelFiles] = {}
    others = []
    for folder in image_folders(reading.root):
        named = [inner for inner in entries(folder) if inner.is_dir() and split_named(inner.name)]
        is_one_split = not named and (folder.parent == reading.root or split_named(folder.parent.name))
        if not is_one_split:
            others.append(folder)
        parts = [folder] if is_one_split else named
        for part in parts:
            splits.setdefault(reading.split_of(part), {}).update(_in_folder(reading, part))

    taken = {photo for photos in splits.values() for photo in photos}
    for folder in others:
        photos = _in_folder(reading, folder, reports_missing=False)
        photos = {photo: label for photo, label in photos.items() if photo not in taken}
        labelled_folders = {Path(photo).parent for photo, label in photos.items() if label}
        photos = {photo: label for photo, label in photos.items() if Path(photo).parent in labelled_folders}
        if photos:
            splits.setdefault("train", {}).update(photos)
            reading.notes.append(
                f"Read {counted(len(photos), 'photo')} of no split in {reading.relative(folder)} as train."
            )
    return splits


def _label_folder(photos: Path) -> Path:
    """Finds a folder's labels by turning the last `images` of its path into `labels`, or else in itself."""
    for images in (photos, *photos.parents):
        if folded(images.name) == "images":
            labels = child(images.parent, "labels")
            return labels / photos.relative_to(images) if labels else photos
    return photos


def _files(folder: Path, suffixes: frozenset[str], depth: int = MAX_DEPTH) -> list[tuple[str, str]]:
    """Lists each file with the key that a photo shares with its label file."""
    files = []
    for inner, names in walk(folder, depth):
        for name in sorted(names, key=natural_order):
            stem, suffix = stem_and_suffix(name)
            if suffix in suffixes:
                subfolder = inner[len(str(folder)) :]
                key = folded(f"{subfolder}/{stem}")
                files.append((key, os.sep.join([inner, name])))  # noqa: PTH118
    return files


def _label_files(photos: Path, depth: int = MAX_DEPTH) -> dict[str, Path]:
    """Lists the label files for a folder of photos, by the key that `_files` gives."""
    folder = _label_folder(photos)
    files = _files(folder if folder.is_dir() else photos, frozenset({".txt"}), depth)
    return {key: Path(file) for key, file in files}


def _is_label_file(name: str) -> bool:
    return name.lower().endswith(".txt") and folded(name).split(".")[0] not in _NOT_LABELS


def _in_folder(reading: Reading, folder: Path, reports_missing: bool = True) -> LabelFiles:
    """Pairs a folder's photos with their label files, and reports label files whose photo is missing."""
    if folded(folder.name) != "images" and (images := child(folder, "images")):
        folder = images
    photos = _files(folder, PHOTO_SUFFIXES)
    labels = _label_files(folder)
    for key in sorted(labels.keys() - {key for key, _ in photos}):
        if reports_missing and _is_label_file(labels[key].name):
            reading.fail(
                labels[key], f"Its photo is missing from {folder}.", "Restore it, or remove its labels."
            )
    return {file: labels.get(key) for key, file in photos}


def _in_list(reading: Reading, file: Path, split: str) -> LabelFiles:
    """Pairs the photos that a text file lists, one on each line, with their label files."""
    lines = [(number, line.strip()) for number, line in enumerate(read_lines(file), start=1) if line.strip()]
    wanted = [Wanted(name, file.parent, split) for _, name in lines]
    all_found = reading.photos.find_all(wanted, [file.parent])
    photos: LabelFiles = {}
    labels: dict[Path, dict[str, Path]] = {}
    for (number, name), found in zip(lines, all_found, strict=True):
        if found.file is None:
            cause = found.doubt or f"The photo {name!r} is missing."
            reading.fail(file, f"line {number}: {cause}", "Restore it, or remove the line.")
            continue
        photo = Path(found.file)
        if photo.parent not in labels:
            labels[photo.parent] = _label_files(photo.parent, depth=0)
        photos[found.file] = labels[photo.parent].get(folded(f"/{photo.stem}"))
    return photos


def _warn_of_unused_labels(reading: Reading, used: set[Path]) -> None:
    reported = {fault.file for fault in reading.faults}
    for top in _label_roots(reading.root, used):
        for folder, names in walk(top):
            files = [Path(folder, name) for name in names if _is_label_file(name)]
            if unused := [file for file in files if file not in used and str(file) not in reported]:
                reading.warn(
                    folder,
                    f"Left out {counted(len(unused), 'label file')} there with no photo in any split.",
                    "Name their photos in the YAML, and keep `labels` laid out like `images`.",
                )


def _label_roots(root: Path, used: set[Path]) -> list[Path]:
    """Lists the `labels` folders that lie beside `images`, or at most three levels above a used label."""
    roots = {child(images.parent, "labels") or images for images in image_folders(root)}
    for folder in {label.parent for label in used}:
        nearest = (folder, *folder.parents)[:3]
        roots.update(above for above in nearest if folded(above.name) == "labels")
    return sorted(roots)
