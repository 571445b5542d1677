"""The people found in one picture."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from posekit.core.arrays import Array
from posekit.core.errors import PosekitError
from posekit.core.geometry import mirrors, transform, transform_boxes
from posekit.core.joint_names import positions_by_name
from posekit.core.skeleton import Skeleton
from posekit.core.svg import poses_svg


@dataclass(frozen=True, eq=False)
class Poses:
    """N people with K joints each. N may be 0. Index it like an array to choose people."""

    skeleton: Skeleton
    xy: Array
    """(N, K, 2) in pixels, always finite."""
    confidence: Array
    """(N, K), 0 for a joint that was not found."""
    score: Array
    """(N,) the confidence in each person as a whole."""
    boxes: Array
    """(N, 4) as x1, y1, x2, y2."""
    track_ids: Array | None = None
    """(N,), only in video. Ids start at 1, and -1 marks a detection too brief to be a track."""

    def __post_init__(self) -> None:
        people, joints = len(self.score), len(self.skeleton)
        shapes = (self.xy.shape, self.confidence.shape, self.boxes.shape)
        if shapes != ((people, joints, 2), (people, joints), (people, 4)):
            raise ValueError(f"xy, confidence and boxes {shapes} don't fit {people} people, {joints} joints")

    @classmethod
    def empty(cls, skeleton: Skeleton) -> Poses:
        joints = len(skeleton)
        return cls(skeleton, np.zeros((0, joints, 2)), np.zeros((0, joints)), np.zeros(0), np.zeros((0, 4)))

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, people: Any) -> Poses:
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

    def best(self, count: int | None) -> Poses:
        """Keep the `count` people with the highest scores, or everyone if `count` is None."""
        if count is None or len(self) <= count:
            return self
        return self[np.argsort(-self.score, kind="stable")[:count]]

    def angle(self, first: str, vertex: str, last: str) -> Array:
        """Give each person's angle at the joint `vertex`, (N,), in degrees. A straight limb has 180.

        It is NaN where one of the three joints was not found, or where another lies on the vertex.
        """
        names = [str(name) for name in (first, vertex, last)]
        joints = [positions_by_name([name], self.skeleton.names)[0] for name in names]
        if -1 in joints:
            known = ", ".join(self.skeleton.names)
            raise PosekitError(f"There is no joint {names[joints.index(-1)]!r}. The joints are: {known}.")
        # For complex numbers, the argument of a * conj(b) is the angle between a and b.
        points = self.xy[:, joints, 0] + 1j * self.xy[:, joints, 1]
        to_first = points[:, 0] - points[:, 1]
        to_last = points[:, 2] - points[:, 1]
        turn = to_first * to_last.conj()
        known_angle = (self.confidence[:, joints] > 0).all(axis=1) & (turn != 0)
        return np.where(known_angle, np.abs(np.angle(turn, deg=True)), np.nan)

    def transformed(self, matrix: Array) -> Poses:
        """Map the poses into another picture with a 2x3 matrix. Mirroring swaps left and right joints."""
        joints = self.skeleton.flip_index if mirrors(matrix) else slice(None)
        return replace(
            self,
            xy=transform(matrix, self.xy[:, joints]),
            confidence=self.confidence[:, joints],
            boxes=transform_boxes(matrix, self.boxes),
        )
