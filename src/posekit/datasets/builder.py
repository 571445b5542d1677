"""From any reader's photos and people to a Split. All formats are cleaned here, and so alike."""

import re
import struct
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from posekit.core.arrays import Array
from posekit.core.errors import PosekitError
from posekit.core.geometry import bounding_boxes, box_sizes
from posekit.core.similarity import AREA_PER_BOX
from posekit.core.skeleton import Skeleton
from posekit.datasets.cache import remembered
from posekit.datasets.dataset import Split
from posekit.datasets.faults import Fault
from posekit.datasets.reading import Reading
from posekit.media.photos import photo_size

MAX_COORDINATE = 1e6
NO_BOX = (0.0, 0.0, 0.0, 0.0)
BODY_MARGIN = 0.08
"""How far a body reaches beyond its joints, as a share of their longer extent."""
LONE_POINT_SIDE = 32.0

VIDEO_FRAME = re.compile(r"frame_\d{6}(\.\w+)?$")
"""As CVAT names the frames of a video, all of which it exports, labelled or not."""

# A person's row: photo, box, area, crowd, then x, y and visibility of each joint.
_PHOTO, _BOX, _AREA, _CROWD, _JOINTS = 0, slice(1, 5), 5, 6, 7


class SplitBuilder:
    def __init__(self, reading: Reading, source: Path, split: str, skeleton: Skeleton) -> None:
        self.reading, self.source, self.split, self.skeleton = reading, source, split, skeleton
        self._label_folder = source.parent
        self._width = _JOINTS + 3 * len(skeleton)
        self._pack = struct.Struct(f"{self._width}d").pack
        self._photo_of_file: dict[str, int] = {}
        self._name_of_file: dict[str, str] = {}
        self._ids: list[int | str | None] = []
        self._stated_sizes: list[tuple[float, float]] = []
        self._needs_people: list[bool] = []
        self._listed_twice: set[int] = set()
        self._missing: dict[int, str] = {}
        self._rows = bytearray()
        self._extras: dict[str, list[Any]] = {}

    def add_photo(
        self,
        name: str,
        photo_id: int | str | None = None,
        size: Sequence[Any] = (0, 0),
        needs_people: bool = False,
    ) -> int:
        """Find the photo that the labels call `name`. `size` is the one that they state, or zeros."""
        stated = (float(size[0] or 0), float(size[1] or 0))
        file = self.reading.find_photo(name, self._label_folder, self.split)
        if file and not self.reading.needs_photos and self._name_of_file.setdefault(file, name) != name:
            file = None  # one stray namesake must not merge the absent photos of several cameras
        photo = self.add_file(file or name, photo_id, stated, needs_people)
        if file is None:
            self._missing[photo] = name
        return photo

    def add_file(
        self,
        file: str,
        photo_id: int | str | None = None,
        size: tuple[float, float] = (0, 0),
        needs_people: bool = False,
    ) -> int:
        """With `needs_people`, a photo without any is one that nobody labelled, and is left out."""
        photo = self._photo_of_file.setdefault(file, len(self._ids))
        if photo < len(self._ids):
            self._listed_twice.add(photo)
        else:
            self._ids.append(photo_id)
            self._stated_sizes.append(size)
            self._needs_people.append(needs_people)
        return photo

    def add_person(
        self,
        photo: int,
        points: Sequence[Any],
        box: Sequence[Any] = NO_BOX,
        area: float = 0.0,
        crowd: bool = False,
        extras: dict[str, Any] | None = None,
    ) -> None:
        """`points` are x, y and visibility of each joint; `extras` are further per-person fields of Split."""
        if _JOINTS + len(points) != self._width:
            raise PosekitError(
                f"It has {len(points)} keypoint values, and {len(self.skeleton)} keypoints need "
                f"{3 * len(self.skeleton)}. Give x, y and visibility for each."
            )
        try:
            self._rows += self._pack(photo, *box, area, crowd, *points)
        except struct.error:  # some tools write null for NaN, or numbers in quotes
            values = (photo, *box, area, crowd, *points)
            self._rows += self._pack(*(np.nan if value is None else float(value) for value in values))
        if extras:
            for name, value in extras.items():
                self._extras.setdefault(name, []).append(value)

    def build(self, relative: bool = False, everyone_labelled: bool = True) -> Split:
        """`relative` coordinates are shares of the photo's width and height."""
        files = list(self._photo_of_file)
        rows = np.frombuffer(self._rows).reshape(-1, self._width)
        owner = rows[:, _PHOTO].astype(np.intp)
        usable = self._clean(rows, owner, files)
        kept = self._photos_to_keep(owner[usable])
        sizes, orientations = self._measure(files, kept)
        people = np.flatnonzero(usable & kept[owner])
        order = people[np.argsort(owner[people], kind="stable")]
        rows, owner = rows[order], owner[order]
        self._rows = bytearray()  # frees the unsorted copy

        points = rows[:, _JOINTS:].reshape(len(rows), len(self.skeleton), 3)
        xy, corners = points[..., :2].copy(), rows[:, _BOX].reshape(-1, 2, 2).copy()
        visibility = np.ceil(points[..., 2]).clip(0, 2).astype(np.uint8)
        turns = self._turns(files, sizes, orientations, relative)[owner]
        for coordinates in (xy, corners):
            _to_upright_pixels(coordinates, sizes[owner], turns, relative)
        xy[visibility == 0] = 0
        boxes = _person_boxes(xy, visibility > 0, np.sort(corners, axis=1).reshape(-1, 4))

        files = [file for file, keep in zip(files, kept.tolist(), strict=True) if keep]
        ids = [photo_id for photo_id, keep in zip(self._ids, kept.tolist(), strict=True) if keep]
        extras: dict[str, Any] = {name: np.array(values)[order] for name, values in self._extras.items()}
        return Split(
            skeleton=self.skeleton,
            files=np.array(files, dtype=str),
            photo_ids=_photo_ids(ids, files),
            sizes=sizes[kept],
            first_person=np.r_[0, np.bincount(owner, minlength=len(kept))[kept].cumsum()],
            xy=xy,
            visibility=visibility,
            boxes=boxes,
            areas=np.where(rows[:, _AREA] > 0, rows[:, _AREA], AREA_PER_BOX * box_sizes(boxes).prod(axis=1)),
            crowd=rows[:, _CROWD] > 0,
            known_joints=np.ones(len(self.skeleton), bool),
            everyone_labelled=everyone_labelled,
            **extras,
        )

    def _fault(self, cause: str, fix: str) -> None:
        self.reading.faults.append(Fault(str(self.source), cause, fix))

    def _photos_to_keep(self, owner: Array) -> Array:
        kept = ~np.array(self._needs_people, bool)
        kept[owner] = True
        if not kept.all():
            self.reading.notes.append(f"Left out {(~kept).sum()} {self.split} frames that nobody labelled.")
        if not self.reading.needs_photos:
            return kept
        missing = {photo: name for photo, name in self._missing.items() if kept[photo]}
        if len(missing) == kept.sum() > 1:
            example = next(iter(missing.values()))
            self._fault(
                f"None of its {len(missing)} photos, such as {example!r}, is in {self.reading.root}.",
                "Put them there (export with the images), or name another split's label file.",
            )
        else:
            for name in missing.values():
                self._fault(
                    f"The photo {name!r} is missing from {self.reading.root}.",
                    "Restore it, or remove its labels.",
                )
        kept[list(missing)] = False
        return kept

    def _measure(self, files: list[str], kept: Array) -> tuple[Array, Array]:
        """Upright sizes and EXIF orientations. Photos that can't be opened are struck from `kept`."""
        headers = np.zeros((len(files), 3), np.int64)
        present = kept.copy()
        present[list(self._missing)] = False
        headers[present] = remembered(_headers, [files[photo] for photo in np.flatnonzero(present).tolist()])
        unread = headers[:, 0] == 0
        if self.reading.needs_photos:
            for photo in np.flatnonzero(kept & unread):
                with self.reading.noting_faults(Path(files[photo])):
                    headers[photo] = photo_size(files[photo])
            kept &= headers[:, 0] > 0
        else:
            headers[unread, :2] = self._stated()[unread]
        return headers[:, :2], headers[:, 2]

    def _stated(self) -> Array:
        return np.nan_to_num(np.array(self._stated_sizes).reshape(-1, 2)).clip(0, MAX_COORDINATE)

    def _clean(self, rows: Array, owner: Array, files: list[str]) -> Array:
        """Clears what is unlabelled in `rows`, and says which of them are worth keeping."""
        x, y, visibility = (rows[:, _JOINTS + value :: 3] for value in range(3))
        unlabelled = ~(visibility > 0) | np.isnan(x) | np.isnan(y)
        x[unlabelled] = y[unlabelled] = visibility[unlabelled] = 0
        rows[np.isnan(rows[:, _BOX]).any(axis=1), _BOX] = 0
        rows[~(rows[:, _AREA] < MAX_COORDINATE**2), _AREA] = 0
        absurd = np.zeros(len(rows), bool)
        for values in (rows[:, _BOX], rows[:, _JOINTS:]):
            absurd |= (values.max(axis=1) > MAX_COORDINATE) | (values.min(axis=1) < -MAX_COORDINATE)
        for photo in np.unique(owner[absurd]):
            self._fault(
                f"A label of {files[photo]} lies over a million pixels away.", "Correct or remove it."
            )
        rows[absurd, _BOX] = 0
        says_something = ~unlabelled.all(axis=1) | (box_sizes(rows[:, _BOX]) != 0).all(axis=1)
        usable = ~absurd & says_something
        if self._listed_twice:
            twice = np.flatnonzero(np.isin(owner, list(self._listed_twice)))
            usable[np.delete(twice, np.unique(rows[twice], axis=0, return_index=True)[1])] = False
        return usable

    def _turns(self, files: list[str], sizes: Array, orientations: Array, relative: bool) -> Array:
        """For each photo, the EXIF orientation that its labels still need: 1 where they are upright."""
        stated = self._stated()
        stored = np.where(orientations[:, None] >= 5, sizes[:, ::-1], sizes)
        as_upright, as_stored = ((np.abs(stated - size) <= 1).all(axis=1) for size in (sizes, stored))
        misfit = (stated > 0).all(axis=1) & (orientations > 0) & ~as_upright & ~as_stored
        for photo in np.flatnonzero(misfit & (self.reading.needs_photos and not relative)):
            self._fault(
                "{} is {}x{}, but was labelled at {:.0f}x{:.0f}.".format(
                    files[photo], *sizes[photo], *stated[photo]
                ),
                "Use the photo that was labelled, or correct the size in the labels.",
            )
        # Sizes can't tell for a square or upside-down photo, but one tool treats all its photos alike.
        ignored_exif = (as_stored & ~as_upright).any() and not (as_upright & ~as_stored).any()
        return np.where(as_stored & (~as_upright | ignored_exif), orientations, 1)


def _headers(files: Sequence[str]) -> Array:
    headers = np.zeros((len(files), 3), np.int64)
    for photo, file in enumerate(files):
        with suppress(PosekitError):
            headers[photo] = photo_size(file)
    return headers


def _to_upright_pixels(points: Array, sizes: Array, orientations: Array, relative: bool) -> None:
    """In place, for (P, n, 2) points in the stored pixels of photos whose upright sizes are `sizes`."""
    transposed = orientations >= 5
    points[transposed] = points[transposed, :, ::-1]
    if relative:
        points *= sizes[:, None]
    for axis, reversing in enumerate([(2, 3, 6, 7), (3, 4, 7, 8)]):
        people = np.isin(orientations, reversing)
        points[people, :, axis] = sizes[people, axis, None] - 1 - points[people, :, axis]


def _person_boxes(xy: Array, labelled: Array, given: Array) -> Array:
    """A box that is empty, or only hugs the points, says nothing of the body: grow one from the joints."""
    tight = bounding_boxes(np.asfortranarray(xy), np.asfortranarray(labelled))  # faster along people
    extent = box_sizes(tight).max(axis=1, keepdims=True)
    grown = tight + np.where(extent > 0, BODY_MARGIN * extent, LONE_POINT_SIDE / 2) * [-1, -1, 1, 1]
    useless = (box_sizes(given) <= 0).any(axis=1) | (np.abs(given - tight) < 0.02).all(axis=1)
    return np.where((useless & labelled.any(axis=1))[:, None], grown, given)


def _photo_ids(given: Sequence[int | str | None], files: Sequence[str]) -> Array:
    """The user's own. Where a format has none: the files' numbers, stems, or paths, whichever is unique."""
    if None not in given:
        numbers = all(isinstance(photo_id, int) and abs(photo_id) < 2**63 for photo_id in given)
        return np.array(given, dtype=np.int64) if numbers else np.array([str(name) for name in given])
    paths = [Path(file) for file in files]
    stems = [path.stem for path in paths]
    if all(stem.isdecimal() and len(stem) < 19 for stem in stems) and len(set(map(int, stems))) == len(stems):
        return np.array([int(stem) for stem in stems])
    names, depth = stems, 0
    while len(set(names)) < len(names):
        depth += 1
        names = ["/".join(path.parts[-depth:]) for path in paths]
    return np.array(names)
