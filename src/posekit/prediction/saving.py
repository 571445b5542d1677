"""Which files `posekit predict` writes, and the thread that draws and encodes overlays meanwhile."""

import os
from collections import deque
from collections.abc import Collection, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from posekit.core.cores import usable_cores
from posekit.core.output_folder import Output, OutputFolder
from posekit.inference.estimator import Estimator
from posekit.media.draw import draw_poses
from posekit.media.photos import write_photo
from posekit.prediction.result_files import Write, coco_file, csv_file, write_openpose
from posekit.prediction.smoothing import Smoother
from posekit.prediction.sources import OnError, Source, fail
from posekit.prediction.streaming import Prediction, grouped, predict_group

_BACKLOG = 3
"""Overlays that may wait to be drawn."""
_JPEG_SIDE = 65_500


@dataclass
class Saver:
    folder: OutputFolder
    formats: Collection[str] = ("coco",)
    overlay: bool = True
    smooth: bool = False
    """Smooth the data too. An overlay video is always smoothed."""
    written: list[Path] = field(default_factory=list, init=False)
    """All but the files of single photos."""
    first_overlay: Path | None = field(default=None, init=False)
    """Of a photo."""

    def run(
        self, sources: list[Source], estimator: Estimator, on_error: OnError = fail
    ) -> Generator[Prediction]:
        """Saves each prediction and yields it. Closed early, it leaves valid files of those so far."""
        for group in grouped(sources):
            outputs: list[Output] = []
            with (
                closing(predict_group(group, estimator, self.smooth, on_error)) as predictions,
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
                    output.complete = stop is None
            self.written += [output.path for output in outputs]
            if stop is not None:
                raise stop

    def _open(self, group: list[Source], files: ExitStack, outputs: list[Output]) -> list[Write]:
        source = group[0]
        prefix = "" if source.kind == "photo" else f"{source.stem}_"

        def create(stem: str, suffix: str, in_place: bool = False) -> Path:
            output = self.folder.create(prefix + stem, suffix, _origin(group), in_place=in_place)
            outputs.append(files.enter_context(output))
            return outputs[-1].draft

        writers = []
        if "coco" in self.formats:
            writers.append(files.enter_context(coco_file(create("poses", ".json"), group)))
        if "csv" in self.formats:
            # A camera's rows can be followed as they come, and outlast a crash.
            writers.append(files.enter_context(csv_file(create("poses", ".csv", in_place=source.live))))
        if "openpose" in self.formats:
            writers.append(_openpose_frames(create("openpose", "")) if prefix else self._openpose_photo)
        if self.overlay and prefix:
            create("poses", ".mp4")
            draw = files.enter_context(_overlay_video(outputs[-1], source, not self.smooth))
            writers.append(files.enter_context(_in_background(draw, threads=1)))
        elif self.overlay:
            threads = min(_BACKLOG, max(1, usable_cores() // 2))
            writers.append(files.enter_context(_in_background(self._overlay_photo, threads)))
        return writers

    def _beside(self, source: Source, ending: str, suffix: str) -> AbstractContextManager[Output]:
        return self.folder.create(f"{source.stem}_{ending}", suffix, _origin([source]))

    def _openpose_photo(self, prediction: Prediction) -> None:
        with self._beside(prediction.source, "keypoints", ".json") as output:
            write_openpose(output.draft, prediction.poses)

    def _overlay_photo(self, prediction: Prediction) -> None:
        suffix = ".jpg" if max(prediction.image.shape) <= _JPEG_SIDE else ".png"
        with self._beside(prediction.source, "poses", suffix) as output:
            write_photo(output.draft, prediction.overlay())
        self.first_overlay = self.first_overlay or output.path


def _origin(group: list[Source]) -> str:
    """What a later run must repeat to replace these results. A recording can't be repeated."""
    if group[0].live:
        return os.urandom(8).hex()
    return "\0".join(sorted(os.path.realpath(source.location) for source in group))


def _openpose_frames(folder: Path) -> Write:
    def write(prediction: Prediction) -> None:
        name = f"{Path(prediction.source.stem).name}_{prediction.frame:012}_keypoints.json"
        write_openpose(folder / name, prediction.poses)

    return write


@contextmanager
def _overlay_video(output: Output, source: Source, smooth: bool) -> Iterator[Write]:
    from posekit.media.video_writer import VideoWriter

    video, smoother = VideoWriter(output.draft, None if source.live else Path(source.location)), Smoother()

    def write(prediction: Prediction) -> None:
        assert prediction.time is not None
        poses = smoother(prediction.poses, prediction.time) if smooth else prediction.poses
        video.write(draw_poses(prediction.image, poses), prediction.time)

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
