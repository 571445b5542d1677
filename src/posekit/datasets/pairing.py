"""Pairs the rows of a results file with the photos of the truth: by frame, by file name, or by id."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from posekit.core.arrays import Array
from posekit.core.errors import PosekitError
from posekit.datasets.clips import CVAT_FRAME, ClipFrame, frames_of
from posekit.datasets.dataset import Split
from posekit.datasets.folder import folded, stem_and_suffix
from posekit.datasets.reading import examples
from posekit.media.photos import PHOTO_SUFFIXES

Row = dict[str, Any]

STRANGER = -1
"""Stands for a photo that the truth does not know."""
UNLABELLED = -2
"""Stands for a photo or frame that nobody labelled, whose results can't be scored."""


def id_text(value: Any) -> str:
    """Makes one id of 7, "7" and, from a tool that keeps ids in a float array, 7.0."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def photos_of_results(path: Path, rows: Sequence[Row], truth: Split) -> Array:
    """Gives each row's photo in the truth, or STRANGER or UNLABELLED."""
    if rows and all("time" in row and "file_name" not in row for row in rows):
        return _photos_by_frame(path, rows, truth)
    files = [*truth.files.tolist(), *(file for file, _ in truth.left_out)]
    ids = [*truth.photo_ids.tolist(), *(photo_id for _, photo_id in truth.left_out)]
    by_id: dict[str, int] = {}
    for photo, photo_id in enumerate(ids):
        by_id.setdefault(str(photo_id), photo)
    by_name = _same_files({str(row["file_name"]) for row in rows if "file_name" in row}, files)

    def photo_of(row: Row) -> int:
        with_id = by_id.get(id_text(row["image_id"]), STRANGER)
        if "file_name" not in row:
            return with_id
        namesakes = by_name[str(row["file_name"])]
        if len(namesakes) <= 1:
            return namesakes[0] if namesakes else STRANGER
        if with_id not in namesakes:
            raise PosekitError(
                f"{path} has a result for {row['file_name']!r}, and the truth has several such photos: "
                f"{examples([files[photo] for photo in namesakes])}.",
                "Predict on the folder above them.",
            )
        return with_id

    photos = np.array([photo_of(row) for row in rows], int)
    photos[photos >= len(truth)] = UNLABELLED  # these index the left-out photos
    if (photos >= 0).any():  # CVAT's export for video does not even list the frames without labels
        is_frame = [CVAT_FRAME.search(str(row.get("file_name"))) is not None for row in rows]
        photos[(photos == STRANGER) & is_frame] = UNLABELLED
    return photos


def _photos_by_frame(path: Path, rows: Sequence[Row], truth: Split) -> Array:
    """Pairs a video's rows, whose `image_id` is a frame number, with the photos named after it."""
    frames = frames_of(truth.files.tolist())
    clips = sorted({f"{Path(frame.folder).name}/{frame.clip}" for frame in frames})
    photo_of_frame = {str(frame.number): photo for photo, frame in enumerate(frames)}
    fix = "Predict on the truth's photos instead."
    if any(frame.number is None for frame in frames):
        raise PosekitError(
            f"{path} is of a video, but the truth's photos have no frame numbers in their names.", fix
        )
    if len(clips) > 1 or len(photo_of_frame) < len(frames):
        raise PosekitError(
            f"{path} is of one video, but the truth has frames of several: {examples(clips)}.", fix
        )
    if _may_count_from_1(frames, truth):
        warnings.warn(
            "Each photo was paired with the video's frame of its number, counting from 0. "
            "If the photos' names count from 1, as FFmpeg's do, predict on the photos instead.",
            stacklevel=1,
        )
    photos = np.array([photo_of_frame.get(id_text(row["image_id"]), UNLABELLED) for row in rows], int)
    if (photos < 0).all():
        raise PosekitError(f"{path} has no result for any frame of the truth.", "Check --truth and --split.")
    return photos


def _may_count_from_1(frames: Sequence[ClipFrame], truth: Split) -> bool:
    has_frame_0 = any(frame.number == 0 for frame in frames_of([file for file, _ in truth.left_out]))
    return min(frame.number or 0 for frame in frames) == 1 and not has_frame_0


def _same_files(names: Iterable[str], files: Sequence[str]) -> dict[str, list[int]]:
    """Finds for each name the indices of the files whose paths share the longest ending with it."""
    with_ending: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for photo, file in enumerate(files):
        for ending in _endings(file):
            with_ending[ending].append(photo)

    def longest_shared_ending(name: str) -> tuple[str, ...]:
        return next((ending for ending in _endings(name) if ending in with_ending), ())

    longest = {name: longest_shared_ending(name) for name in names}
    # A photo goes to the name that matches it best: if val/1.jpg matches it, train/1.jpg does not get it too.
    unique = sorted((ending for ending in longest.values() if len(with_ending[ending]) == 1), key=len)
    claims = {with_ending[ending][0]: len(ending) for ending in unique}
    return {
        name: [photo for photo in with_ending[ending] if claims.get(photo, 0) <= len(ending)]
        for name, ending in longest.items()
    }


def _endings(file: str) -> list[tuple[str, ...]]:
    """Lists the ends of a path, the longest first. Those without the suffix serve for CVAT's frames."""
    parts = tuple(folded(file).split("/"))
    endings = [parts[cut:] for cut in range(len(parts))]
    stem, suffix = stem_and_suffix(parts[-1])
    if suffix in PHOTO_SUFFIXES and CVAT_FRAME.search(stem):
        endings.append((stem,))
    return endings
