"""What `posekit predict` costs beyond its model: speed on video, memory on long inputs, and start-up."""

import itertools
import os
import subprocess
import sys
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import av

from posekit.benchmarks.commands import POSEKIT, command
from posekit.core.arrays import Pixels
from posekit.core.output_folder import OutputFolder
from posekit.core.timing import seconds_in_turns
from posekit.inference.estimator import Estimator
from posekit.inference.loading import load
from posekit.media.photos import write_photo
from posekit.media.video import open_video, stated_length, video_frames
from posekit.prediction.saving import Saver
from posekit.prediction.sources import find_sources

# Linux starts a child's peak memory at its parent's, so a small process has to stand between.
_PRINT_PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def video_speed(model: str | Path, video: Path, threads: int, rounds: int = 2) -> dict[str, float]:
    """Measure frames a second of the bare estimator and with result files, as the best of `rounds`."""
    estimator = load(model, threads=threads)
    measures = {
        "estimator": partial(_estimator_rate, estimator, video),
        "CSV": partial(_saving_rate, estimator, video, overlay=False),
        "CSV and overlay": partial(_saving_rate, estimator, video, overlay=True),
    }
    best = dict.fromkeys(measures, 0.0)
    for _ in range(rounds):
        for name, measure in measures.items():
            best[name] = max(best[name], measure())
    return best


def video_speed_1080p(model: str | Path, video: Path, threads: int, frames: int = 300) -> dict[str, float]:
    """`video_speed` on the video's start, enlarged to 1920x1080 and encoded as H.264 High profile."""
    with TemporaryDirectory() as folder:
        large = Path(folder, "1080p.mp4")
        with open_video(video, video) as source, av.open(large, "w") as target:
            rate = source.streams.video[0].average_rate
            stream = target.add_stream(
                "libx264", rate, {"preset": "veryfast", "crf": "20"}, width=1920, height=1080
            )
            for frame in itertools.islice(source.decode(video=0), frames):
                target.mux(stream.encode(frame))
            target.mux(stream.encode(None))
        return video_speed(model, large, threads)


def video_memory(model: str | Path, video: Path, repeats: int = 10) -> tuple[float, float]:
    """Measure the command's peak memory on the video once and `repeats` times, with overlay, CSV and JSON."""
    with TemporaryDirectory() as folder:
        looped = Path(folder, "looped.mp4")
        _loop(video, looped, repeats)
        return _peak_megabytes(model, video), _peak_megabytes(model, looped)


def folder_memory(model: str | Path, video: Path, few: int = 100, many: int = 10_000) -> tuple[float, float]:
    """Measure the command's peak memory on a few and on many photos, all one frame of the video."""
    with TemporaryDirectory() as folder:
        photo = _early_photo(video, Path(folder))
        short, long = Path(folder, "few"), Path(folder, "many")
        for photos, count in ((short, few), (long, many)):
            photos.mkdir()
            for number in range(count):
                os.link(photo, photos / f"IMG_{number:05}.jpg")
        return _peak_megabytes(model, short), _peak_megabytes(model, long)


def cold_start(model: str | Path, frame: Pixels, seconds: float) -> dict[str, float]:
    """Time new processes: one that imports torch, `posekit predict` and `posekit --help`."""
    with TemporaryDirectory() as folder:
        photo = Path(folder, "photo.jpg")
        write_photo(photo, frame)
        rivals = {
            "torch": command(sys.executable, "-c", "import torch"),
            "predict": command(*POSEKIT, "predict", photo, "--model", model, "--out", Path(folder, "out")),
            "--help": command(*POSEKIT, "--help"),
        }
        return seconds_in_turns(rivals, seconds, turns=3)


def _estimator_rate(estimator: Estimator, video: Path) -> float:
    """Frames are decoded in bursts between the timed stretches, since all of them would not fit in memory."""
    count, seconds = 0, 0.0
    with closing(video_frames(video, video)) as frames:
        while burst := [frame.pixels for frame in itertools.islice(frames, 64)]:
            start = time.perf_counter()
            for first in range(0, len(burst), estimator.batch_size):
                estimator.estimate(burst[first : first + estimator.batch_size])
            seconds += time.perf_counter() - start
            count += len(burst)
    return count / seconds


def _saving_rate(estimator: Estimator, video: Path, overlay: bool) -> float:
    with TemporaryDirectory() as folder:
        start = time.perf_counter()
        saver = Saver(OutputFolder(Path(folder)), ["csv"], overlay)
        count = sum(1 for _ in saver.run(find_sources([video]), estimator))
        return count / (time.perf_counter() - start)


def _loop(video: Path, looped: Path, repeats: int) -> None:
    with open_video(video, video) as first, av.open(looped, "w") as target:
        stream = target.add_stream_from_template(first.streams.video[0])
        end = 0
        for _ in range(repeats):
            offset = end
            with open_video(video, video) as source:
                for packet in source.demux(video=0):
                    if packet.pts is not None and packet.dts is not None:
                        packet.pts += offset
                        packet.dts += offset
                        packet.stream = stream
                        end = max(end, packet.pts + (packet.duration or 1))
                        target.mux(packet)


def _early_photo(video: Path, folder: Path) -> Path:
    number = (stated_length(video) or 0) // 10  # past the empty scene that many videos open with
    with closing(video_frames(video, video)) as frames:
        write_photo(folder / "photo.jpg", next(itertools.islice(frames, number, None)).pixels)
    return folder / "photo.jpg"


def _peak_megabytes(model: str | Path, source: Path) -> float:
    with TemporaryDirectory() as out:
        options = ["--model", str(model), "--out", out, "--format", "csv", "--format", "coco"]
        words = [sys.executable, "-c", _PRINT_PEAK, *POSEKIT, "predict", str(source), *options]
        peak = int(subprocess.run(words, check=True, stdout=subprocess.PIPE).stdout)
    return peak * (1 if sys.platform == "darwin" else 1024) / 1e6
