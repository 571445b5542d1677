"""posekit beside the peer, from a frame or a cold start to poses."""

import math
from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import torch

from posekit.benchmarks.commands import POSEKIT, command
from posekit.benchmarks.cost import network_cost
from posekit.benchmarks.frames import PEOPLE
from posekit.benchmarks.machine import matmul_rate
from posekit.benchmarks.peer import NAME, PUBLISHED_AP, RUNTIMES, SIZE, Peer
from posekit.benchmarks.ratio import Finding, Ratio, Setting
from posekit.benchmarks.stages import time_stages
from posekit.core.errors import PosekitError
from posekit.core.timing import seconds_in_turns
from posekit.evaluation.evaluate import evaluate
from posekit.inference.estimator import Estimator
from posekit.inference.loading import load
from posekit.media.photos import write_photo
from posekit.metrics.score import TITLES

_FIRST_RESULT = (
    "import sys; from ultralytics import YOLO; _, model, photo, *shape = sys.argv; "
    "YOLO(model, task='pose').predict(photo, imgsz=tuple(map(int, shape)), device='cpu')"
)


def accuracies(setting: Setting, peer: Peer) -> str:
    """This goes wherever the peer's speed does."""
    ours = "was not measured in this run (give --data)"
    if setting.data:
        score = evaluate(_estimator(setting), setting.dataset)
        ours = f"is {TITLES[score.metric]} {score.value:.1f} on {score.scored_on}"
    state = "with its trained weights" if peer.weights else "untrained, built from its YAML"
    return (
        f"{NAME}'s published accuracy is {PUBLISHED_AP} AP on COCO val2017, trained on all of COCO. "
        f"It was timed {state}. This posekit model's accuracy {ours}."
    )


def frames(setting: Setting, peer: Peer) -> Iterator[Finding]:
    frame, shape, photo = setting.frame, _letterbox(setting), str(_photo(setting))
    own, equal = _estimator(setting), _estimator(setting, size=SIZE)
    assert own.finder is not None
    rivals = {runtime: peer.work("frame_to_poses", runtime, *shape, photo) for runtime in RUNTIMES}
    rivals |= {f"bare {runtime}": peer.work("bare_network", runtime, *shape) for runtime in RUNTIMES}
    rivals |= {"own": lambda: own(frame), "equal": lambda: equal(frame)}
    if find_spec("openvino"):
        other = _estimator(setting, runtime="openvino")
        rivals["other"] = lambda: other(frame)
    ms = {name: 1e3 * time for name, time in seconds_in_turns(rivals, setting.seconds).items()}
    best = min(RUNTIMES, key=ms.__getitem__)
    against, sizes = f"{NAME} on {best}", f"{max(own.finder.spec.size)} and {SIZE} px"
    yield Ratio(f"Frame to poses at default sizes ({sizes})", "ms", ms["own"], ms[best], against)
    if "other" in ms:
        yield Ratio("The same with posekit on openvino", "ms", ms["other"], ms[best], against)
    yield Ratio(f"Frame to poses at equal size ({SIZE} px)", "ms", ms["equal"], ms[best], against)
    bare = f"{NAME}'s network alone on onnxruntime"
    yield Ratio("Frame to poses against the bare network", "ms", ms["own"], ms["bare onnxruntime"], bare)

    stages = time_stages(_reporting(PEOPLE, own, setting), frame, setting.seconds)
    outside = 1e3 * (stages.total - stages.seconds["network"])
    what = f"All outside the network, with {stages.people} people"
    yield Ratio(what, "ms", outside, ms[best], f"a frame of {against}", "share")

    limit, about = matmul_rate(torch.device("cpu"), setting.threads) / 1e9, peer.ask("describe", *shape)
    ours = network_cost(own.finder.spec, stages.input_size).multiply_adds / 1e9
    networks = {
        "posekit": (ours, stages.seconds["network"]),
        NAME: (about["multiply_adds"] / 1e9, min(ms[f"bare {runtime}"] for runtime in RUNTIMES) / 1e3),
    }
    for name, (work, seconds) in networks.items():
        what = f"{name}'s network ({work:.2f} G multiply-adds)"
        yield Ratio(what, "G multiply-adds/s", work / seconds, limit, "a matrix product", "share")
    tried = " and ".join(f"{ms[runtime]:.1f} ms on {runtime}" for runtime in RUNTIMES)
    yield (
        f"The frame is {frame.shape[1]}x{frame.shape[0]}. posekit ran it on {own.finder.runtime.name} at "
        f"{stages.input_size[0]}x{stages.input_size[1]}. Ultralytics {about['version']} ran it at "
        f"{shape[1]}x{shape[0]} with the NMS-free head, in {tried}. Both sides compute in float32."
    )


def cold_start(setting: Setting, peer: Peer) -> Iterator[Finding]:
    photo, shape = _photo(setting), _letterbox(setting)
    rivals = {
        runtime: command(
            *(peer.python, "-c", _FIRST_RESULT, peer.ask("exported", runtime, *shape), photo, *shape),
            environment=peer.environment,
        )
        for runtime in RUNTIMES
    }
    out = setting.scratch / "predictions"
    rivals["own"] = command(*POSEKIT, "predict", photo, "--model", setting.onnx, "--out", out)
    seconds = seconds_in_turns(rivals, setting.seconds, turns=2)
    best = min(RUNTIMES, key=seconds.__getitem__)
    yield Ratio("Cold start to the first result", "s", seconds["own"], seconds[best], f"{NAME} on {best}")


def _estimator(setting: Setting, size: int | None = None, runtime: str | None = None) -> Estimator:
    estimator = load(setting.onnx, size=size, runtime=runtime, threads=setting.threads)
    if estimator.finder is None:
        raise PosekitError(f"{setting.model} is an MPN, which finds no people. Compare a PPN with the peer.")
    return estimator


def _reporting(people: int, estimator: Estimator, setting: Setting) -> Estimator:
    """With the threshold that lets this many through, where the model finds as many."""
    scores = sorted(replace(estimator, threshold=0.0)(setting.frame).score.tolist(), reverse=True)
    return replace(estimator, threshold=min(scores[:people], default=0.0))


def _letterbox(setting: Setting) -> list[int]:
    """The peer's rectangular one, as height and width."""
    sides = setting.frame.shape[:2]
    return [32 * math.ceil(round(side * SIZE / max(sides)) / 32) for side in sides]


def _photo(setting: Setting) -> Path:
    write_photo(setting.scratch / "frame.jpg", setting.frame)
    return setting.scratch / "frame.jpg"
