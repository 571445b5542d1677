"""A lead says where to look for one person next: a box that moves and turns with their last poses."""

import math
from functools import cache

import numpy as np

from posekit.core.arrays import Array
from posekit.core.geometry import box_centres, box_sizes, boxes_from, transform_boxes
from posekit.core.joint_names import plain_name
from posekit.core.skeleton import Skeleton

# Times are seconds.
TRUST_MEMORY = 1.0
"""How soon the finder's score of a person gives way to the refiner's confidence."""
SHRINKING = 0.4
"""How soon a crop closes in on a pose. It grows at once, so that a limb that is missed stays in view."""
MOTION_MEMORY, CONFIDENCE_MEMORY = 0.08, 0.3
FREE_TILT = 30.0
"""Degrees that a body may lean in its crop. Every refiner is trained on that much."""
LEAST_PADDING, MOST_PADDING, PADDING_GAIN = 0.02, 0.35, 0.3
"""Of the room between the joints and each side of the finder's box, as shares of that box's length."""

_UPPER = ("shoulder", "ear", "eye", "nose", "neck", "head_top")
_LOWER = ("hip", "knee", "ankle")
_OUTWARDS = np.array([-1, -1, 1, 1])


class Lead:
    def __init__(self, box: Array, score: float, time: float) -> None:
        self.box, self.trust, self.time = box, score, time
        """The person's last box in the picture, what stands for the finder's score, and when that was."""
        self.found_box: Array | None = box
        """The finder's box in this frame, if it ran and saw them."""
        self.usual_confidence = 0.0
        self.degrees = 0.0
        """How far the picture is turned to stand the person upright."""
        self._extent, self._velocity = box_sizes(box), np.zeros(2)
        self._padding = np.zeros(4)
        self._last: tuple[Array, Array] | None = None

    @property
    def is_new(self) -> bool:
        return self._last is None

    def crop_at(self, time: float) -> tuple[Array, Array]:
        """Give the 2x2 matrix that turns the picture, and the expected box in the turned picture."""
        turn = _rotation(self.degrees)
        centre = box_centres(self.box) + self._velocity * (time - self.time)
        return turn, boxes_from(turn @ centre, self._extent)

    def confirm(self, box: Array, score: float) -> None:
        self.found_box, self.trust = box, max(self.trust, score)

    def move_to(self, xy: Array, weights: Array, quality: float, tilt: float, time: float) -> None:
        """Take the new pose. Only joints with a weight count, and there must be some."""
        elapsed = time - self.time
        self.degrees = min(max(tilt, -FREE_TILT), FREE_TILT) - tilt
        turn = _rotation(self.degrees)
        joints = xy[weights > 0] @ turn.T
        tight = np.concatenate([joints.min(axis=0), joints.max(axis=0)])
        if self.found_box is not None and (self.is_new or not self.degrees):
            found = transform_boxes(_affine(turn), self.found_box)
            length = box_sizes(found).max()
            most = max(MOST_PADDING, 2 / len(xy))  # a few joints may leave most of their subject unmarked
            padding = ((found - tight) * _OUTWARDS).clip(LEAST_PADDING * length, most * length)
            self._padding += (padding - self._padding) * (1.0 if self.is_new else PADDING_GAIN)
        padded = tight + _OUTWARDS * self._padding
        extent = box_sizes(padded)
        self._extent = np.maximum(extent, _towards(self._extent, extent, elapsed, SHRINKING))
        self.box = transform_boxes(_affine(turn.T), padded) if self.degrees else padded

        if self._last is None:
            self.usual_confidence = quality
        else:
            shared = weights * self._last[1]
            step = shared @ (xy - self._last[0]) / max(shared.sum(), 1e-9)
            self._velocity = _towards(self._velocity, step / elapsed, elapsed, MOTION_MEMORY)
            self.usual_confidence += (quality - self.usual_confidence) * _share(elapsed, CONFIDENCE_MEMORY)
        self.trust += (quality - self.trust) * _share(elapsed, TRUST_MEMORY)
        self._last, self.found_box, self.time = (xy, weights), None, time


def tilt_of(skeleton: Skeleton, xy: Array, weights: Array) -> float:
    """Give the degrees by which a person leans clockwise from upright, or 0 if half of them is unseen."""
    halves = _body_halves(skeleton) * weights
    totals = halves.sum(axis=1)
    if not totals.all():
        return 0.0
    upper, lower = halves @ xy / totals[:, None]
    return math.degrees(math.atan2(upper[0] - lower[0], lower[1] - upper[1]))


@cache
def _body_halves(skeleton: Skeleton) -> Array:
    names = [plain_name(name) for name in skeleton.names]
    return np.array([[name.endswith(parts) for name in names] for parts in (_UPPER, _LOWER)])


def _rotation(degrees: float) -> Array:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array([[cos, -sin], [sin, cos]])


def _affine(linear: Array) -> Array:
    return np.column_stack([linear, np.zeros(2)])


def _share(elapsed: float, memory: float) -> float:
    return -math.expm1(-elapsed / memory)


def _towards(old: Array, new: Array, elapsed: float, memory: float) -> Array:
    return old + (new - old) * _share(elapsed, memory)
