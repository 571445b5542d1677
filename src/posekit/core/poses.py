"""The people found in one picture."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from posekit.core.arrays import Array
from posekit.core.geometry import mirrors, transform, transform_boxes
from posekit.core.skeleton import Skeleton
from posekit.core.svg import poses_svg


@dataclass(frozen=True, eq=False)
class Poses:
    """N people with K joints each. N may be 0. Index it like an array to choose people."""

    skeleton: Skeleton
    xy: Array
    """(N, K, 2) in pixels, always finite."""
    confidence: Array
    """(N, K), 0 for a lost joint."""
    score: Array
    """(N,)."""
    boxes: Array
    """(N, 4) as x1, y1, x2, y2."""
    track_ids: Array | None = None
    """(N,), in video: from 1, or -1 for a flicker too brief to be a track."""

    def __post_init__(self) -> None:
        people, joints = len(self.score), len(self.skeleton)
        shapes = (self.xy.shape, self.confidence.shape, self.boxes.shape)
        if shapes != ((people, joints, 2), (people, joints), (people, 4)):
            raise ValueError(f"xy, confidence and boxes {shapes} don't fit {people} people, {joints} joints")

    @classmethod
    def empty(cls, skeleton: Skeleton) -> "Poses":
        joints = len(skeleton)
        return cls(skeleton, np.zeros((0, joints, 2)), np.zeros((0, joints)), np.zeros(0), np.zeros((0, 4)))

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, people: Any) -> "Poses":
        chosen = np.atleast_1d(np.arange(len(self))[people])
        ids = None if self.track_ids is None else self.track_ids[chosen]
        return Poses(
            self.skeleton,
            self.xy[chosen],
            self.confidence[chosen],
            self.score[chosen],
            self.boxes[chosen],
            ids,
        )

    def __repr__(self) -> str:
        return f"Poses({len(self)} people, {len(self.skeleton)} joints, score={self.score.round(2).tolist()})"

    def _repr_svg_(self) -> str:
        return poses_svg(self)

    def transformed(self, matrix: Array) -> "Poses":
        """The same people in another picture's pixels; a mirror swaps left and right."""
        joints = self.skeleton.flip_index if mirrors(matrix) else slice(None)
        return replace(
            self,
            xy=transform(matrix, self.xy[:, joints]),
            confidence=self.confidence[:, joints],
            boxes=transform_boxes(matrix, self.boxes),
        )
