"""Builds a Dataset from any reader's photos and subjects, so that all formats are cleaned alike."""

import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from posekit.core.arrays import Array
from posekit.core.errors import PosekitError
from posekit.core.geometry import box_sizes
from posekit.core.similarity import AREA_PER_BOX
from posekit.core.skeleton import Skeleton
from posekit.core.words import counted
from posekit.datasets import cleaning
from posekit.datasets.cleaning import AREA, BOX, CROWD, ENTRY, JOINTS
from posekit.datasets.dataset import Dataset, Split
from posekit.datasets.entries import (
    PhotoEntry,
    Status,
    group_by_photo,
    locate,
    photo_ids,
    report_missing,
    superseded_entries,
)
from posekit.datasets.faults import refusal
from posekit.datasets.folder import SPLITS
from posekit.datasets.photo_sizes import compare_sizes, measure, to_upright_pixels
from posekit.datasets.reading import Reading, examples

NO_BOX = (0.0, 0.0, 0.0, 0.0)


class DatasetBuilder:
    """Collects a reader's photos and subjects, and then finds, cleans and sorts them into a Dataset.

    Call `add_photo` for each mention of a photo in a label file (an *entry*), `add_subject` for each of its
    subjects, and `build` once. A subject is stored as one *row* of numbers, laid out as `cleaning` describes.
    """

    def __init__(
        self,
        reading: Reading,
        skeleton: Skeleton,
        *,
        relative: bool = False,
        everyone_labelled: bool = True,
        last_entry_wins: bool = False,
        keep_every_row: bool = False,
    ) -> None:
        """Set `relative` if coordinates are shares of the photo's width and height, and not pixels.

        `last_entry_wins` suits tools in which an entry holds all of a photo's labels, so that a second one
        replaces them. `keep_every_row` keeps repeated labels and loose boxes, for a benchmark whose toolkit
        counts the rows as they are.
        """
        self.reading = reading
        self.skeleton = skeleton
        self._relative = relative
        self._everyone_labelled = everyone_labelled
        self._last_entry_wins = last_entry_wins
        self._keep_every_row = keep_every_row
        self.entries: list[PhotoEntry] = []
        self._row = struct.Struct(f"{JOINTS + 3 * len(skeleton)}d")
        self._rows = bytearray()
        self._unsure: dict[int, Sequence[int]] = {}
        self._extras: dict[str, list[Any]] = {}

    def add_photo(self, entry: PhotoEntry) -> int:
        """Adds an entry, and returns the number by which `add_subject` refers to it."""
        entry.size = (float(entry.size[0] or 0), float(entry.size[1] or 0))
        self.entries.append(entry)
        return len(self.entries) - 1

    def add_subject(
        self,
        photo: int,
        points: Sequence[Any],
        box: Sequence[Any] = NO_BOX,
        area: float = 0.0,
        crowd: bool = False,
        unsure: Sequence[int] = (),
        extras: dict[str, Any] | None = None,
    ) -> None:
        """Adds a subject to the entry numbered `photo`.

        `points` is a flat list of each joint's x, y and visibility, and `box` is x1, y1, x2, y2. `unsure`
        lists the joints about which nothing is known. `extras` are further per-person fields of Split.
        """
        joints = len(self.skeleton)
        if len(points) != 3 * joints:
            raise PosekitError(
                f"It has {counted(len(points), 'keypoint value')}, and needs {3 * joints} "
                f"for {counted(joints, 'keypoint')}.",
                "Give x, y and visibility for each.",
            )
        try:
            row = self._row.pack(photo, *box, area, crowd, *points)
        except struct.error:  # some tools write null for NaN, or numbers in quotes
            values = (photo, *box, area, crowd, *points)
            row = self._row.pack(*(np.nan if value is None else float(value) for value in values))
        if unsure:
            row_index = len(self._rows) // self._row.size
            self._unsure[row_index] = unsure
        self._rows += row
        for name, value in (extras or {}).items():
            self._extras.setdefault(name, []).append(value)

    def build(self, *, needs_labels: bool = True, **fields: Any) -> Dataset:
        """Gives the data set, without its empty splits. `fields` are passed on to Dataset."""
        reading = self.reading
        locate(reading, self.entries)
        rows = np.frombuffer(self._rows).reshape(-1, JOINTS + 3 * len(self.skeleton))
        unsure = self._unsure_joints(rows)
        usable = self._usable_rows(rows)
        splits = {}
        for name in SPLITS:
            photos = group_by_photo(self.entries, name)
            if not photos:
                continue
            split = self._split(name, photos, rows, usable, unsure)
            if len(split):
                splits[name] = split
        if not any(split.posed.any() or not needs_labels for split in splits.values()):
            reading.raise_errors()
            raise refusal(
                reading.root, "No photo has labelled keypoints.", "Label some, and export them again."
            )
        return Dataset(
            reading.root.name,
            str(reading.format),
            self.skeleton,
            splits,
            notes=reading.notes,
            root=reading.root,
            **fields,
        )

    def _unsure_joints(self, rows: Array) -> Array:
        """Marks the (P, K) joints about which nothing is known, converting any confidences in place."""
        unsure = cleaning.convert_confidences(rows)
        if unsure is None:
            unsure = np.zeros((len(rows), len(self.skeleton)), bool)
        else:
            self.reading.notes.append(
                "The labels hold a model's confidences in place of visibilities. "
                f"Took {counted(unsure.sum(), 'point')} below {cleaning.MIN_CONFIDENCE} as unlabelled."
            )
        for row, joints in self._unsure.items():
            unsure[row, list(joints)] = True
        return unsure

    def _usable_rows(self, rows: Array) -> Array:
        """Cleans the rows in place, and returns the indices of those with a joint or a box to use."""
        cleaning.clear_unlabelled(rows)
        absurd = cleaning.is_absurd(rows)
        for index in np.unique(rows[absurd, ENTRY]).astype(int):
            entry = self.entries[index]
            cause = f"A label of {entry.file or entry.name} lies over a million pixels away."
            self.reading.fail(entry.source, cause, "Correct or remove it.")
        is_used = np.array(
            [entry.status not in (Status.NOT_DONE, Status.FAULTY) for entry in self.entries], bool
        )
        has_label = cleaning.is_posed(rows) | cleaning.has_box(rows)
        entry_of_row = rows[:, ENTRY].astype(np.intp)
        return np.flatnonzero(~absurd & has_label & is_used[entry_of_row])

    def _split(
        self, name: str, photos: dict[str, list[int]], rows: Array, usable: Array, unsure: Array
    ) -> Split:
        """Builds one split. `photos` maps each file to its entries, and `usable` indexes `rows`."""
        files = list(photos)
        entries = [self.entries[indices[0]] for indices in photos.values()]
        # For each subject, `order` holds its index in `rows`, and `owner` the index of its photo.
        order, owner = self._rows_by_photo(name, photos, rows, usable)
        used = self._used_photos(name, photos, owner)
        left_out = tuple((files[photo], entries[photo].id) for photo in np.flatnonzero(~used))
        kept, sizes, orientations = self._measured(files, entries, used)
        in_kept_photo = kept[owner]
        order, owner = order[in_kept_photo], owner[in_kept_photo]

        points = cleaning.points_of(rows)
        xy = points[order, :, :2]
        corners = rows[order, BOX].reshape(-1, 2, 2)
        visibility = np.ceil(points[order, :, 2]).clip(0, 2).astype(np.uint8)
        for coordinates in (xy, corners):
            to_upright_pixels(coordinates, sizes[owner], orientations[owner], self._relative)
        xy[visibility == 0] = 0
        boxes = cleaning.subject_boxes(xy, visibility > 0, np.sort(corners, axis=1).reshape(-1, 4))
        areas = rows[order, AREA]
        unsure = unsure[order] & (visibility == 0)

        chosen = np.flatnonzero(kept).tolist()
        files = [files[photo] for photo in chosen]
        entries = [entries[photo] for photo in chosen]
        subject_counts = np.bincount(owner, minlength=len(kept))[kept]
        extras: dict[str, Any] = {field: np.array(values)[order] for field, values in self._extras.items()}
        return Split(
            skeleton=self.skeleton,
            files=np.array(files, dtype=str),
            photo_ids=photo_ids(self.reading, entries, files),
            sizes=sizes[kept],
            first_person=np.r_[0, subject_counts.cumsum()],
            xy=xy,
            visibility=visibility,
            boxes=boxes,
            areas=np.where(areas > 0, areas, AREA_PER_BOX * box_sizes(boxes).prod(axis=1)),
            crowd=rows[order, CROWD] > 0,
            known_joints=np.ones(len(self.skeleton), bool),
            everyone_labelled=self._everyone_labelled,
            unsure=unsure if unsure.any() else None,
            left_out=left_out,
            **extras,
        )

    def _rows_by_photo(
        self, split: str, photos: dict[str, list[int]], rows: Array, usable: Array
    ) -> tuple[Array, Array]:
        """Returns the indices of the split's rows, sorted by photo and without repeats, and their photos."""
        photo_of_entry = self._photo_of_entry(split, photos, rows, usable)
        owner = photo_of_entry[rows[usable, ENTRY].astype(np.intp)]
        without_photo = (owner < 0).sum()  # these sort first
        by_photo = np.argsort(owner, kind="stable")[without_photo:]
        order, owner = usable[by_photo], owner[by_photo]
        if self._keep_every_row:
            return order, owner
        own_rows = rows[order]
        repeats = cleaning.is_repeat(own_rows, owner)
        if repeats.any():
            labels = counted(repeats.sum(), f"{split} label")
            self.reading.notes.append(f"Left out {labels} that exactly repeated another.")
            order, owner, own_rows = order[~repeats], owner[~repeats], own_rows[~repeats]
        joined = cleaning.join_loose_boxes(own_rows, owner)
        if joined.any():
            boxes = counted(joined.sum(), f"{split} box", f"{split} boxes")
            self.reading.notes.append(f"Joined {boxes} to the keypoints inside.")
            rows[order] = own_rows
        return order[~joined], owner[~joined]

    def _photo_of_entry(self, split: str, photos: dict[str, list[int]], rows: Array, usable: Array) -> Array:
        """Gives each entry's photo, or -1 for an entry of another split or one that another supersedes."""
        by_entry = usable[np.argsort(rows[usable, ENTRY], kind="stable")]
        starts = np.searchsorted(rows[by_entry, ENTRY], np.arange(len(self.entries) + 1))
        photo_of_entry = np.full(len(self.entries), -1)
        repeated = []
        for photo, (file, indices) in enumerate(photos.items()):
            for index in indices:
                photo_of_entry[index] = photo
            if len(indices) == 1:
                continue
            repeated.append(Path(file).name)
            labelled = {}
            for index in indices:
                own_rows = rows[by_entry[starts[index] : starts[index + 1]]]
                if len(own_rows):
                    labelled[index] = (self.entries[index], own_rows)
            if len(labelled) > 1:
                superseded = superseded_entries(self.reading, file, labelled, self._last_entry_wins)
                photo_of_entry[superseded] = -1
        if repeated:
            how_many = counted(len(repeated), f"{split} photo")
            self.reading.notes.append(
                f"The labels list {how_many} more than once, and each counts once: {examples(repeated)}."
            )
        return photo_of_entry

    def _used_photos(self, split: str, photos: dict[str, list[int]], owner: Array) -> Array:
        """Marks the photos that have a subject, or that may be photos of nobody."""
        used = np.bincount(owner, minlength=len(photos)) > 0
        files = list(photos)
        not_done = 0
        for photo in np.flatnonzero(~used).tolist():
            statuses = {self.entries[index].status for index in photos[files[photo]]}
            is_declared_empty = self.reading.unlabelled_photos == "empty" and Status.NOT_DONE not in statuses
            if Status.FAULTY in statuses:
                continue
            if Status.DONE in statuses or is_declared_empty:
                used[photo] = True
            elif statuses == {Status.UNKNOWN}:
                used[photo] = True
                self.reading.maybe_unlabelled.add(files[photo])
            else:
                not_done += 1
        if not_done:
            self.reading.notes.append(f"Left out {counted(not_done, f'{split} photo')} that nobody labelled.")
        return used

    def _measured(
        self, files: list[str], entries: list[PhotoEntry], used: Array
    ) -> tuple[Array, Array, Array]:
        """Returns which photos can be kept, their sizes, and the EXIF orientation that their labels need."""
        reading = self.reading
        found = np.array([entry.file is not None for entry in entries])
        stated = np.nan_to_num(np.array([entry.size for entry in entries])).clip(0, cleaning.MAX_COORDINATE)
        sizes, orientations = measure(reading, files, used & found, stated)
        label_orientations, resized = compare_sizes(stated, sizes, orientations)
        if not reading.needs_photos:
            return used, sizes, label_orientations
        report_missing(reading, [entries[photo] for photo in np.flatnonzero(used & ~found)], used.sum())
        for photo in np.flatnonzero(resized & (not self._relative)):  # relative labels fit any size
            actual, labelled = (f"{w:.0f}x{h:.0f}" for w, h in (sizes[photo], stated[photo]))
            reading.fail(
                entries[photo].source,
                f"{files[photo]} is {actual}, but was labelled at {labelled}.",
                "Use the photo that was labelled, or correct the size in the labels.",
            )
        is_readable = orientations > 0
        return used & is_readable, sizes, label_orientations
