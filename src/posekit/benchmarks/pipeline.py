"""The sections on what surrounds a model: video, memory, start-up and label files."""

from collections.abc import Iterator

from posekit.benchmarks import labels, video
from posekit.benchmarks.ratio import Finding, Ratio, Setting


def video_rates(setting: Setting) -> Iterator[Finding]:
    if setting.video is None:
        yield "Video speed was left out: it needs --video."
        return
    for name, measure in (("Video", video.video_speed), ("Video at 1080p", video.video_speed_1080p)):
        rates = measure(setting.onnx, setting.video, threads=setting.threads)
        for output in ("CSV", "CSV and overlay"):
            against = "the estimator on decoded frames"
            yield Ratio(
                f"{name} to {output}", "frames/s", rates[output], rates["estimator"], against, "share"
            )


def memory(setting: Setting) -> Iterator[Finding]:
    if setting.video is None:
        yield "Memory was left out: it needs --video."
        return
    short, long = video.video_memory(setting.onnx, setting.video)
    yield Ratio("Peak memory on the video ten times over", "MB", long, short, "the video once", "share")
    short, long = video.folder_memory(setting.onnx, setting.video)
    yield Ratio("Peak memory on 10,000 photos", "MB", long, short, "100 photos", "share")


def start(setting: Setting) -> Iterator[Finding]:
    seconds = video.cold_start(setting.onnx, setting.frame, setting.seconds)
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
