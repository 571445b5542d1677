"""posekit beside the peer, from decoded photos or from a cold start to poses."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import groupby, islice
from pathlib import Path

import numpy as np

from posekit.benchmarks.commands import POSEKIT, command
from posekit.benchmarks.peer import NAME, PUBLISHED_AP, SIZE, Peer
from posekit.benchmarks.ratio import AccuracyAndTime, Finding, Ratio, Setting
from posekit.core.arrays import Pixels
from posekit.core.errors import PosekitError
from posekit.core.timing import seconds_in_turns
from posekit.evaluation.cases import choose_split
from posekit.evaluation.evaluate import evaluate
from posekit.inference.estimator import Estimator
from posekit.inference.loading import load
from posekit.media.photos import read_photo, write_photo
from posekit.prediction.streaming import predict
from posekit.prediction.tracking.tracker import Tracker

TIMED_PHOTOS = 200
TRIAL_PHOTOS = 12
"""The peer's fastest runtime and precision are chosen on this many photos."""
CALIBRATION_PHOTOS = 32
FOLLOWED_FRAMES = 100
_FIRST_RESULT = (
    "import sys; from ultralytics import YOLO; "
    "YOLO(sys.argv[1], task='pose').predict(sys.argv[2], device='cpu')"
)


def about_the_peer(peer: Peer) -> str:
    """Give the note on the peer's accuracy, which stands beside every figure of its speed."""
    state = (
        "with its trained weights" if peer.weights else "untrained, built from its YAML, so it finds nobody"
    )
    return (
        f"{NAME}'s published accuracy is {PUBLISHED_AP} AP on COCO val2017, in float, "
        "trained on all of COCO. "
        f"It was timed {state}."
    )


def frames(setting: Setting, peer: Peer) -> Iterator[Finding]:
    """Time each model and the peer from decoded photos to poses, and score each model."""
    split = setting.dataset.splits[choose_split(setting.dataset, None)]
    files = split.files[np.unique(np.linspace(0, len(split) - 1, TIMED_PHOTOS).astype(int))].tolist()
    variant, trials = fastest_variant(setting, peer, files[:TRIAL_PHOTOS])
    photos = [read_photo(file) for file in files]
    estimators = _estimators(setting)
    rivals = {name: partial(_one_by_one, estimator, photos) for name, estimator in estimators.items()}
    peer_pass = peer.work("frames_to_poses", variant, files, str(_calibration_folder(setting)))
    seconds = seconds_in_turns(rivals | {NAME: peer_pass}, setting.seconds, turns=3)
    ms = {name: 1e3 * time / len(photos) for name, time in seconds.items()}

    yield AccuracyAndTime(NAME, ms[NAME], PUBLISHED_AP, "COCO val2017", published=True)
    for name, estimator in estimators.items():
        yield Ratio(f"Frame to poses: {name}", "ms", ms[name], ms[NAME], f"{NAME}, {variant}")
        if setting.data:
            score = evaluate(estimator, setting.dataset, metric="coco")
            yield AccuracyAndTime(name, ms[name], score.value, score.scored_on)
            yield (
                f"{name} on {estimator.stages[-1].runtime.name}: AP {score.value:.1f}, and "
                f"{score.details['APKept']:.1f} at its default threshold, on {score.scored_on}."
            )
    tried = "; ".join(f"{name} {time:.1f} ms" for name, time in trials.items())
    yield (
        f"Each time is the mean over {len(photos)} evenly spread photos, one at a time and already decoded, "
        f"at the default threshold. Ultralytics {peer.ask('describe')['version']} ran at {SIZE} px with the "
        f"NMS-free head, in its smallest letterbox, and in the fastest of: {tried}."
    )


def following(setting: Setting, peer: Peer) -> Iterator[Finding]:
    """Time the tracker and the peer on a stretch of video that shows one person."""
    if setting.video is None:
        yield "Following one person was left out: it needs --video."
        return
    estimator = load(setting.runnable, threads=setting.threads)
    with closing(predict(setting.video, estimator)) as predictions:
        stretches = groupby(predictions, key=lambda each: len(each.poses))
        alone = (list(islice(stretch, FOLLOWED_FRAMES)) for count, stretch in stretches if count == 1)
        chosen = next((stretch for stretch in alone if len(stretch) == FOLLOWED_FRAMES), None)
    if chosen is None:
        raise PosekitError(f"{setting.video} never shows one person alone for {FOLLOWED_FRAMES} frames.")
    files = [str(setting.scratch / f"frame{each.frame}.png") for each in chosen]
    for file, each in zip(files, chosen, strict=True):
        write_photo(Path(file), each.image)

    def follow() -> None:
        tracker = Tracker(estimator)
        for each in chosen:
            tracker(each.image, each.time)

    variant, _ = fastest_variant(setting, peer, files[:TRIAL_PHOTOS])
    peer_pass = peer.work("frames_to_poses", variant, files, str(_calibration_folder(setting)))
    seconds = seconds_in_turns({"own": follow, NAME: peer_pass}, setting.seconds, turns=3)
    own, theirs = (1e3 * time / len(files) for time in seconds.values())
    yield Ratio("One person in a video: frame to tracked pose", "ms", own, theirs, f"{NAME}, {variant}")
    height, width = chosen[0].image.shape[:2]
    yield (
        f"The video is timed on its first {FOLLOWED_FRAMES} frames in a row that show one person, "
        f"already decoded, at {width}x{height}. The peer runs without a tracker."
    )


def fastest_variant(setting: Setting, peer: Peer, files: list[str]) -> tuple[str, dict[str, float]]:
    """Give the peer's fastest runtime and precision, and the milliseconds of each that was tried."""
    calibration = str(_calibration_folder(setting))
    rivals = {
        name: peer.work("frames_to_poses", name, files, calibration)
        for name in peer.ask("describe")["variants"]
    }
    trials = {
        name: 1e3 * time / len(files) for name, time in seconds_in_turns(rivals, setting.seconds).items()
    }
    return min(trials, key=trials.__getitem__), trials


def cold_start(setting: Setting, peer: Peer) -> Iterator[Finding]:
    """Time a new process up to its first result."""
    photo = setting.scratch / "frame.jpg"
    out = setting.scratch / "predictions"
    write_photo(photo, setting.frame)
    rivals = {
        form: command(
            peer.python, "-c", _FIRST_RESULT, peer.ask("exported", form), photo, environment=peer.environment
        )
        for form in ("onnx", "openvino")
    }
    own = command(*POSEKIT, "predict", photo, "--model", setting.runnable, "--out", out)
    seconds = seconds_in_turns(rivals | {"own": own}, setting.seconds, turns=2)
    best = min(rivals, key=seconds.__getitem__)
    yield Ratio("Cold start to the first result", "s", seconds["own"], seconds[best], f"{NAME}, {best}")


def _estimators(setting: Setting) -> dict[str, Estimator]:
    """Give each choice among the bundled models, or else the user's own model."""
    with_threads = partial(load, threads=setting.threads)
    if setting.model != "default":
        return {setting.model: with_threads(setting.runnable)}
    return {
        "--model ppn_fast": with_threads("ppn_fast"),
        "the default": with_threads(),
    }


def _one_by_one(estimator: Estimator, photos: list[Pixels]) -> None:
    for photo in photos:
        estimator(photo)


def _calibration_folder(setting: Setting) -> Path:
    """Give photos to calibrate the peer's int8 form on. It is timed and not scored, so any will do."""
    folder = setting.scratch / "calibration" / "images"
    if not folder.exists():
        split = next(iter(setting.dataset.splits.values()))
        for photo in range(min(CALIBRATION_PHOTOS, len(split))):
            write_photo(folder / f"{photo}.jpg", split.read(photo))
    return folder
