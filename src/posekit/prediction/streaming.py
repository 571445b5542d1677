"""Defines `posekit.predict`, which streams the poses of photos, videos and cameras in constant memory."""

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
from posekit.prediction.tracking.identities import HITS_TO_CONFIRM
from posekit.prediction.tracking.one_euro import OneEuroSmoother
from posekit.prediction.tracking.smoothing import HALF_WINDOW_FRAMES, Smoother
from posekit.prediction.tracking.tracker import Tracker, check_max_subjects

# In a video file, the tracker sees some later frames before it settles a frame's ids and its left and right.
# It looks ahead until it reaches the first of these three limits.
LOOK_AHEAD_SECONDS = 1.0
LOOK_AHEAD_FRAMES = 30
LOOK_AHEAD_BYTES = 300_000_000

_MAX_PHOTO_READERS = 8
"""The most threads that decode photos."""
_DECODED_FRAMES_AHEAD = 4
"""How many frames of a video file are decoded before the model asks for them."""


@dataclass(frozen=True, eq=False)
class Prediction:
    """The result for one photo or one frame, as `posekit.predict` yields it.

    Args:
        source: The photo, video or camera that the picture came from. `source.name` names it.
        image: The picture, as an RGB uint8 array (H, W, 3).
        poses: The people in the picture. In a video they have `track_ids`.
        frame: The frame's number, counted from 0, or None for a photo.
        time: The frame's time in seconds, or None for a photo.
        steady_poses: Smoothed poses for `overlay` to draw in place of `poses`, or None.
    """

    source: Source
    image: Pixels = field(repr=False)
    poses: Poses
    frame: int | None = None
    time: float | None = None
    steady_poses: Poses | None = field(default=None, repr=False)

    def overlay(self) -> Pixels:
        """Return a copy of the picture with the poses drawn on it, as an RGB array."""
        poses = self.poses if self.steady_poses is None else self.steady_poses
        return draw_poses(self.image, poses)


@dataclass(frozen=True)
class Options:
    """The settings of a prediction. The first three are described in `predict`."""

    smooth: bool = False
    max_subjects: int | None = None
    frames: range = ALL_FRAMES
    steady_overlay: bool = False
    """Whether to smooth the poses that are drawn, even if the reported ones are not smoothed."""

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

    People in a video or camera are tracked. Nothing is written to disk.

    Args:
        sources: One source or several. A source is the path of a photo, video or folder, a camera's
            number, or a network camera's address.
        estimator: The model to run, from `posekit.load`. The default is the bundled finder and refiner.
        smooth: Whether to smooth each track's keypoints and box over time.
        max_subjects: The most subjects to keep in a picture. None keeps all.
        frames: The frames to use of each video or camera, as a slice, a range or "START:STOP:STEP".
            They count from 0, and STOP is left out. None uses all.
        on_error: A function that is called with the PosekitError of each bad file, which is then skipped.
            The default raises the error.
    """
    if not isinstance(estimator, Estimator | None):
        raise PosekitError(f"Give an estimator from `posekit.load`, not {estimator!r}.")
    options = Options(smooth, max_subjects, frame_range(frames))
    locations = [sources] if isinstance(sources, str | os.PathLike | int) else sources
    found = find_sources(locations, on_error)
    if estimator is None:
        estimator = load()
    for group in grouped(found, options):
        yield from predict_group(group, estimator, options, on_error)


def grouped(sources: list[Source], options: Options) -> list[list[Source]]:
    """Divide the sources into groups that run as one: all the photos, and then each video or camera alone."""
    photos = [source for source in sources if source.kind == "photo"]
    others = [[source] for source in sources if source.kind != "photo"]
    if not photos:
        return others
    if options.frames != ALL_FRAMES and not others:
        raise PosekitError(
            "Frames are chosen from a video or a camera, and these sources are all photos. "
            "Leave `frames` (--frames) out."
        )
    return [photos, *others]


def predict_group(
    group: list[Source], estimator: Estimator, options: Options, on_error: OnError
) -> Generator[Prediction]:
    """Yield the predictions for one of the groups that `grouped` returns."""
    source = group[0]
    if source.kind == "photo":
        yield from _predict_photos(group, estimator, options, on_error)
        return
    with closing(_read_frames(source, options.frames, on_error)) as frames:
        predictions = _tracked(source, frames, Tracker(estimator, max_subjects=options.max_subjects))
        if not (options.smooth or options.steady_overlay):
            yield from predictions
            return
        smoothed = _smoothed_live(predictions) if source.live else _smoothed_in_file(predictions)
        for prediction, smooth_poses in smoothed:
            if options.smooth:
                yield replace(prediction, poses=smooth_poses)
            else:
                yield replace(prediction, steady_poses=smooth_poses)


def _predict_photos(
    sources: list[Source], estimator: Estimator, options: Options, on_error: OnError
) -> Generator[Prediction]:
    def estimate(estimator: Estimator, batch: list[tuple[Pixels, Source]]) -> list[Poses]:
        return estimator.estimate([image for image, _ in batch])

    def bytes_of(photo: tuple[Pixels, Source]) -> int:
        image, _ = photo
        return image.nbytes

    with (
        closing(_read_photos(sources, on_error)) as photos,
        closing(estimate_each(estimate, estimator, photos, len(sources), bytes_of)) as results,
    ):
        for (image, source), poses in results:
            yield Prediction(source, image, poses.best(options.max_subjects))


def _read_photos(sources: list[Source], on_error: OnError) -> Generator[tuple[Pixels, Source]]:
    readers = min(_MAX_PHOTO_READERS, usable_cores())
    for source, reading in read_each(lambda source: read_photo(source.location), sources, readers, readers):
        try:
            yield reading.result(), source
        except PosekitError as error:
            on_error(error)


def _read_frames(source: Source, wanted: range, on_error: OnError) -> Generator[Frame]:
    """Decode frames in a thread. A live source keeps only its newest, so the model never falls behind."""
    depth = 1 if source.live else _DECODED_FRAMES_AHEAD
    try:
        yield from read_ahead(_open_frames(source, wanted), depth, drop_old=source.live)
    except PosekitError as error:
        on_error(error)


def _open_frames(source: Source, wanted: range) -> Generator[Frame]:
    if source.kind == "camera":
        return camera_frames(int(source.location), wanted)
    from posekit.media.video import video_frames  # imported late, so that photos need not wait for PyAV

    if source.live:
        return video_frames(source.location, source.name, wanted)
    return video_frames(Path(source.location), source.location, wanted)


def _tracked(source: Source, frames: Iterator[Frame], tracker: Tracker) -> Iterator[Prediction]:
    """Yield each frame's tracked poses: at once for a live source, and after the look-ahead for a file."""
    held: deque[Frame] = deque()

    def release() -> Prediction:
        frame = held.popleft()
        return Prediction(source, frame.pixels, tracker.pop(), frame.number, frame.time)

    batch_size = 1 if source.live else tracker.batch_size
    for frame, poses in _estimated_in_batches(frames, tracker.estimator, batch_size):
        tracker.push(frame.pixels, frame.time, poses)
        held.append(frame)
        while held and (source.live or _is_look_ahead_full(held)):
            yield release()
    while held:
        yield release()


def _is_look_ahead_full(held: deque[Frame]) -> bool:
    """Say whether enough frames follow the first of `held` for its poses to be settled."""
    frames_ahead = len(held) - 1
    if frames_ahead < HITS_TO_CONFIRM:  # a new track's id must also reach its first frame
        return False
    seconds_ahead = held[-1].time - held[0].time
    max_frames = min(LOOK_AHEAD_FRAMES, LOOK_AHEAD_BYTES // held[0].pixels.nbytes)
    return seconds_ahead >= LOOK_AHEAD_SECONDS or frames_ahead >= max_frames


def _estimated_in_batches(
    frames: Iterator[Frame], estimator: Estimator, batch_size: int
) -> Iterator[tuple[Frame, Poses | None]]:
    """Yield each frame with its poses, or with None if it is alone in its batch and left to the tracker.

    A model of one stage needs nothing from the frame before, so a GPU can be given many frames at once.
    """
    for batch in batched(frames, batch_size, lambda frame: frame.pixels.nbytes):
        if len(batch) == 1:
            yield batch[0], None
        else:
            yield from zip(batch, estimator.estimate([frame.pixels for frame in batch]), strict=True)


def _smoothed_live(predictions: Iterator[Prediction]) -> Iterator[tuple[Prediction, Poses]]:
    smoother = OneEuroSmoother()
    for prediction in predictions:
        assert prediction.time is not None
        yield prediction, smoother(prediction.poses, prediction.time)


def _smoothed_in_file(predictions: Iterator[Prediction]) -> Iterator[tuple[Prediction, Poses]]:
    smoother = Smoother()
    held: deque[Prediction] = deque()
    for prediction in predictions:
        assert prediction.time is not None
        smoother.push(prediction.poses, prediction.time)
        held.append(prediction)
        if len(held) > HALF_WINDOW_FRAMES:
            yield held.popleft(), smoother.pop()
    while held:
        yield held.popleft(), smoother.pop()
