"""The result of scoring."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import orjson

from posekit.core.arrays import Array
from posekit.core.skeleton import Skeleton

TITLES = {"coco": "OKS AP", "mpii-ap": "MPII multi-person AP", "pckh": "PCKh@0.5", "pck": "PCK"}


@dataclass(frozen=True)
class Score:
    metric: str
    """A key of `TITLES`."""
    value: float
    """In percent."""
    details: dict[str, Any]
    """Numeric columns, and "per_joint" by joint name. What the labels leave undefined is absent."""
    protocol: str
    """What was measured, on which photos, and what the model was given."""

    @property
    def headline(self) -> str:
        return f"{TITLES[self.metric]} {self.value:.2f}"

    @property
    def columns(self) -> dict[str, float]:
        return {name: value for name, value in self.details.items() if name != "per_joint"}

    def noting(self, *remarks: str) -> "Score":
        return replace(self, protocol="; ".join([self.protocol, *remarks]))

    def to_json(self) -> str:
        return orjson.dumps(asdict(self)).decode()


def percent(hits: Array, counted: Array, axis: int | None = None) -> Array:
    """NaN where nothing counts."""
    with np.errstate(invalid="ignore"):
        return 100 * np.where(counted, hits, 0).sum(axis) / counted.sum(axis)


def defined(values: dict[str, Any]) -> dict[str, float]:
    return {name: float(value) for name, value in values.items() if np.isfinite(value)}


def by_joint(skeleton: Skeleton, values: Array) -> dict[str, float]:
    return defined(dict(zip(skeleton.names, values, strict=True)))
