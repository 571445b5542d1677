"""Finds the photos that labels name, often by paths of another machine or by bare names.

Photos with the same name in different folders are *namesakes*. A label file's *home* is the nearest folder,
from its own upwards, that has photos somewhere below it. An *ending* is the last few folders of a path.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from posekit.datasets.clips import UPLOAD_PREFIX
from posekit.datasets.folder import folded, split_named, stem_and_suffix, walk
from posekit.media.photos import PHOTO_SUFFIXES

Parts = tuple[str, ...]
"""A path's folder names, normalised by `folded`."""

_MANY_NAMESAKES = 8
"""With more namesakes than this, the likely ones are looked up by folder first.

Every clip of a large set has a frame_000000, and comparing each with all would take quadratic time.
"""


class Wanted(NamedTuple):
    """A photo to find, under the name that a label file gives it."""

    name: str
    label_folder: Path
    split: str
    is_upload: bool = False
    """True if a server may have rewritten the name."""


class Found(NamedTuple):
    """The outcome of one search. `file` is None if it failed."""

    file: str | None
    doubt: str = ""
    """Why no file was chosen, if the photo is not simply missing."""
    is_renamed: bool = False
    """True if the name matched only after a server's renaming of uploads was undone."""


class _Candidate(NamedTuple):
    folder: str
    name: str

    @property
    def file(self) -> str:
        return os.sep.join(self)  # noqa: PTH118  (a Path for each of COCO's photos takes seconds)


class PhotoFinder:
    """Looks for photos under `root`. A missing photo is never replaced by its namesake from elsewhere."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._namesakes_by_place: dict[str, dict[tuple[str, Parts], list[_Candidate]]] = {}

    def find_all(self, wanted: Sequence[Wanted], label_folders: Iterable[Path]) -> list[Found]:
        """Finds each wanted photo.

        Pass all names at once, with the folders of all label files: those help to tell namesakes apart.
        """
        paths = [_parts(photo.name) or ("",) for photo in wanted]
        named_folders = {ending for folder in {path[:-1] for path in paths} for ending in _endings(folder)}
        homes = {folder: self._home(folder) for folder in label_folders}
        all_homes = set(homes.values())

        def find(photo: Wanted, path: Parts) -> Found:
            file = self._as_written(photo)
            if file is not None:
                return Found(file)
            folders, name = path[:-1], path[-1]
            home = homes[photo.label_folder]
            for namesakes, is_renamed in self._searches(name, folders, home, photo.is_upload):
                candidates = [
                    candidate
                    for candidate in namesakes
                    if self._fits(candidate.folder, folders, photo.split, named_folders)
                    and not _belongs_elsewhere(self._folders[candidate.folder], home, all_homes)
                ]
                if candidates:
                    return self._likeliest(candidates, photo, home)._replace(is_renamed=is_renamed)
            return Found(None)

        return _without_shared_files(wanted, paths, list(map(find, wanted, paths, strict=True)))

    @cached_property
    def _files_in(self) -> dict[str, list[str]]:
        return dict(walk(self.root))

    @cached_property
    def _by_stem(self) -> dict[str, list[_Candidate]]:
        photos = defaultdict(list)
        for folder, names in self._files_in.items():
            for name in names:
                stem, suffix = stem_and_suffix(name)
                if suffix in PHOTO_SUFFIXES:
                    photos[folded(stem)].append(_Candidate(folder, name))
        return photos

    @cached_property
    def _by_upload_name(self) -> dict[str, list[_Candidate]]:
        photos = defaultdict(list)
        for namesakes in self._by_stem.values():
            for photo in namesakes:
                # This is Django's rule for the names of uploaded files.
                upload_name = re.sub(r"[^-\w.]", "", folded(photo.name).strip().replace(" ", "_"))
                photos[upload_name].append(photo)
        return photos

    @cached_property
    def _folders(self) -> dict[str, Parts]:
        """The folders that hold photos, each with its path below the root."""
        folders = {photo.folder for namesakes in self._by_stem.values() for photo in namesakes}
        return {folder: _parts(os.path.relpath(folder, self.root)) for folder in folders}

    @cached_property
    def _folder_endings(self) -> set[Parts]:
        """The endings of all folders that hold photos, or that are empty and so may have lost them."""
        parents = {Path(folder).parent for folder in self._files_in}
        emptied = [
            _parts(os.path.relpath(folder, self.root))
            for folder, names in self._files_in.items()
            if not names and Path(folder) not in parents
        ]
        return {ending for folder in (*self._folders.values(), *emptied) for ending in _endings(folder)}

    @cached_property
    def _split_of_folder(self) -> dict[str, str | None]:
        return {folder: split_named("/".join(parts)) for folder, parts in self._folders.items()}

    @cached_property
    def _splits(self) -> set[str | None]:
        return set(self._split_of_folder.values())

    @cached_property
    def _folders_above_photos(self) -> set[Parts]:
        return {parts[:depth] for parts in self._folders.values() for depth in range(len(parts) + 1)}

    def _home(self, label_folder: Path) -> Parts:
        """Finds the nearest folder, from the label file's upwards, that has photos somewhere in it."""
        parts = _parts(os.path.relpath(label_folder, self.root))
        while parts and parts not in self._folders_above_photos:
            parts = parts[:-1]
        return parts

    def _as_written(self, photo: Wanted) -> str | None:
        """Finds a photo whose path is right as it stands, from the label file's folder or from the root."""
        name = photo.name.replace("\\", "/")
        if "/" not in name:
            return None
        paths = (os.path.normpath(base / name) for base in (photo.label_folder, self.root))
        return next(filter(os.path.isfile, paths), None)

    def _named(self, name: str) -> list[_Candidate]:
        stem, suffix = stem_and_suffix(name)
        if suffix not in PHOTO_SUFFIXES:  # CVAT names a video's frames without a suffix
            return self._by_stem.get(name, [])
        return [photo for photo in self._by_stem.get(stem, ()) if photo.name.lower().endswith(suffix)]

    def _searches(
        self, name: str, folders: Parts, home: Parts, is_upload: bool
    ) -> Iterator[tuple[list[_Candidate], bool]]:
        """Yields ever wider lists of photos that a name may mean, each with whether they were renamed."""
        stem = stem_and_suffix(name)[0]
        namesakes = self._by_stem.get(stem) or self._by_stem.get(name, [])
        if len(namesakes) > _MANY_NAMESAKES:
            yield self._nearest_namesakes(name, folders, home), False
        yield self._named(name), False
        if is_upload:
            original = UPLOAD_PREFIX.sub("", name)
            yield self._named(original) or self._by_upload_name.get(original, []), True

    def _nearest_namesakes(self, name: str, folders: Parts, home: Parts) -> list[_Candidate]:
        """Looks up the namesakes in the named folders or in `home`, whichever are fewer."""
        if name not in self._namesakes_by_place:
            self._namesakes_by_place[name] = defaultdict(list)
            for photo in self._named(name):
                parts = self._folders[photo.folder]
                for cut in range(len(parts) + 1):
                    self._namesakes_by_place[name]["under", parts[:cut]].append(photo)
                    self._namesakes_by_place[name]["ends", parts[cut:]].append(photo)
        places = self._namesakes_by_place[name]
        ending = next((ending for ending in _endings(folders) if places.get(("ends", ending))), ())
        return min(places.get(("ends", ending), []), places.get(("under", home), []), key=len)

    def _fits(self, folder: str, named: Parts, split: str, named_folders: set[Parts]) -> bool:
        """Tells whether a photo in `folder` can be the one that the labels place in `named`."""
        actual = self._folders[folder]
        shared = _shared_ending(actual, named)
        if shared < len(named):
            has_better_folder = named[-shared - 1 :] in self._folder_endings
            is_named_by_others = shared < len(actual) and actual[-shared - 1 :] in named_folders
            if has_better_folder or is_named_by_others:
                return False
        if shared > 0 or split not in self._splits:
            return True
        # The split has a folder of its own, so the photo can't be in another split's.
        return self._split_of_folder[folder] in (split, None)

    def _likeliest(self, candidates: list[_Candidate], photo: Wanted, home: Parts) -> Found:
        """Chooses the best candidate, or none if the best two tie."""

        def likelihood(candidate: _Candidate) -> tuple[int, ...]:
            """Lists the clues in a candidate's favour, the strongest first."""
            folder = self._folders[candidate.folder]
            return (
                _shared_ending(_parts(candidate.folder), _parts(photo.name)[:-1]),
                self._split_of_folder[candidate.folder] == photo.split,
                folder[: len(home)] == home,
                photo.name.endswith(candidate.name),
                "images" in folder,
                -len(folder),
            )

        if len(candidates) == 1:
            return Found(candidates[0].file)
        first, second, *_ = sorted(candidates, key=likelihood, reverse=True)
        if likelihood(first) == likelihood(second):
            return Found(None, f"{photo.name!r} could be {first.file} or {second.file}.")
        return Found(first.file)


def _parts(path: str) -> Parts:
    return tuple(part for part in folded(path).split("/") if part not in ("", ".", ".."))


def _endings(parts: Parts) -> list[Parts]:
    """Lists the endings of a path, the longest first."""
    return [parts[start:] for start in range(len(parts))]


def _shared_ending(first: Parts, second: Parts) -> int:
    """Counts the parts at the end of two paths that are the same."""
    count = 0
    while count < min(len(first), len(second)) and first[-count - 1] == second[-count - 1]:
        count += 1
    return count


def _belongs_elsewhere(folder: Parts, home: Parts, all_homes: set[Parts]) -> bool:
    """Tells whether a folder is in another label file's home, as when two exports lie side by side."""
    if folder[: len(home)] == home:
        return False
    above = (folder[:depth] for depth in range(1, len(folder) + 1))
    return any(other in all_homes and other != home[: len(other)] for other in above)


def _without_shared_files(wanted: Sequence[Wanted], paths: list[Parts], found: list[Found]) -> list[Found]:
    """Settles the cases in which names with different folders were matched to the same file.

    The name whose folders fit the file best keeps it. If two fit equally well, neither does.
    """
    claims = defaultdict(list)
    for entry, result in enumerate(found):
        if result.file is not None:
            claims[result.file].append(entry)
    for file, entries in claims.items():
        if len(entries) == 1:
            continue
        actual = _parts(file)[:-1]
        shared = {entry: _shared_ending(actual, paths[entry][:-1]) for entry in entries}
        best = max(entries, key=lambda entry: (shared[entry], len(paths[entry])))
        for entry in entries:
            folder, best_folder = paths[entry][:-1], paths[best][:-1]
            if _shared_ending(folder, best_folder) == min(len(folder), len(best_folder)):
                continue  # one path is an ending of the other, so both may mean this file
            found[entry] = Found(None)
            if shared[entry] == shared[best]:
                doubt = f"{file} could be {wanted[best].name!r} or {wanted[entry].name!r}."
                found[entry] = found[best] = Found(None, doubt)
    return found
