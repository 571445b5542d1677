"""Where an estimator's time goes, measured on the path that users take."""

import copy
import time
from dataclasses import dataclass, replace

import numpy as np

from posekit.core.arrays import Array, Pixels
from posekit.core.geometry import Size
from posekit.inference.estimator import Estimator
from posekit.methods.runtime import Runtime

FEWEST_ROUNDS = 5
WARM_ROUNDS = 5
"""On CUDA, a graph is captured only after a few calls."""


@dataclass(frozen=True)
class Stages:
    seconds: dict[str, float]
    """Medians of prepare, network and finish for the first model, and of all that a refiner adds."""
    input_size: Size
    passes: int
    """Of the first network: 2 with a flip test."""
    people: int

    @property
    def total(self) -> float:
        return sum(self.seconds.values())


class Stopwatch:
    """Stands in for a runtime, and notes when each of its calls begins and ends."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime, self.name, self.batch_size = runtime, runtime.name, runtime.batch_size
        self.spans: list[tuple[float, float]] = []
        self.input_size: Size = (0, 0)

    def __call__(self, images: Array) -> list[Array]:
        self.input_size = (images.shape[2], images.shape[1])
        start = time.perf_counter()
        outputs = self.runtime(images)
        self.spans.append((start, time.perf_counter()))
        return outputs


def time_stages(estimator: Estimator, frame: Pixels, seconds: float) -> Stages:
    first = copy.copy(estimator.finder or estimator.refiner)
    assert first is not None
    first.runtime = watch = Stopwatch(first.runtime)
    refining = estimator.finder is not None and estimator.refiner is not None
    role = "finder" if estimator.finder else "refiner"
    alone = replace(Estimator(None, None, estimator.threshold), **{role: first})  # type: ignore[arg-type]

    def one_round() -> tuple[list[float], int]:
        watch.spans.clear()
        start = time.perf_counter()
        poses = alone(frame)
        end = time.perf_counter()
        if refining:
            poses = estimator.estimate([frame], [np.column_stack([poses.boxes, poses.score])])[0]
        refine = time.perf_counter() - end
        prepare, network = watch.spans[0][0] - start, sum(stop - begin for begin, stop in watch.spans)
        return [prepare, network, end - start - prepare - network, refine], len(poses)

    people = [one_round()[1] for _ in range(WARM_ROUNDS)][-1]
    rounds: list[list[float]] = []
    deadline = time.perf_counter() + seconds
    while len(rounds) < FEWEST_ROUNDS or time.perf_counter() < deadline:
        rounds.append(one_round()[0])
    names = ("prepare", "network", "finish", "refine")[: 3 + refining]
    medians = dict(zip(names, np.median(rounds, axis=0).tolist(), strict=False))
    return Stages(medians, watch.input_size, len(watch.spans), people)
