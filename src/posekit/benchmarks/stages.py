"""Where an estimator's time goes, measured on the path that users take."""

import copy
import time
from dataclasses import dataclass

import numpy as np

from posekit.core.arrays import Array, Pixels
from posekit.core.geometry import Size
from posekit.inference.estimator import Estimator
from posekit.methods.finder import Finder
from posekit.methods.runtime import Runtime

FEWEST_ROUNDS = 5
WARM_ROUNDS = 5
"""On CUDA, a graph is captured only after a few calls."""


@dataclass(frozen=True)
class Stages:
    seconds: dict[str, float]
    """The median times of "prepare", "network" and "finish" in the first stage, and of "refine"."""
    input_size: Size
    passes: int
    """How often the first network runs on a frame: twice with the flip test."""
    people: int

    @property
    def total(self) -> float:
        return sum(self.seconds.values())


class Stopwatch:
    """Stands in for a runtime, and notes when each of its calls begins and ends."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.name = runtime.name
        self.batch_size = runtime.batch_size
        self.spans: list[tuple[float, float]] = []
        self.input_size: Size = (0, 0)

    def __call__(self, images: Array) -> list[Array]:
        self.input_size = (images.shape[2], images.shape[1])
        start = time.perf_counter()
        outputs = self.runtime(images)
        self.spans.append((start, time.perf_counter()))
        return outputs


def time_stages(estimator: Estimator, frame: Pixels, seconds: float) -> Stages:
    """Run the estimator on one frame again and again for about `seconds`."""
    first = copy.copy(estimator.stages[0])
    first.runtime = watch = Stopwatch(first.runtime)
    refining = len(estimator.stages) == 2
    if isinstance(first, Finder):
        alone = Estimator(first, None, estimator.threshold)
    else:
        alone = Estimator(None, first, estimator.threshold)

    def one_round() -> tuple[list[float], int]:
        watch.spans.clear()
        start = time.perf_counter()
        poses = alone(frame)
        end = time.perf_counter()
        if refining:
            poses = estimator.estimate([frame], [np.column_stack([poses.boxes, poses.score])])[0]
        refine = time.perf_counter() - end
        prepare = watch.spans[0][0] - start
        network = sum(stop - begin for begin, stop in watch.spans)
        return [prepare, network, end - start - prepare - network, refine], len(poses)

    for _ in range(WARM_ROUNDS):
        _, people = one_round()
    rounds: list[list[float]] = []
    deadline = time.perf_counter() + seconds
    while len(rounds) < FEWEST_ROUNDS or time.perf_counter() < deadline:
        rounds.append(one_round()[0])
    names = ("prepare", "network", "finish", "refine")
    medians = dict(zip(names, np.median(rounds, axis=0).tolist(), strict=True))
    if not refining:
        del medians["refine"]
    return Stages(medians, watch.input_size, len(watch.spans), people)
