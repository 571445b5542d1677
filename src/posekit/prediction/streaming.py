"""`posekit.predict`: poses for photos, videos and cameras, as they come, in constant memory."""

import os
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from posekit.core.arrays import Pixels
from posekit.core.cores import usable_cores
from posekit.core.errors import PosekitError
from posekit.core.poses import Poses
from posekit.inference.estimator import Estimator
from posekit.inference.loading import load
from posekit.inference.parallel import batched, estimate_each
from posekit.media.camera import camera_frames
from posekit.media.draw import draw_poses
from posekit.media.frames import Frame, read_ahead, read_each
from posekit.media.photos import read_photo
from posekit.prediction.frame_range import ALL_FRAMES, frame_range
from posekit.prediction.sources import Location, OnError, Source, fail, find_sources
from posekit.prediction.tracking.identities import SIGHTINGS_FOR_ID
from posekit.prediction.tracking.one_euro import OneEuroSmoother
from posekit.prediction.tracking.smoothing import REACH, Smoother
from posekit.prediction.tracking.tracker import Tracker, check_max_subjects

LOOK_AHEAD_SECONDS, LOOK_AHEAD_FRAMES, LOOK_AHEAD_BYTES = 1.0, 30, 300_000_000
"""How much more of a file is seen before a frame's sides and ids are settled: the least of the three."""


@dataclass(frozen=True, eq=False)
class Prediction:
    source: Source
    image: Pixels = field(repr=False)
    poses: Poses
    frame: int | None = None
    """From 0; None for a photo."""
    time: float | None = None
    """In seconds; None for a photo."""
    steady_poses: Poses | None = field(default=None, repr=False)
    """Smoothed for the eye, where `poses` are not."""

    def overlay(self) -> Pixels:
        return draw_poses(self.image, self.steady_poses or self.poses)


@dataclass(frozen=True)
class Options:
    smooth: bool = False
    max_subjects: int | None = None
    frames: range = ALL_FRAMES
    steady_overlay: bool = False

    def __post_init__(self) -> None:
        check_max_subjects(self.max_subjects)


def predict(
    sources: Location | Iterable[Location],
    estimator: Estimator | None = None,
    *,
    smooth: bool = False,
    max_subjects: int | None = None,
    frames: str | slice | range | None = None,
    on_error: OnError = fail,
) -> Generator[Prediction]:
    """Yield a Prediction for every photo, and then for every frame of each video and camera.

    A source is the path of a photo, video or folder, a camera's number, or a network camera's address.
    `max_subjects` keeps that many subjects in a picture, and `frames` chooses some of a video's frames.
    A bad file raises PosekitError, or is handed to `on_error` and skipped.
    """
    if not isinstance(estimator, Estimator | None):
        raise PosekitError(f"Give an estimator from `posekit.load`, not {estimator!r}.")
    options = Options(smooth, max_subjects, frame_range(frames))
    found = find_sources([sources] if isinstance(sources, str | os.PathLike | int) else sources, on_error)
    estimator = estimator or load()
    for group in grouped(found, options):
        yield from predict_group(group, estimator, options, on_error)


def grouped(sources: list[Source], options: Options) -> list[list[Source]]:
    """Put all the photos together, and each video or camera alone."""
    photos = [source for source in sources if source.kind == "photo"]
    if options.frames != ALL_FRAMES and photos and len(photos) == len(sources):
        raise PosekitError("Frames are chosen from a video or a camera, and these sources are all photos.")
    return ([photos] if photos else []) + [[source] for source in sources if source.kind != "photo"]


def predict_group(
    group: list[Source], estimator: Estimator, options: Options, on_error: OnError
) -> Generator[Prediction]:
    if group[0].kind == "photo":
        yield from _predict_photos(group, estimator, options, on_error)
        return
    with closing(_read_frames(group[0], options.frames, on_error)) as frames:
        predictions = _tracked(group[0], frames, Tracker(estimator, max_subjects=options.max_subjects))
        if not (options.smooth or options.steady_overlay):
            yield from predictions
            return
        for each, smooth in (_smoothed_live if group[0].live else _smoothed_in_file)(predictions):
            yield replace(each, poses=smooth) if options.smooth else replace(each, steady_poses=smooth)


def _predict_photos(
    sources: list[Source], estimator: Estimator, options: Options, on_error: OnError
) -> Generator[Prediction]:
    def estimate(estimator: Estimator, batch: list[tuple[Pixels, Source]]) -> list[Poses]:
        return estimator.estimate([image for image, _ in batch])

    with (
        closing(_read_photos(sources, on_error)) as photos,
        closing(estimate_each(estimate, estimator, photos, len(sources), lambda at: at[0].nbytes)) as results,
    ):
        for (image, source), poses in results:
            yield Prediction(source, image, poses.best(options.max_subjects))


def _read_photos(sources: list[Source], on_error: OnError) -> Generator[tuple[Pixels, Source]]:
    readers = min(8, usable_cores())
    for source, reading in read_each(lambda source: read_photo(source.location), sources, readers, readers):
        try:
            yield reading.result(), source
        except PosekitError as error:
            on_error(error)


def _read_frames(source: Source, wanted: range, on_error: OnError) -> Generator[Frame]:
    try:
        yield from read_ahead(_opened(source, wanted), 1 if source.live else 4, drop_old=source.live)
    except PosekitError as error:
        on_error(error)


def _opened(source: Source, wanted: range) -> Generator[Frame]:
    if source.kind == "camera":
        return camera_frames(int(source.location), wanted)
    from posekit.media.video import video_frames  # so that a photo need not wait for PyAV

    if source.live:
        return video_frames(source.location, source.name, wanted)
    return video_frames(Path(source.location), source.location, wanted)


def _tracked(source: Source, frames: Iterator[Frame], tracker: Tracker) -> Iterator[Prediction]:
    held: deque[Frame] = deque()

    def is_settled() -> bool:
        ahead = len(held) - 1
        return source.live or (
            ahead >= SIGHTINGS_FOR_ID
            and (
                held[-1].time - held[0].time >= LOOK_AHEAD_SECONDS
                or ahead >= min(LOOK_AHEAD_FRAMES, LOOK_AHEAD_BYTES // held[0].pixels.nbytes)
            )
        )

    def release() -> Prediction:
        frame = held.popleft()
        return Prediction(source, frame.pixels, tracker.pop(), frame.number, frame.time)

    for frame, sighting in _sighted(frames, tracker, 1 if source.live else tracker.batch_size):
        tracker.push(frame.pixels, frame.time, sighting)
        held.append(frame)
        while held and is_settled():
            yield release()
    while held:
        yield release()


def _sighted(
    frames: Iterator[Frame], tracker: Tracker, batch_size: int
) -> Iterator[tuple[Frame, Poses | None]]:
    """A single network needs nothing from the last frame, so a GPU can be given many at once."""
    for batch in batched(frames, batch_size, lambda frame: frame.pixels.nbytes):
        if len(batch) == 1:
            yield batch[0], None
        else:
            yield from zip(batch, tracker.estimator.estimate([frame.pixels for frame in batch]), strict=True)


def _smoothed_live(predictions: Iterator[Prediction]) -> Iterator[tuple[Prediction, Poses]]:
    smoother = OneEuroSmoother()
    return ((each, smoother(each.poses, each.time or 0.0)) for each in predictions)


def _smoothed_in_file(predictions: Iterator[Prediction]) -> Iterator[tuple[Prediction, Poses]]:
    smoother, held = Smoother(), deque[Prediction]()
    for prediction in predictions:
        smoother.push(prediction.poses, prediction.time or 0.0)
        held.append(prediction)
        if len(held) > REACH:
            yield held.popleft(), smoother.pop()
    while held:
        yield held.popleft(), smoother.pop()
