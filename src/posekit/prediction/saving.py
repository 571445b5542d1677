"""Writes the result files of `posekit predict`, and draws and encodes its overlays in the background."""

import os
from collections import deque
from collections.abc import Collection, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from posekit.core.cores import usable_cores
from posekit.core.files import file_stamp
from posekit.core.output_folder import Output, OutputFolder
from posekit.inference.estimator import Estimator
from posekit.inference.parallel import side_by_side
from posekit.media.frames import interleaved
from posekit.media.photos import write_photo
from posekit.prediction.frame_range import ALL_FRAMES
from posekit.prediction.lab_files import dlc_file, require_sleap, slp_file
from posekit.prediction.result_files import Write, coco_file, csv_file, write_openpose
from posekit.prediction.sources import OnError, Source, fail
from posekit.prediction.streaming import Options, Prediction, grouped, predict_group

_MAX_PENDING_OVERLAYS = 3
"""The most overlays that may be waiting to be drawn."""
_MAX_VIDEOS_AT_ONCE = 4
"""The most videos that run in parallel. Each holds a second of frames in memory."""
_MAX_JPEG_SIDE = 65_500
"""The longest side that a JPEG can have, in pixels. A larger overlay is saved as PNG."""


@dataclass
class Saver:
    """Runs a model on some sources, and saves the results in the chosen formats."""

    folder: OutputFolder
    formats: Collection[str] = ("coco",)
    overlay: bool = True
    """Whether to save each photo or video with its poses drawn on it."""
    options: Options = field(default_factory=Options)
    watched: bool = False
    """Whether the results are shown in a window. If so, videos run one at a time, and none is skipped."""
    written: list[Path] = field(default_factory=list, init=False)
    """The result files so far, leaving out the overlay and the OpenPose file that each photo gets."""
    first_overlay: Path | None = field(default=None, init=False)
    """The first overlay that was saved for a photo, to show the user as an example."""
    skipped: list[Source] = field(default_factory=list, init=False)
    """The videos that were skipped, because an earlier run finished them with the same model and options."""

    def __post_init__(self) -> None:
        if "slp" in self.formats:
            require_sleap()
        self.options = replace(self.options, steady_overlay=self.overlay or self.watched)

    def run(
        self, sources: list[Source], estimator: Estimator, on_error: OnError = fail
    ) -> Generator[Prediction]:
        """Save each prediction and yield it. If it is closed early, the files so far are left valid."""
        photos = []
        videos = []
        live = []
        for group in grouped(sources, self.options):
            source = group[0]
            if source.kind == "photo":
                photos.append(group)
            elif source.live:
                live.append(group)
            elif not self._skip_if_finished(source, estimator):
                videos.append(group)
        for group in photos:
            yield from self._save(group, estimator, on_error)
        yield from self._save_videos(videos, estimator, on_error)
        for group in live:
            yield from self._save(group, estimator, on_error)

    def _save_videos(
        self, videos: list[list[Source]], estimator: Estimator, on_error: OnError
    ) -> Generator[Prediction]:
        max_workers = 1 if self.watched else min(len(videos), _MAX_VIDEOS_AT_ONCE)
        shared_estimator, workers = side_by_side(estimator, max_workers)
        runs = [self._save(group, shared_estimator, on_error) for group in videos]
        if workers > 1:
            yield from interleaved(runs, workers)
        else:
            for run in runs:
                yield from run

    def _skip_if_finished(self, source: Source, estimator: Estimator) -> bool:
        """Say whether an earlier run finished all this video's files, and if so record it as skipped."""
        if self.watched:
            return False
        folder = source.stem.rpartition("/")[0]
        files = self.folder.made_by(folder, self._origin([source]), self._recipe(source, estimator))
        expected_files = len(set(self.formats)) + (1 if self.overlay else 0)
        if len(files) < expected_files:
            return False
        self.written += files
        self.skipped.append(source)
        return True

    def _save(self, group: list[Source], estimator: Estimator, on_error: OnError) -> Generator[Prediction]:
        """Predict one group of sources, and write each prediction before yielding it."""
        outputs: list[Output] = []
        recipe = self._recipe(group[0], estimator) if group[0].kind == "video" else ""
        with (
            closing(predict_group(group, estimator, self.options, on_error)) as predictions,
            ExitStack() as files,
        ):
            writers = None
            stop: BaseException | None = None
            try:
                for prediction in predictions:
                    if writers is None:  # opened late, so that an unreadable source leaves no files
                        writers = self._open_writers(group, files, outputs)
                    for write in writers:
                        write(prediction)
                    yield prediction
            except (GeneratorExit, KeyboardInterrupt) as error:
                stop = error  # held back, so that the files so far are closed and kept
            for output in outputs:
                output.complete = stop is None
                output.recipe = recipe
        self.written += [output.path for output in outputs]
        if stop is not None:
            raise stop

    def _open_writers(self, group: list[Source], files: ExitStack, outputs: list[Output]) -> list[Write]:
        """Return a writer for each format. Their files are added to `outputs`, and `files` closes them."""
        source = group[0]
        is_photo = source.kind == "photo"
        prefix = "" if is_photo else f"{source.stem}_"

        def create(stem: str, suffix: str, in_place: bool = False) -> Path:
            output = self.folder.create(prefix + stem, suffix, self._origin(group), in_place=in_place)
            outputs.append(files.enter_context(output))
            return outputs[-1].draft

        writers = []
        if "coco" in self.formats:
            writers.append(files.enter_context(coco_file(create("poses", ".json"), group)))
        if "csv" in self.formats:
            # A camera's CSV is written in place, so that it can be read as it grows and survives a crash.
            writers.append(files.enter_context(csv_file(create("poses", ".csv", in_place=source.live))))
        if "dlc" in self.formats:
            single = self.options.max_subjects == 1
            writers.append(files.enter_context(dlc_file(create("dlc", ".csv"), single)))
        if "slp" in self.formats:
            writers.append(files.enter_context(slp_file(create("poses", ".slp"))))
        if "openpose" in self.formats:
            writers.append(self._openpose_photo if is_photo else _openpose_frames(create("openpose", "")))
        if self.overlay and not is_photo:
            create("poses", ".mp4")
            draw = files.enter_context(_overlay_video(outputs[-1], source, self.options.frames))
            writers.append(files.enter_context(_in_background(draw, threads=1)))
        elif self.overlay:
            threads = min(_MAX_PENDING_OVERLAYS, usable_cores())
            writers.append(files.enter_context(_in_background(self._overlay_photo, threads)))
        return writers

    def _origin(self, group: list[Source]) -> str:
        """Identify the inputs. A later run replaces these results only if its origin is the same.

        A live recording can't be repeated, so its origin is random.
        """
        if group[0].live:
            return os.urandom(8).hex()
        inputs = sorted(os.path.realpath(source.location) for source in group)
        is_excerpt = group[0].kind == "video" and self.options.frames != ALL_FRAMES
        if is_excerpt:
            inputs.append(str(self.options.frames))
        return "\0".join(inputs)

    def _recipe(self, video: Source, estimator: Estimator) -> str:
        """Describe all that a video's results depend on. A later run with the same recipe skips the video."""
        from importlib.metadata import version  # slow to import, and not needed for photos

        choices = (sorted(set(self.formats)), self.overlay, self.options, video.name)
        return repr((version("posekit"), file_stamp(Path(video.location)), estimator.fingerprint, choices))

    def _create_for_photo(self, source: Source, ending: str, suffix: str) -> AbstractContextManager[Output]:
        return self.folder.create(f"{source.stem}_{ending}", suffix, self._origin([source]))

    def _openpose_photo(self, prediction: Prediction) -> None:
        with self._create_for_photo(prediction.source, "keypoints", ".json") as output:
            write_openpose(output.draft, prediction.poses)

    def _overlay_photo(self, prediction: Prediction) -> None:
        suffix = ".jpg" if max(prediction.image.shape) <= _MAX_JPEG_SIDE else ".png"
        with self._create_for_photo(prediction.source, "poses", suffix) as output:
            write_photo(output.draft, prediction.overlay())
        if self.first_overlay is None:
            self.first_overlay = output.path


def _openpose_frames(folder: Path) -> Write:
    """Return a writer that saves an OpenPose file for each frame in this folder."""

    def write(prediction: Prediction) -> None:
        name = f"{Path(prediction.source.stem).name}_{prediction.frame:012}_keypoints.json"
        write_openpose(folder / name, prediction.poses)

    return write


@contextmanager
def _overlay_video(output: Output, source: Source, frames: range) -> Iterator[Write]:
    """Open a writer that encodes each frame's overlay. An excerpt starts at time 0, and has no sound."""
    from posekit.media.video_writer import VideoWriter

    whole = frames == ALL_FRAMES
    sound_source = Path(source.location) if whole and not source.live else None
    video = VideoWriter(output.draft, sound_source)
    start = 0.0 if whole else None

    def write(prediction: Prediction) -> None:
        nonlocal start
        assert prediction.time is not None
        if start is None:
            start = prediction.time
        video.write(prediction.overlay(), prediction.time - start)

    try:
        yield write
    finally:
        video.close(complete=output.complete)


@contextmanager
def _in_background(write: Write, threads: int) -> Iterator[Write]:
    """Wrap a writer so that it runs in other threads. The caller waits only when they fall behind."""
    pending: deque[Future[None]] = deque()

    def submit(prediction: Prediction) -> None:
        pending.append(pool.submit(write, prediction))
        if len(pending) > _MAX_PENDING_OVERLAYS:
            pending.popleft().result()

    with ThreadPoolExecutor(threads, "posekit-writer") as pool:
        try:
            yield submit
        finally:
            for future in pending:
                future.result()
