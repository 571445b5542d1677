"""The sections of `posekit ratios` that time all but the network: video, cores, memory, start-up, labels."""

import os
from collections.abc import Iterator

from posekit.benchmarks import labels, video
from posekit.benchmarks.commands import POSEKIT, command
from posekit.benchmarks.ratio import Finding, Ratio, Setting
from posekit.core.timing import seconds_in_turns
from posekit.media.photos import write_photo

FOLDER_PHOTOS = 1000


def video_rates(setting: Setting) -> Iterator[Finding]:
    if setting.video is None:
        yield "Video speed was left out: it needs --video."
        return
    for name, measure in (("Video", video.video_speed), ("Video at 1080p", video.video_speed_1080p)):
        rates = measure(setting.runnable, setting.video, threads=setting.threads)
        for output in ("CSV", "CSV and overlay"):
            against = "the estimator on decoded frames"
            yield Ratio(
                f"{name} to {output}", "frames/s", rates[output], rates["estimator"], against, "share"
            )


def cores(setting: Setting) -> Iterator[Finding]:
    if not hasattr(os, "sched_getaffinity") or setting.threads < 2:
        yield "Scaling was left out: it needs Linux, and two cores or more."
        return
    split = next(iter(setting.dataset.splits.values()))
    folder = setting.scratch / "photos"
    for photo in range(FOLDER_PHOTOS):
        write_photo(folder / f"{photo}.jpg", split.read(photo % len(split)))
    allowed = sorted(os.sched_getaffinity(0))
    words = (*POSEKIT, "predict", folder, "--model", setting.runnable, "--out", setting.scratch / "poses")
    rivals = {
        str(count): command("taskset", "--cpu-list", ",".join(map(str, allowed[:count])), *words)
        for count in (1, setting.threads)
    }
    one, several = seconds_in_turns(rivals, setting.seconds, turns=2).values()
    what = f"posekit predict on {FOLDER_PHOTOS:,} photos, with overlays, on {setting.threads} cores"
    yield Ratio(what, "s", several, one, "one core")


def memory(setting: Setting) -> Iterator[Finding]:
    if setting.video is None:
        yield "Memory was left out: it needs --video."
        return
    short, long = video.video_memory(setting.runnable, setting.video)
    yield Ratio("Peak memory on the video ten times over", "MB", long, short, "the video once", "share")
    short, long = video.folder_memory(setting.runnable, setting.video)
    yield Ratio("Peak memory on 10,000 photos", "MB", long, short, "100 photos", "share")


def start(setting: Setting) -> Iterator[Finding]:
    seconds = video.cold_start(setting.runnable, setting.frame, setting.seconds)
    for name in ("predict", "--help"):
        what = f"posekit {name} from a cold start"
        yield Ratio(what, "s", seconds[name], seconds["torch"], "importing torch", "share")


def label_files(setting: Setting) -> Iterator[Finding]:
    for outlines in (True, False):
        costs = labels.measure_label_loading(outlines=outlines)
        what = f"Loading {labels.FULL_COCO:,} people's labels {'with' if outlines else 'without'} outlines"
        for unit, ours, theirs in zip(
            ("CPU s", "peak MB"), costs["posekit"], costs["pycocotools"], strict=True
        ):
            yield Ratio(what, unit, ours, theirs, "pycocotools", "share")
