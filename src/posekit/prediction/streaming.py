"""`posekit.predict`: poses for photos, videos and cameras, as they come, in constant memory."""

import os
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from posekit.core.arrays import Pixels
from posekit.core.cores import usable_cores
from posekit.core.errors import PosekitError
from posekit.core.poses import Poses
from posekit.inference.estimator import Estimator
from posekit.inference.loading import load
from posekit.media.camera import camera_frames
from posekit.media.draw import draw_poses
from posekit.media.frames import Frame, read_ahead, read_each
from posekit.media.photos import read_photo
from posekit.prediction.smoothing import Smoother
from posekit.prediction.sources import Location, OnError, Source, fail, find_sources
from posekit.prediction.tracking import SIGHTINGS_FOR_ID, Track, Tracker, with_ids

Picture = TypeVar("Picture", Frame, tuple[Pixels, Source])

_BATCH_BYTES = 100_000_000
"""A GPU's whole batch of phone photos would take gigabytes."""


@dataclass(frozen=True, eq=False)
class Prediction:
    source: Source
    image: Pixels = field(repr=False)
    poses: Poses
    frame: int | None = None
    """From 0; None for a photo."""
    time: float | None = None
    """In seconds; None for a photo."""

    def overlay(self) -> Pixels:
        return draw_poses(self.image, self.poses)


def predict(
    sources: Location | Iterable[Location],
    estimator: Estimator | None = None,
    *,
    smooth: bool = False,
    on_error: OnError = fail,
) -> Generator[Prediction]:
    """A Prediction for every photo, and then for every frame of each video and camera.

    A source is the path of a photo, video or folder, a camera's number, or a network camera's address.
    A bad file raises PosekitError, or is handed to `on_error` and skipped.
    """
    if not isinstance(estimator, Estimator | None):
        raise PosekitError(f"Give an estimator from `posekit.load`, not {estimator!r}.")
    found = find_sources([sources] if isinstance(sources, str | os.PathLike | int) else sources, on_error)
    estimator = estimator or load()
    for group in grouped(found):
        yield from predict_group(group, estimator, smooth, on_error)


def grouped(sources: list[Source]) -> list[list[Source]]:
    """All the photos together, and each video or camera alone."""
    photos = [source for source in sources if source.kind == "photo"]
    return ([photos] if photos else []) + [[source] for source in sources if source.kind != "photo"]


def predict_group(
    group: list[Source], estimator: Estimator, smooth: bool, on_error: OnError
) -> Generator[Prediction]:
    if group[0].kind == "photo":
        with closing(_read_photos(group, on_error)) as photos:
            for (image, source), poses in _estimated(photos, estimator, estimator.batch_size):
                yield Prediction(source, image, poses)
    else:
        yield from _follow(group[0], estimator, smooth, on_error)


def _read_photos(sources: list[Source], on_error: OnError) -> Generator[tuple[Pixels, Source]]:
    readers = min(8, max(1, usable_cores() // 2))
    for source, reading in read_each(lambda source: read_photo(source.location), sources, readers, readers):
        try:
            yield reading.result(), source
        except PosekitError as error:
            on_error(error)


def _read_frames(source: Source, depth: int, on_error: OnError) -> Generator[Frame]:
    if source.kind == "camera":
        frames = camera_frames(int(source.location))
    else:
        from posekit.media.video import video_frames  # so that a photo need not wait for PyAV

        path = Path(source.location)
        frames = video_frames(source.location, source.name) if source.live else video_frames(path, path)
    try:
        yield from read_ahead(frames, depth, drop_old=source.live)
    except PosekitError as error:
        on_error(error)


def _estimated(
    pictures: Iterator[Picture], estimator: Estimator, batch_size: int
) -> Iterator[tuple[Picture, Poses]]:
    for first in pictures:
        batch, size = [first], first[0].nbytes
        while len(batch) < batch_size and size < _BATCH_BYTES and (picture := next(pictures, None)):
            batch.append(picture)
            size += picture[0].nbytes
        yield from zip(batch, estimator.estimate([picture[0] for picture in batch]), strict=True)


def _follow(source: Source, estimator: Estimator, smooth: bool, on_error: OnError) -> Generator[Prediction]:
    tracker, smoother = Tracker(), Smoother()
    # A file's frames are held back until their people have earned ids. A camera's can't wait.
    held: deque[tuple[Frame, Poses, list[Track]]] = deque()
    batch_size, depth, delay = (1, 1, 0) if source.live else (estimator.batch_size, 4, SIGHTINGS_FOR_ID)

    def release(keep: int) -> Iterator[Prediction]:
        while len(held) > keep:
            frame, poses, tracks = held.popleft()
            poses = with_ids(poses, tracks)
            poses = smoother(poses, frame.time) if smooth else poses
            yield Prediction(source, frame.pixels, poses, frame.number, frame.time)

    with closing(_read_frames(source, depth, on_error)) as frames:
        for frame, poses in _estimated(frames, estimator, batch_size):
            held.append((frame, poses, tracker.update(poses, frame.time)))
            yield from release(keep=delay)
    yield from release(keep=0)
