"""Turns the label files' mentions of photos into the photos of a split, each of them once."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

import numpy as np

from posekit.core.arrays import Array
from posekit.core.words import counted
from posekit.datasets.cleaning import BOX
from posekit.datasets.photo_finder import Wanted
from posekit.datasets.reading import Reading, examples

_INT64_DIGITS = 18
"""Any number of this many digits fits in an int64."""


class Status(Enum):
    """What the labels say about whether anybody has labelled a photo."""

    DONE = auto()
    """Somebody has labelled it. If it has no subject, it is a photo of nobody."""
    UNKNOWN = auto()
    """The labels don't say. If it has no subject, it may be empty or not labelled yet."""
    PROBABLY_NOT_DONE = auto()
    """If it has no subject it is left out, like the many frames of a video that nobody opened."""
    NOT_DONE = auto()
    """Its labelling is unfinished. It is left out, with whatever labels it has."""
    FAULTY = auto()
    """Its labels are wrong. It is left out, and its reader has said why."""


@dataclass(slots=True)
class PhotoEntry:
    """A label file's mention of a photo."""

    name: str
    source: Path
    """The label file."""
    split: str
    id: int | str | None = None
    size: Sequence[float] = (0.0, 0.0)
    """The width and height that the labels state, or zeros."""
    status: Status = Status.DONE
    is_upload: bool = False
    """True if the photo was uploaded to a server, which may have changed its name."""
    file: str | None = None
    """The photo's path. A reader that knows it gives it, and `locate` fills in the others."""
    doubt: str = ""
    """Why `locate` chose no file, if the photo is not simply missing."""


def locate(reading: Reading, entries: Sequence[PhotoEntry]) -> None:
    """Finds the files of the entries that have none yet."""
    folders = {source: source.parent for source in {entry.source for entry in entries}}
    entries = [entry for entry in entries if entry.file is None]
    if not entries:
        return
    wanted = [Wanted(entry.name, folders[entry.source], entry.split, entry.is_upload) for entry in entries]
    renamed = []
    for entry, found in zip(entries, reading.photos.find_all(wanted, set(folders.values())), strict=True):
        entry.file = found.file
        entry.doubt = found.doubt
        if found.file and found.is_renamed:
            renamed.append((entry.name, Path(found.file).name))
    if renamed:
        upload, original = renamed[0]
        reading.notes.append(
            f"Matched {counted(len(renamed), 'upload')} to the original photos by name, "
            f"such as {upload!r} to {original!r}."
        )


def group_by_photo(entries: Sequence[PhotoEntry], split: str) -> dict[str, list[int]]:
    """Lists the entries of each of a split's photos. A missing photo goes by the labels' name for it."""
    photos = defaultdict(list)
    first_source_of_name: dict[str, Path] = {}
    for index, entry in enumerate(entries):
        if entry.split != split:
            continue
        file = entry.file or entry.name
        if entry.file is None:
            first = first_source_of_name.setdefault(entry.name, entry.source)
            if first is not entry.source and first.parent != entry.source.parent:
                file = str(entry.source.parent / entry.name)  # two exports may each have a frame_000000
        photos[file].append(index)
    return photos


def superseded_entries(
    reading: Reading, file: str, labelled: dict[int, tuple[PhotoEntry, Array]], last_wins: bool
) -> list[int]:
    """Decides between several entries that label one photo, and returns the indices of those to drop.

    `labelled` maps each entry's index to the entry and its rows. The subjects of entries in one label file
    are added together, unless `last_wins`. Entries in different files must agree.
    """
    by_source = defaultdict(list)
    for index, (entry, _) in labelled.items():
        by_source[entry.source].append(index)
    dropped = []
    for source, indices in by_source.items():
        if last_wins and len(indices) > 1:
            cause = f"It labels {file} {len(indices)} times, and only the last is used."
            reading.warn(
                source, cause, "Delete the repeated upload, or give different photos different names."
            )
            dropped += indices[:-1]
            del indices[:-1]

    def labels_in(source: Path) -> set[bytes]:
        rows = np.concatenate([labelled[index][1] for index in by_source[source]])
        return {row[BOX.start :].tobytes() for row in rows}

    first, *others = by_source
    for other in others:
        if labels_in(other) != labels_in(first):
            cause = f"It labels {file} differently from {reading.relative(first)}."
            reading.fail(
                other, cause, "Move the older file out of the folder, or name the one that you mean."
            )
        dropped += by_source[other]
    return dropped


def report_missing(reading: Reading, missing: Sequence[PhotoEntry], photo_count: int) -> None:
    """Records an error for each missing photo, or a single one if all `photo_count` photos are missing."""
    all_missing = len(missing) == photo_count and photo_count > 1
    if all_missing and not any(entry.doubt for entry in missing):
        reading.fail(
            missing[0].source,
            f"None of its {len(missing)} photos, such as {missing[0].name!r}, is in {reading.root}.",
            "Put them there (export with the images), or name another split's label file.",
        )
        return
    for entry in missing:
        if entry.doubt:
            reading.fail(entry.source, entry.doubt, "Keep each photo in the folder that the labels name.")
        else:
            cause = f"The photo {entry.name!r} is missing from {reading.root}."
            reading.fail(entry.source, cause, "Restore it, or remove its labels.")


def photo_ids(reading: Reading, entries: Sequence[PhotoEntry], files: Sequence[str]) -> Array:
    """Gives the user's own ids, or else the files' numbers, stems or paths, whichever are unique."""
    given = [entry.id for entry in entries]
    if None not in given:
        if len(set(map(str, given))) == len(given):
            are_numbers = all(isinstance(photo_id, int) and abs(photo_id) < 2**63 for photo_id in given)
            return np.array(given, dtype=np.int64) if are_numbers else np.array([str(name) for name in given])
        sources = list(dict.fromkeys(reading.relative(entry.source) for entry in entries))
        reading.notes.append(f"The photos go by their names, since their ids repeat in {examples(sources)}.")
    return _ids_from_names(files)


def _ids_from_names(files: Sequence[str]) -> Array:
    """Gives the files' stems, as numbers if they are. Where they repeat, more of the path is used."""
    paths = [Path(file) for file in files]
    stems = [path.stem for path in paths]
    are_numbers = all(stem.isdecimal() and len(stem) <= _INT64_DIGITS for stem in stems)
    if are_numbers and len(set(map(int, stems))) == len(stems):
        return np.array([int(stem) for stem in stems])
    names = stems
    for depth in range(1, max(len(path.parts) for path in paths) + 1):
        if len(set(names)) == len(names):
            break
        names = ["/".join(path.parts[-depth:]) for path in paths]
    return np.array(names)
