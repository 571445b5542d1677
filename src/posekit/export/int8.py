"""Chooses the photos that calibrate int8, and measures what int8 loses in accuracy and gains in speed.

Both use training photos only.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from posekit.core.arrays import Array
from posekit.core.errors import PosekitError
from posekit.core.spec import ModelSpec
from posekit.core.timing import seconds_in_turns
from posekit.core.words import counted
from posekit.datasets.dataset import Dataset
from posekit.datasets.subsets import select_photos
from posekit.evaluation.protocols import evaluation_for
from posekit.export.quantise import COMPARED_BATCHES, correlation
from posekit.inference.loading import estimator_of
from posekit.methods.runtime import Runtime
from posekit.metrics.score import TITLES, Score

CALIBRATION_PHOTOS = 64
TRIAL_PHOTOS = 300
# A model has collapsed if int8 loses more than both this share of its score and this many points.
COLLAPSE_SHARE = 0.25
COLLAPSE_POINTS = 2.0
LEAST_CORRELATION = 0.5
"""A model has also collapsed if its int8 and float maps correlate less than this.

Unlike the score, this shows a collapse even where the float score is near 0.
"""

Progress = Callable[[Sequence[int], str], Iterable[int]]
"""Shows progress: it takes the photos of a step and the step's description, and yields those photos."""


@dataclass(frozen=True)
class Int8Trial:
    """The comparison of an int8 model with its float original, on photos that did not calibrate it."""

    photos: int
    float_score: Score
    int8_score: Score
    correlation: float
    float_seconds: float
    """The time from one frame to its poses."""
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
        """Whether int8 has ruined the model. A NaN score or correlation counts as a collapse."""
        tolerated = max(COLLAPSE_POINTS, COLLAPSE_SHARE * self.float_score.value)
        return not (self.points_lost <= tolerated and self.correlation >= LEAST_CORRELATION)

    @property
    def accuracy(self) -> str:
        return (
            f"{TITLES[self.float_score.metric]} {self.float_score.value:.1f} in float and "
            f"{self.int8_score.value:.1f} in int8 ({-self.points_lost:+.1f} points), on "
            f"{counted(self.photos, 'training photo')} that did not calibrate it; "
            f"the maps' correlation is {self.correlation:.3f}"
        )

    @property
    def speed(self) -> str:
        return (
            f"{1000 * self.float_seconds:.1f} ms a frame in float ({self.float_runtime}) and "
            f"{1000 * self.int8_seconds:.1f} ms in int8 ({self.int8_runtime}): {self.speedup:.2f}x"
        )


def divide_photos(dataset: Dataset) -> tuple[Dataset, Dataset]:
    """Divide the training photos that show people into a calibration set and a trial set."""
    train = dataset.splits.get("train")
    with_people = np.zeros(0) if train is None else np.flatnonzero(train.posed_counts)
    if train is None or len(with_people) < 2:
        raise PosekitError(
            f"int8 needs 2 or more labelled training photos, and {dataset.name} has {len(with_people)}. "
            "Val and test photos never calibrate a model, so give the data that it was trained on."
        )
    shuffled = np.random.default_rng(0).permutation(with_people)
    cut = min(CALIBRATION_PHOTOS, len(shuffled) // 2)
    calibration, trial = (
        replace(dataset, splits={"train": select_photos(train, np.sort(photos))})
        for photos in (shuffled[:cut], shuffled[cut : cut + TRIAL_PHOTOS])
    )
    return calibration, trial


def graph_inputs(spec: ModelSpec, runtime: Runtime, data: Dataset, limit: int) -> list[Array]:
    """Record up to `limit` inputs that the network gets when the data is evaluated, each a batch of one.

    They are letterboxed photos for a finder, and crops for a refiner.
    """
    recorder = _Recorder(runtime)
    evaluation = evaluation_for(data, "train", estimator_of(spec, recorder))
    for _ in evaluation.stream(evaluation.photos):
        if len(recorder.inputs) >= limit:
            break
    return recorder.inputs[:limit]


def run_trial(spec: ModelSpec, exact: Runtime, int8: Runtime, data: Dataset, progress: Progress) -> Int8Trial:
    """Score and time the float model, `exact`, and the `int8` one on the training split of `data`."""
    estimators = {"float": estimator_of(spec, exact), "int8": estimator_of(spec, int8)}
    scores = {}
    for name, estimator in estimators.items():
        evaluation = evaluation_for(data, "train", estimator)
        photos = progress(evaluation.photos, f"Scoring {name}")
        scores[name] = evaluation.score(dict(evaluation.stream(photos)))
    frame = data.splits["train"].read(0)
    calls = {name: partial(estimator, frame) for name, estimator in estimators.items()}
    seconds = seconds_in_turns(calls, 0.2, turns=3)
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
    """Wraps a runtime, and keeps a copy of every input."""

    batch_size = 1

    def __init__(self, runtime: Runtime) -> None:
        self.name = runtime.name
        self._runtime = runtime
        self.inputs: list[Array] = []

    def __call__(self, images: Array) -> list[Array]:
        self.inputs.append(images.copy())
        return self._runtime(images)
