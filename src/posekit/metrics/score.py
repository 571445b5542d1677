"""The result of scoring."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson

from posekit.core.arrays import Array
from posekit.core.skeleton import Skeleton

TITLES = {
    "coco": "OKS AP",
    "crowding": "OKS AP",
    "mpii-ap": "MPII multi-person AP",
    "pckh": "PCKh@0.5",
    "pck": "PCK",
}


@dataclass(frozen=True)
class Score:
    """A metric's value, its breakdown, and the conditions under which it was measured."""

    metric: str
    """A key of `TITLES`."""
    value: float
    """The headline figure, in percent."""
    details: dict[str, Any]
    """Further figures by name, and "per_joint" by joint name. Any that are undefined are left out."""
    conditions: tuple[str, ...] = ()
    """What the model was given, and how its poses were judged."""
    scored_on: str = ""
    """Which photos were scored, as in "COCO val2017 (5000 photos, 6352 people)"."""

    @property
    def protocol(self) -> str:
        """The photos and the conditions, as one line to print."""
        return "; ".join(filter(None, (self.scored_on, *self.conditions)))

    @property
    def headline(self) -> str:
        return f"{TITLES[self.metric]} {self.value:.2f}"

    @property
    def columns(self) -> dict[str, float]:
        """The details that are single numbers."""
        return {name: value for name, value in self.details.items() if name != "per_joint"}

    def to_dict(self) -> dict[str, Any]:
        return {
            "metric": self.metric,
            "value": self.value,
            "details": self.details,
            "protocol": self.protocol,
            "scored_on": self.scored_on,
            "conditions": list(self.conditions),
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Score:
        if "scored_on" in stored:
            scored_on = stored["scored_on"]
            conditions = stored["conditions"]
        else:  # format 1 kept only the printed line
            scored_on, *conditions = stored["protocol"].split("; ")
        return cls(stored["metric"], stored["value"], stored["details"], tuple(conditions), scored_on)

    def to_json(self) -> str:
        return orjson.dumps(self.to_dict()).decode()


def percent(hits: Array, counted: Array, axis: int | None = None) -> Array:
    """Return the mean of `hits` over the `counted` entries, in percent, or NaN where none is counted."""
    with np.errstate(invalid="ignore"):
        return 100 * np.where(counted, hits, 0).sum(axis) / counted.sum(axis)


def defined(values: dict[str, Any]) -> dict[str, float]:
    """Keep the finite values, as plain floats."""
    return {name: float(value) for name, value in values.items() if np.isfinite(value)}


def by_joint(skeleton: Skeleton, values: Array) -> dict[str, float]:
    """Key one value per joint by the joint's name, leaving out those that are not finite."""
    return defined(dict(zip(skeleton.names, values, strict=True)))
