"""The progress bar and the closing summary of `posekit predict`."""

import sys
import time
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Self

from posekit.prediction.sources import Source
from posekit.prediction.streaming import Prediction

if TYPE_CHECKING:
    from rich.progress import Progress

_REDRAW_EVERY = 0.25
_LOG_EVERY = 10.0
"""Seconds between lines where there is no terminal to draw a bar on."""


@dataclass
class _Task:
    """The photos, or one video."""

    name: str
    total: int | None
    start: float
    done: int = 0
    last_frame: int | None = None

    def status(self, now: float) -> str:
        total = self.total and max(self.total, self.done)
        rate = self.done / (now - self.start)
        status = f"{self.done:,}{f' of {total:,}' if total else ''}, {rate:.1f} frames a second"
        return f"{status}, {timedelta(seconds=round((total - self.done) / rate))} left" if total else status


class Tally:
    def __init__(self, sources: list[Source], frames: range) -> None:
        self.pictures, self._frames = 0, frames
        self._seen = {"photo": 0, "frame": 0, "pose": 0, "dropped frame": 0}
        self._bar: Progress | None = None
        self._every = _REDRAW_EVERY if sys.stderr.isatty() else _LOG_EVERY
        self._start = self._shown = self._counted = time.perf_counter()
        photos = _Task("photos", sum(source.kind == "photo" for source in sources), self._start)
        self._tasks: dict[Source | None, _Task] = {None: photos}
        self._advanced: dict[Source | None, _Task] = {}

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
            self._tasks[video] = _Task(prediction.source.name, self._length(prediction.source), self._counted)
        task = self._advanced[video] = self._tasks[video]
        if prediction.frame is not None and task.last_frame is not None:
            self._seen["dropped frame"] += (prediction.frame - task.last_frame) // self._frames.step - 1
        task.done, task.last_frame = task.done + 1, prediction.frame
        self._counted = time.perf_counter()
        if self._counted - self._shown >= self._every and self.pictures > 1:
            self._shown = self._counted
            self._show()

    @property
    def photos(self) -> int:
        return self._seen["photo"]

    def summary(self) -> str:
        seconds = time.perf_counter() - self._start
        counts = [
            f"{count:,} {kind}{'s' * (count != 1)}"
            for kind, count in self._seen.items()
            if count or kind == "pose"
        ]
        return f"{', '.join(counts)} in {seconds:.1f} s ({self.pictures / seconds:.1f} frames a second)"

    def _length(self, video: Source) -> int | None:
        from posekit.media.video import stated_length

        length = None if video.live else stated_length(Path(video.location))
        return length and len(range(self._frames.start, min(length, self._frames.stop), self._frames.step))

    def _show(self) -> None:
        tasks, self._advanced = sorted(self._advanced.values(), key=lambda task: task.start), {}
        if not sys.stderr.isatty():
            print("\n".join(f"{task.name}: {task.status(self._counted)}" for task in tasks), file=sys.stderr)
            return
        if self._bar is None:
            self._bar = _started_bar()
        for row in self._bar.task_ids:  # a row's total can't go back to unknown
            self._bar.remove_task(row)
        for task in tasks:
            self._bar.add_task(
                task.name, total=task.total, completed=task.done, status=task.status(self._counted)
            )


def _started_bar() -> "Progress":
    """Rich is imported only now, so that a short run never waits for it."""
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
