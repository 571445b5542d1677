"""The progress bar and the closing summary of `posekit predict`."""

import sys
import time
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


class Tally:
    def __init__(self, sources: list[Source]) -> None:
        self.pictures = 0
        self._seen = {"photo": 0, "frame": 0, "pose": 0, "dropped frame": 0}
        self._bar: Progress | None = None
        self._every = _REDRAW_EVERY if sys.stderr.isatty() else _LOG_EVERY
        self._start = self._shown = self._counted = self._group_start = time.perf_counter()
        self._video: Source | None = None
        self._done = self._next_frame = 0
        self._total: int | None = sum(source.kind == "photo" for source in sources)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.stop()

    def count(self, prediction: Prediction) -> None:
        self.pictures += 1
        self._seen["photo" if prediction.frame is None else "frame"] += 1
        self._seen["pose"] += len(prediction.poses)
        if prediction.frame is not None:
            if prediction.source is not self._video:
                self._begin(prediction.source)
            self._seen["dropped frame"] += prediction.frame - self._next_frame
            self._next_frame = prediction.frame + 1
        self._done += 1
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

    def _begin(self, video: Source) -> None:
        from posekit.media.video import stated_length

        self._video, self._done, self._next_frame, self._group_start = video, 0, 0, self._counted
        self._total = None if video.live else stated_length(Path(video.location))

    def _show(self) -> None:
        name = "photos" if self._video is None else self._video.name
        total = self._total and max(self._total, self._done)
        rate = self._done / (self._counted - self._group_start)
        status = f"{self._done:,}{f' of {total:,}' if total else ''}, {rate:.1f} frames a second"
        if total:
            status += f", {timedelta(seconds=round((total - self._done) / rate))} left"
        if not sys.stderr.isatty():
            print(f"{name}: {status}", file=sys.stderr)
            return
        if self._bar is None:
            self._bar = _started_bar()
        for task in self._bar.task_ids:  # a task's total can't go back to unknown
            self._bar.remove_task(task)
        self._bar.add_task(name, total=total, completed=self._done, status=status)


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
