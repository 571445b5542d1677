"""What the sections of `posekit ratios` are given, and what they give back."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from posekit.benchmarks.frames import crowd, crowded_photo
from posekit.core.arrays import Pixels
from posekit.datasets.dataset import Dataset
from posekit.datasets.load import load_dataset
from posekit.export.export import export
from posekit.inference.model_files import bundled_name, is_onnx, resolve_model


class Ratio(NamedTuple):
    """A measurement beside its baseline."""

    what: str
    unit: str
    ours: float
    baseline: float
    against: str
    """What the baseline is."""
    kind: str = "speed-up"
    """"speed-up" for times, where it is baseline / ours; "gain" for rates; or a "share" of the baseline."""

    @property
    def value(self) -> float:
        return self.baseline / self.ours if self.kind == "speed-up" else self.ours / self.baseline


class AccuracyAndTime(NamedTuple):
    """A model's place in the plot of accuracy against time."""

    name: str
    ms: float
    ap: float
    scored_on: str
    published: bool = False
    """The AP is its makers' figure, and was not measured."""


Finding = Ratio | AccuracyAndTime | str
"""A row of the table, a point of the plot, or a note beneath them."""


@dataclass
class Setting:
    """The options of `posekit ratios`, and the inputs that its sections share."""

    model: str
    data: Path | None
    video: Path | None
    resnet: str | None
    threads: int
    seconds: float
    """How long to time each side of a comparison."""
    scratch: Path

    @property
    def runnable(self) -> str | Path:
        """The model as a user would run it on a CPU: a bundled one by its name, and any other exported."""
        return self.model if bundled_name(self.model, "finder") else self.onnx

    @cached_property
    def onnx(self) -> Path:
        path = resolve_model(self.model)
        return path if is_onnx(path) else export(path, self.scratch / "model.onnx", threads=self.threads).path

    @cached_property
    def dataset(self) -> Dataset:
        return load_dataset(self.data or "figures")

    @cached_property
    def frame(self) -> Pixels:
        return crowded_photo(self.dataset) if self.data else crowd()[0]
