"""Choosing int8's calibration pictures, and measuring what it loses and gains. Training photos only."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from posekit.core.arrays import Array
from posekit.core.errors import PosekitError
from posekit.core.spec import ModelSpec
from posekit.core.timing import seconds_in_turns
from posekit.datasets.dataset import Dataset
from posekit.datasets.subsets import select_photos
from posekit.evaluation.protocols import evaluation_for
from posekit.export.quantise import COMPARED_BATCHES, correlation
from posekit.inference.loading import estimator_of
from posekit.methods.runtime import Runtime
from posekit.metrics.score import TITLES, Score

CALIBRATION_PHOTOS = 64
TRIAL_PHOTOS = 300
COLLAPSE_SHARE, COLLAPSE_POINTS = 0.25, 2.0
"""A model has collapsed when it loses more than both: this share of its score, and this many points."""
LEAST_CORRELATION = 0.5
"""Of the int8 maps with the float ones. It shows a collapse even where the float score is near 0."""

Progress = Callable[[Sequence[int], str], Iterable[int]]
"""Wraps a step's photos, given its description."""


@dataclass(frozen=True)
class Int8Trial:
    photos: int
    float_score: Score
    int8_score: Score
    correlation: float
    float_seconds: float
    """From frame to poses."""
    int8_seconds: float
    float_runtime: str
    int8_runtime: str

    @property
    def points_lost(self) -> float:
        return self.float_score.value - self.int8_score.value

    @property
    def speedup(self) -> float:
        return self.float_seconds / self.int8_seconds

    @property
    def collapsed(self) -> bool:
        bearable = max(COLLAPSE_POINTS, COLLAPSE_SHARE * self.float_score.value)
        return not (self.points_lost <= bearable and self.correlation >= LEAST_CORRELATION)

    @property
    def accuracy(self) -> str:
        return (
            f"{TITLES[self.float_score.metric]} {self.float_score.value:.1f} in float and "
            f"{self.int8_score.value:.1f} in int8 ({-self.points_lost:+.1f} points), on {self.photos} "
            f"training photos that did not calibrate it; the maps' correlation is {self.correlation:.3f}"
        )

    @property
    def speed(self) -> str:
        return (
            f"{1000 * self.float_seconds:.1f} ms a frame in float ({self.float_runtime}) and "
            f"{1000 * self.int8_seconds:.1f} ms in int8 ({self.int8_runtime}): {self.speedup:.2f}x"
        )


def divide_photos(dataset: Dataset) -> tuple[Dataset, Dataset]:
    """Training photos with people in them: some to calibrate on, and others for the trial."""
    train = dataset.splits.get("train")
    peopled = np.zeros(0) if train is None else np.flatnonzero(train.posed_counts)
    if train is None or len(peopled) < 2:
        raise PosekitError(
            f"int8 needs 2 or more labelled training photos, and {dataset.name} has {len(peopled)}. "
            "Val and test photos never calibrate a model, so give the data that it was trained on."
        )
    shuffled = np.random.default_rng(0).permutation(peopled)
    cut = min(CALIBRATION_PHOTOS, len(shuffled) // 2)
    calibration, trial = (
        replace(dataset, splits={"train": select_photos(train, np.sort(photos))})
        for photos in (shuffled[:cut], shuffled[cut : cut + TRIAL_PHOTOS])
    )
    return calibration, trial


def graph_inputs(spec: ModelSpec, runtime: Runtime, data: Dataset, limit: int) -> list[Array]:
    """What the graph is given when the data is evaluated: fitted photos for a PPN, crops for an MPN."""
    recorder = _Recorder(runtime)
    evaluation = evaluation_for(data, "train", estimator_of(spec, recorder))
    for _ in evaluation.stream(evaluation.photos):
        if len(recorder.inputs) >= limit:
            break
    return recorder.inputs[:limit]


def run_trial(spec: ModelSpec, exact: Runtime, int8: Runtime, data: Dataset, progress: Progress) -> Int8Trial:
    estimators = {"float": estimator_of(spec, exact), "int8": estimator_of(spec, int8)}
    scores = {}
    for name, estimator in estimators.items():
        evaluation = evaluation_for(data, "train", estimator)
        scores[name] = evaluation.score(
            dict(evaluation.stream(progress(evaluation.photos, f"Scoring {name}")))
        )
    frame = data.splits["train"].read(0)
    seconds = seconds_in_turns(
        {name: partial(each, frame) for name, each in estimators.items()}, 0.2, turns=3
    )
    return Int8Trial(
        photos=len(data.splits["train"]),
        float_score=scores["float"],
        int8_score=scores["int8"],
        correlation=correlation(exact, int8, graph_inputs(spec, exact, data, COMPARED_BATCHES)),
        float_seconds=seconds["float"],
        int8_seconds=seconds["int8"],
        float_runtime=exact.name,
        int8_runtime=int8.name,
    )


class _Recorder:
    batch_size = 1

    def __init__(self, runtime: Runtime) -> None:
        self.name, self._runtime = runtime.name, runtime
        self.inputs: list[Array] = []

    def __call__(self, images: Array) -> list[Array]:
        self.inputs.append(images.copy())
        return self._runtime(images)
