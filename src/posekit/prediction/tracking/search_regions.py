"""Search regions: the box in which the refiner looks for one person in the next frame.

A region moves, resizes and rotates with the person's recent poses. Each of the time constants below
belongs to an exponential moving average.
"""

import math
from functools import cache

import numpy as np

from posekit.core.arrays import Array
from posekit.core.geometry import box_centres, box_sizes, boxes_from, transform_boxes
from posekit.core.joint_names import plain_name
from posekit.core.skeleton import Skeleton

BOX_SCORE_TIME_CONSTANT = 1.0
"""How soon the finder's score for a person gives way to the refiner's confidence, in seconds."""
SHRINK_TIME_CONSTANT = 0.4
"""How soon a crop shrinks to fit a pose, in seconds. It grows at once, so a missed limb stays in view."""
VELOCITY_TIME_CONSTANT = 0.08
"""The time over which a region's velocity is averaged, in seconds."""
CONFIDENCE_TIME_CONSTANT = 0.3
"""The time over which a person's usual confidence is averaged, in seconds."""
MAX_TILT = 30.0
"""How far a body may lean in its crop, in degrees. Every refiner is trained on that much rotation."""
MIN_PADDING = 0.02
"""The least room between the keypoints and each side of a region, as a share of the finder's box length."""
MAX_PADDING = 0.35
"""The most such room, in the same unit."""
PADDING_GAIN = 0.3
"""The share by which each new detection moves the padding towards its own."""

_UPPER_BODY = ("shoulder", "ear", "eye", "nose", "neck", "head_top")
_LOWER_BODY = ("hip", "knee", "ankle")
_OUTWARDS = np.array([-1, -1, 1, 1])
"""The direction in which each of x1, y1, x2 and y2 moves when a box grows."""


class SearchRegion:
    """Predicts where to crop one person. It starts from a detection, and then follows their poses."""

    def __init__(self, box: Array, score: float, time: float) -> None:
        self.box = box
        """The person's latest box, in the picture's pixels."""
        self.box_score = score
        """The finder's score at first. It then drifts towards the refiner's confidence."""
        self.time = time
        """The time of `box`, in seconds."""
        self.detected_box: Array | None = box
        """The finder's box in the current frame, if the finder ran and detected this person."""
        self.usual_confidence = 0.0
        """The moving average of the poses' mean confidence."""
        self.rotation_degrees = 0.0
        """How far the picture is rotated to bring the person near to upright."""
        self._size = box_sizes(box)
        self._velocity = np.zeros(2)
        self._padding = np.zeros(4)
        self._last_pose: tuple[Array, Array] | None = None
        """The keypoints and weights of the latest update."""

    @property
    def is_new(self) -> bool:
        """Whether the region comes straight from the finder, and has not been updated with a pose yet."""
        return self._last_pose is None

    def predict(self, time: float) -> tuple[Array, Array]:
        """Return the 2x2 matrix that rotates the picture, and the predicted box in the rotated picture."""
        rotation = _rotation_matrix(self.rotation_degrees)
        centre = box_centres(self.box) + self._velocity * (time - self.time)
        return rotation, boxes_from(rotation @ centre, self._size)

    def add_detection(self, box: Array, score: float) -> None:
        """Record that the finder has detected this person in the current frame."""
        self.detected_box = box
        self.box_score = max(self.box_score, score)

    def update(self, xy: Array, weights: Array, confidence: float, tilt: float, time: float) -> None:
        """Move the region to a new pose, whose mean confidence is `confidence`.

        Only keypoints with a positive weight count, and there must be at least one. `tilt` is in degrees.
        """
        elapsed = time - self.time
        allowed_tilt = min(max(tilt, -MAX_TILT), MAX_TILT)
        self.rotation_degrees = allowed_tilt - tilt
        self._fit_box(xy, weights, elapsed)

        if self._last_pose is None:
            self.usual_confidence = confidence
        else:
            last_xy, last_weights = self._last_pose
            shared_weights = weights * last_weights
            shift = shared_weights @ (xy - last_xy) / max(shared_weights.sum(), 1e-9)
            self._velocity = _moving_average(self._velocity, shift / elapsed, elapsed, VELOCITY_TIME_CONSTANT)
            gain = _gain(elapsed, CONFIDENCE_TIME_CONSTANT)
            self.usual_confidence += (confidence - self.usual_confidence) * gain
        self.box_score += (confidence - self.box_score) * _gain(elapsed, BOX_SCORE_TIME_CONSTANT)
        self._last_pose = (xy, weights)
        self.detected_box = None
        self.time = time

    def _fit_box(self, xy: Array, weights: Array, elapsed: float) -> None:
        """Set the box and the crop's size to the keypoints' padded bounds in the rotated picture."""
        rotation = _rotation_matrix(self.rotation_degrees)
        keypoints = xy[weights > 0] @ rotation.T
        tight_box = np.concatenate([keypoints.min(axis=0), keypoints.max(axis=0)])
        if self.detected_box is not None and (self.is_new or not self.rotation_degrees):
            self._learn_padding(transform_boxes(_affine(rotation), self.detected_box), tight_box, len(xy))
        padded_box = tight_box + _OUTWARDS * self._padding
        size = box_sizes(padded_box)
        self._size = np.maximum(size, _moving_average(self._size, size, elapsed, SHRINK_TIME_CONSTANT))
        self.box = transform_boxes(_affine(rotation.T), padded_box) if self.rotation_degrees else padded_box

    def _learn_padding(self, detected_box: Array, tight_box: Array, keypoint_count: int) -> None:
        """Move the padding towards the room that the finder's box leaves around the keypoints."""
        length = box_sizes(detected_box).max()
        # A skeleton of few keypoints may leave most of its subject unmarked.
        max_padding = max(MAX_PADDING, 2 / keypoint_count)
        padding = ((detected_box - tight_box) * _OUTWARDS).clip(MIN_PADDING * length, max_padding * length)
        gain = 1.0 if self.is_new else PADDING_GAIN
        self._padding += (padding - self._padding) * gain


def tilt_of(skeleton: Skeleton, xy: Array, weights: Array) -> float:
    """Return the degrees by which a person leans clockwise, or 0 if their upper or lower body is unseen."""
    half_weights = _body_halves(skeleton) * weights
    totals = half_weights.sum(axis=1)
    if not totals.all():
        return 0.0
    upper, lower = half_weights @ xy / totals[:, None]
    return math.degrees(math.atan2(upper[0] - lower[0], lower[1] - upper[1]))


@cache
def _body_halves(skeleton: Skeleton) -> Array:
    """Return masks of the upper body's keypoints and of the lower body's, (2, K)."""
    names = [plain_name(name) for name in skeleton.names]
    upper = [name.endswith(_UPPER_BODY) for name in names]
    lower = [name.endswith(_LOWER_BODY) for name in names]
    return np.array([upper, lower])


def _rotation_matrix(degrees: float) -> Array:
    cos = math.cos(math.radians(degrees))
    sin = math.sin(math.radians(degrees))
    return np.array([[cos, -sin], [sin, cos]])


def _affine(linear: Array) -> Array:
    """Extend a 2x2 matrix to a 2x3 one without translation."""
    return np.column_stack([linear, np.zeros(2)])


def _gain(elapsed: float, time_constant: float) -> float:
    """Return the weight that an exponential moving average gives a value `elapsed` seconds after the last."""
    return -math.expm1(-elapsed / time_constant)


def _moving_average(old: Array, new: Array, elapsed: float, time_constant: float) -> Array:
    return old + (new - old) * _gain(elapsed, time_constant)
