"""Which files `posekit predict` writes, and the thread that draws and encodes overlays meanwhile."""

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

_BACKLOG = 3
"""Overlays that may wait to be drawn."""
_VIDEOS_AT_ONCE = 4
"""Each holds a second of frames in memory."""
_JPEG_SIDE = 65_500


@dataclass
class Saver:
    folder: OutputFolder
    formats: Collection[str] = ("coco",)
    overlay: bool = True
    options: Options = field(default_factory=Options)
    watched: bool = False
    """Somebody looks on, so the videos come one by one, and none is skipped."""
    written: list[Path] = field(default_factory=list, init=False)
    """All but the files of single photos."""
    first_overlay: Path | None = field(default=None, init=False)
    """Of a photo."""
    skipped: list[Source] = field(default_factory=list, init=False)
    """The videos whose results an earlier command has finished with the same model and options."""

    def __post_init__(self) -> None:
        if "slp" in self.formats:
            require_sleap()
        self.options = replace(self.options, steady_overlay=self.overlay or self.watched)

    def run(
        self, sources: list[Source], estimator: Estimator, on_error: OnError = fail
    ) -> Generator[Prediction]:
        """Save each prediction and yield it. Closed early, it leaves valid files of those so far."""
        groups = [group for group in grouped(sources, self.options) if not self._is_done(group[0], estimator)]
        photos, videos, live = (
            [group for group in groups if group[0].kind in kinds]
            for kinds in (["photo"], ["video"], ["camera", "stream"])
        )
        for group in photos:
            yield from self._save(group, estimator, on_error)
        shared, workers = side_by_side(estimator, 1 if self.watched else min(len(videos), _VIDEOS_AT_ONCE))
        runs = [self._save(group, shared, on_error) for group in videos]
        for run in [interleaved(runs, workers)] if workers > 1 else runs:
            yield from run
        for group in live:
            yield from self._save(group, estimator, on_error)

    def _is_done(self, source: Source, estimator: Estimator) -> bool:
        if source.kind != "video" or self.watched:
            return False
        folder = source.stem.rpartition("/")[0]
        files = self.folder.made_by(folder, self._origin([source]), self._recipe(source, estimator))
        if len(files) < len(set(self.formats)) + self.overlay:
            return False
        self.written += files
        self.skipped.append(source)
        return True

    def _save(self, group: list[Source], estimator: Estimator, on_error: OnError) -> Generator[Prediction]:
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
                    if writers is None:  # only now, so that an unreadable source leaves no files
                        writers = self._open(group, files, outputs)
                    for write in writers:
                        write(prediction)
                    yield prediction
            except (GeneratorExit, KeyboardInterrupt) as error:
                stop = error  # held back, so that the files so far are closed and kept
            for output in outputs:
                output.complete, output.recipe = stop is None, recipe
        self.written += [output.path for output in outputs]
        if stop is not None:
            raise stop

    def _open(self, group: list[Source], files: ExitStack, outputs: list[Output]) -> list[Write]:
        source = group[0]
        prefix = "" if source.kind == "photo" else f"{source.stem}_"

        def create(stem: str, suffix: str, in_place: bool = False) -> Path:
            output = self.folder.create(prefix + stem, suffix, self._origin(group), in_place=in_place)
            outputs.append(files.enter_context(output))
            return outputs[-1].draft

        writers = []
        if "coco" in self.formats:
            writers.append(files.enter_context(coco_file(create("poses", ".json"), group)))
        if "csv" in self.formats:
            # A camera's rows can be followed as they come, and outlast a crash.
            writers.append(files.enter_context(csv_file(create("poses", ".csv", in_place=source.live))))
        if "dlc" in self.formats:
            writers.append(
                files.enter_context(dlc_file(create("dlc", ".csv"), self.options.max_subjects == 1))
            )
        if "slp" in self.formats:
            writers.append(files.enter_context(slp_file(create("poses", ".slp"))))
        if "openpose" in self.formats:
            writers.append(_openpose_frames(create("openpose", "")) if prefix else self._openpose_photo)
        if self.overlay and prefix:
            create("poses", ".mp4")
            draw = files.enter_context(_overlay_video(outputs[-1], source, self.options.frames))
            writers.append(files.enter_context(_in_background(draw, threads=1)))
        elif self.overlay:
            threads = min(_BACKLOG, usable_cores())
            writers.append(files.enter_context(_in_background(self._overlay_photo, threads)))
        return writers

    def _origin(self, group: list[Source]) -> str:
        """Give what a later run must repeat to replace these results. A recording can't be repeated."""
        if group[0].live:
            return os.urandom(8).hex()
        inputs = sorted(os.path.realpath(source.location) for source in group)
        is_excerpt = group[0].kind == "video" and self.options.frames != ALL_FRAMES
        return "\0".join([*inputs, str(self.options.frames)] if is_excerpt else inputs)

    def _recipe(self, video: Source, estimator: Estimator) -> str:
        from importlib.metadata import version  # slow to import, and not needed for photos

        choices = (sorted(set(self.formats)), self.overlay, self.options, video.name)
        return repr((version("posekit"), file_stamp(Path(video.location)), estimator.fingerprint, choices))

    def _beside(self, source: Source, ending: str, suffix: str) -> AbstractContextManager[Output]:
        return self.folder.create(f"{source.stem}_{ending}", suffix, self._origin([source]))

    def _openpose_photo(self, prediction: Prediction) -> None:
        with self._beside(prediction.source, "keypoints", ".json") as output:
            write_openpose(output.draft, prediction.poses)

    def _overlay_photo(self, prediction: Prediction) -> None:
        suffix = ".jpg" if max(prediction.image.shape) <= _JPEG_SIDE else ".png"
        with self._beside(prediction.source, "poses", suffix) as output:
            write_photo(output.draft, prediction.overlay())
        self.first_overlay = self.first_overlay or output.path


def _openpose_frames(folder: Path) -> Write:
    def write(prediction: Prediction) -> None:
        name = f"{Path(prediction.source.stem).name}_{prediction.frame:012}_keypoints.json"
        write_openpose(folder / name, prediction.poses)

    return write


@contextmanager
def _overlay_video(output: Output, source: Source, frames: range) -> Iterator[Write]:
    """An excerpt starts at time 0, and has no sound."""
    from posekit.media.video_writer import VideoWriter

    whole = frames == ALL_FRAMES
    video = VideoWriter(output.draft, Path(source.location) if whole and not source.live else None)
    start = 0.0 if whole else None

    def write(prediction: Prediction) -> None:
        nonlocal start
        assert prediction.time is not None
        start = prediction.time if start is None else start
        video.write(prediction.overlay(), prediction.time - start)

    try:
        yield write
    finally:
        video.close(complete=output.complete)


@contextmanager
def _in_background(write: Write, threads: int) -> Iterator[Write]:
    pending: deque[Future[None]] = deque()

    def submit(prediction: Prediction) -> None:
        pending.append(pool.submit(write, prediction))
        if len(pending) > _BACKLOG:
            pending.popleft().result()

    with ThreadPoolExecutor(threads, "posekit-writer") as pool:
        try:
            yield submit
        finally:
            for future in pending:
                future.result()
