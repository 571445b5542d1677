"""The files of a data folder, and which of them a label means."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from posekit.core.errors import PosekitError
from posekit.media.file_names import is_clutter
from posekit.media.photos import PHOTO_SUFFIXES

MAX_DEPTH = 8

SPLIT_WORDS = {
    "train": "train", "training": "train", "trainval": "train",
    "val": "val", "valid": "val", "validation": "val", "minival": "val",
    "test": "test", "testing": "test",
}  # fmt: skip


def folded(name: str) -> str:
    """Alike however Windows, macOS or Linux spelled the path."""
    return unicodedata.normalize("NFC", name).lower().replace("\\", "/")


def split_named(name: str) -> str | None:
    """The split that a path names last, as in person_keypoints_val2017.json or valid/labels.json."""
    words = [word for word in re.findall("[a-z]+", name.lower()) if word in SPLIT_WORDS]
    return SPLIT_WORDS[words[-1]] if words else None


def entries(folder: Path) -> list[Path]:
    return sorted(folder / name for name in os.listdir(folder) if not is_clutter(name))  # noqa: PTH208


def child(folder: Path, name: str) -> Path | None:
    """The entry of that name, in any letter case."""
    return next((entry for entry in entries(folder) if folded(entry.name) == folded(name)), None)


def walk(root: Path, depth: int = MAX_DEPTH) -> Iterator[tuple[str, list[str]]]:
    """Each folder with its files' names. Links are followed, as data sets are often made of them."""
    visited = set()
    for folder, folders, files in os.walk(root, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:
            folders.clear()
            continue
        visited.add(real)
        deepest = len(Path(folder).parts) - len(root.parts) >= depth
        folders[:] = [] if deepest else sorted(name for name in folders if not is_clutter(name))
        yield folder, [name for name in files if not is_clutter(name)]


def stem_and_suffix(name: str) -> tuple[str, str]:
    stem, _, suffix = name.rpartition(".")
    return stem, f".{suffix.lower()}"


class PhotoFinder:
    """Labels name photos by paths of another machine, or by bare names; this finds them under `root`."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @cached_property
    def _by_stem(self) -> dict[str, list[tuple[str, str]]]:
        found = defaultdict(list)
        for folder, names in walk(self.root):
            for name in names:
                stem, suffix = stem_and_suffix(name)
                if suffix in PHOTO_SUFFIXES:
                    found[folded(stem)].append((folder, name))
        return found

    @cached_property
    def _split_of_folder(self) -> dict[str, str | None]:
        folders = {folder for photos in self._by_stem.values() for folder, _ in photos}
        return {folder: split_named(os.path.relpath(folder, self.root)) for folder in folders}

    @cached_property
    def _splits(self) -> set[str | None]:
        return set(self._split_of_folder.values())

    @cached_property
    def _folder_names(self) -> set[str]:
        return {folded(Path(folder).name) for folder in self._split_of_folder}

    def find(self, name: str, label_folder: Path, split: str) -> str | None:
        *parents, base = folded(name).split("/")
        if parents and (literal := label_folder / name.replace("\\", "/")).is_file():
            return os.path.normpath(literal)
        stem, suffix = stem_and_suffix(base)
        if suffix in PHOTO_SUFFIXES:
            photos = [photo for photo in self._by_stem.get(stem, ()) if folded(photo[1]) == base]
        else:  # CVAT names a video's frames without a suffix
            photos = self._by_stem.get(base, [])
        # A missing photo must not be replaced by its namesake from another camera or split.
        if parents and parents[-1] in self._folder_names:
            photos = [photo for photo in photos if folded(photo[0]).endswith(f"/{parents[-1]}")]
        elif split in self._splits:
            photos = [photo for photo in photos if self._split_of_folder[photo[0]] in (split, None)]
        if len(photos) > 1:
            photos = self._likeliest(photos, name, label_folder, split)
        return os.sep.join(photos[0]) if photos else None  # noqa: PTH118

    def _likeliest(
        self, photos: list[tuple[str, str]], name: str, label_folder: Path, split: str
    ) -> list[tuple[str, str]]:
        def likelihood(photo: tuple[str, str]) -> tuple[int, ...]:
            path = Path(*photo)
            endings = zip(folded(name).split("/")[::-1], folded(str(path)).split("/")[::-1], strict=False)
            return (
                len([*takewhile(lambda parts: parts[0] == parts[1], endings)]),
                self._split_of_folder[photo[0]] == split,
                path.is_relative_to(label_folder),
                name.endswith(path.name),
                "images" in map(folded, path.relative_to(self.root).parts),
                -len(path.parts),
            )

        first, second, *_ = sorted(photos, key=likelihood, reverse=True)
        if likelihood(first) == likelihood(second):
            raise PosekitError(
                f"{name!r} could be {Path(*first)} or {Path(*second)}. Name its folder in the labels."
            )
        return [first]
