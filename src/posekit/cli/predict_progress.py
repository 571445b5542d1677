"""The progress bar and the closing summary of `posekit predict`."""

import sys
import time
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Self

from posekit.core.words import counted
from posekit.prediction.sources import Source
from posekit.prediction.streaming import Prediction

if TYPE_CHECKING:
    from rich.progress import Progress

_REDRAW_EVERY = 0.25
"""The seconds between redraws of the progress bar."""
_LOG_EVERY = 10.0
"""The seconds between lines of progress where there is no terminal to draw a bar on."""


@dataclass
class _Task:
    """The progress of one video, or of all the photos together."""

    name: str
    total: int | None
    start: float
    done: int = 0
    last_frame: int | None = None

    def status(self, now: float) -> str:
        rate = self.done / (now - self.start)
        speed = f"{rate:.1f} frames a second"
        if not self.total:
            return f"{self.done:,}, {speed}"
        total = max(self.total, self.done)  # a video may have more frames than it states
        remaining = timedelta(seconds=round((total - self.done) / rate))
        return f"{self.done:,} of {total:,}, {speed}, {remaining} left"


class Tally:
    """Counts the predictions, shows their progress, and sums them up at the end."""

    def __init__(self, sources: list[Source], frames: range) -> None:
        self.pictures = 0
        self._frames = frames
        self._seen = {"photo": 0, "frame": 0, "pose": 0, "dropped frame": 0}
        self._bar: Progress | None = None
        self._every = _REDRAW_EVERY if sys.stderr.isatty() else _LOG_EVERY
        self._start = time.perf_counter()
        self._shown_at = self._start
        self._counted_at = self._start
        photos = _Task("photos", sum(source.kind == "photo" for source in sources), self._start)
        self._tasks: dict[Source | None, _Task] = {None: photos}
        """The task of each video, and under None that of the photos."""
        self._advanced: dict[Source | None, _Task] = {}
        """The tasks that have advanced since progress was last shown."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.stop()

    def count(self, prediction: Prediction) -> None:
        self.pictures += 1
        self._seen["photo" if prediction.frame is None else "frame"] += 1
        self._seen["pose"] += len(prediction.poses)
        video = None if prediction.frame is None else prediction.source
        if video not in self._tasks:
            length = self._length(prediction.source)
            self._tasks[video] = _Task(prediction.source.name, length, self._counted_at)
        task = self._tasks[video]
        self._advanced[video] = task
        if prediction.frame is not None and task.last_frame is not None:
            steps_since_last = (prediction.frame - task.last_frame) // self._frames.step
            self._seen["dropped frame"] += steps_since_last - 1
        task.done += 1
        task.last_frame = prediction.frame
        self._counted_at = time.perf_counter()
        if self._counted_at - self._shown_at >= self._every and self.pictures > 1:
            self._shown_at = self._counted_at
            self._show()

    @property
    def photos(self) -> int:
        return self._seen["photo"]

    def summary(self) -> str:
        seconds = time.perf_counter() - self._start
        counts = [counted(count, kind) for kind, count in self._seen.items() if count or kind == "pose"]
        return f"{', '.join(counts)} in {seconds:.1f} s ({self.pictures / seconds:.1f} frames a second)"

    def _length(self, video: Source) -> int | None:
        """Return the number of frames that will be processed, if the video states its length."""
        from posekit.media.video import stated_length

        length = None if video.live else stated_length(Path(video.location))
        if not length:
            return length
        return len(range(self._frames.start, min(length, self._frames.stop), self._frames.step))

    def _show(self) -> None:
        tasks = sorted(self._advanced.values(), key=lambda task: task.start)
        self._advanced = {}
        if not sys.stderr.isatty():
            for task in tasks:
                print(f"{task.name}: {task.status(self._counted_at)}", file=sys.stderr)
            return
        if self._bar is None:
            self._bar = _started_bar()
        for row in self._bar.task_ids:  # make the rows anew, since Rich can't reset a total to unknown
            self._bar.remove_task(row)
        for task in tasks:
            self._bar.add_task(
                task.name, total=task.total, completed=task.done, status=task.status(self._counted_at)
            )


def _started_bar() -> Progress:
    """Start a progress bar. Rich is imported only now, so that a short run never waits for it."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[status]}"),
    )
    bar = Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False)
    bar.start()
    return bar
