"""Lists the files of a data folder, and reads splits from their names."""

import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from posekit.media.file_names import is_clutter

MAX_DEPTH = 8
SPLITS = ("train", "val", "test")

SPLIT_WORDS = {
    "train": "train", "training": "train", "trainval": "train",
    "val": "val", "valid": "val", "validation": "val", "minival": "val",
    "test": "test", "testing": "test",
}  # fmt: skip


def folded(name: str) -> str:
    """Spells a path the same way, whether Windows, macOS or Linux wrote it."""
    return unicodedata.normalize("NFC", name).lower().replace("\\", "/")


def split_named(name: str) -> str | None:
    """Returns the split that a path names last, as in person_keypoints_val2017.json or valid/labels.json."""
    words = [word for word in re.findall("[a-z]+", name.lower()) if word in SPLIT_WORDS]
    return SPLIT_WORDS[words[-1]] if words else None


def entries(folder: Path) -> list[Path]:
    """Lists a folder's files and subfolders in order, without the hidden ones."""
    return sorted(folder / name for name in os.listdir(folder) if not is_clutter(name))  # noqa: PTH208


def child(folder: Path, name: str) -> Path | None:
    """Finds the entry of that name, in any letter case."""
    return next((entry for entry in entries(folder) if folded(entry.name) == folded(name)), None)


def walk(root: Path, depth: int = MAX_DEPTH) -> Iterator[tuple[str, list[str]]]:
    """Yields each folder with its files' names. Links are followed, as data sets are often made of them."""
    visited = set()
    for folder, folders, files in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        if real in visited:
            folders.clear()
            continue
        visited.add(real)
        deepest = len(Path(folder).parts) - len(root.parts) >= depth
        folders[:] = [] if deepest else sorted(name for name in folders if not is_clutter(name))
        yield folder, [name for name in files if not is_clutter(name)]


def stem_and_suffix(name: str) -> tuple[str, str]:
    """Splits a name at its last dot, with the suffix in lower case. Without a dot, the stem is empty."""
    stem, _, suffix = name.rpartition(".")
    return stem, f".{suffix.lower()}"
