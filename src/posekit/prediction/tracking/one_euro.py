"""Smooths a camera's poses from past frames alone: the One Euro filter (Casiez, Roussel and Vogel, 2012).

It is a low-pass filter whose cutoff rises with speed, so it removes jitter at rest and lags little in motion.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from posekit.core.arrays import Array
from posekit.core.poses import Poses
from posekit.prediction.tracking.identities import MAX_GAP, UNTRACKED, landmarks

REST_CUTOFF = 0.25
"""The cutoff frequency for a point at rest, in Hz."""
CUTOFF_PER_SPEED = 7.0
"""The Hz that the cutoff gains for each body size a second, so near and far people are smoothed alike."""
SPEED_CUTOFF = 1.0
"""The cutoff frequency with which the velocity itself is smoothed, in Hz."""


@dataclass
class _State:
    """The filter's state for the P points of one track. The arrays are (P, 2), and `seen` is (P, 1)."""

    time: float
    measured: Array
    smooth: Array
    velocity: Array
    seen: Array

    def with_sides_matching(self, measured: Array, seen: Array, time: float, flip_index: Array) -> _State:
        """Exchange each pair whose sides the network has swapped, so that no filter averages across them."""
        own = np.arange(len(measured))
        partner = np.concatenate([flip_index, own[len(flip_index) :]])  # a box's corner is its own partner
        predicted = self.measured + self.velocity * (time - self.time)
        error_as_is = np.linalg.norm(measured - predicted, axis=1)
        error_if_swapped = np.linalg.norm(measured - predicted[partner], axis=1)
        comparable = (seen & self.seen & self.seen[partner])[:, 0]
        improvement = (error_as_is - error_if_swapped) * comparable
        order = np.where(improvement + improvement[partner] > 0, partner, own)
        return _State(
            self.time, self.measured[order], self.smooth[order], self.velocity[order], self.seen[order]
        )


class OneEuroSmoother:
    """Filters each track's keypoints and box, frame by frame. People without a track id pass unchanged."""

    def __init__(self) -> None:
        self._states: dict[int, _State] = {}

    def __call__(self, poses: Poses, time: float) -> Poses:
        assert poses.track_ids is not None
        self._states = {key: state for key, state in self._states.items() if time - state.time <= MAX_GAP}
        measured, weights, sizes = landmarks(poses)
        smooth = measured.copy()
        for person, track in enumerate(poses.track_ids.tolist()):
            seen = weights[person, :, None] > 0
            velocity = np.zeros_like(measured[person])
            if track in self._states:
                last = self._states[track].with_sides_matching(
                    measured[person], seen, time, poses.skeleton.flip_index
                )
                elapsed = time - last.time
                # A lost keypoint's position means nothing, so its filter starts afresh when it returns.
                seen_in_both = seen & last.seen
                velocity_change = (measured[person] - last.measured) / elapsed - last.velocity
                velocity = seen_in_both * (last.velocity + _gain(SPEED_CUTOFF, elapsed) * velocity_change)
                speed = np.hypot(velocity[:, :1], velocity[:, 1:]) / sizes[person]
                old_share = 1 - _gain(REST_CUTOFF + CUTOFF_PER_SPEED * speed, elapsed)
                smooth[person] -= seen_in_both * old_share * (measured[person] - last.smooth)
            if track != UNTRACKED:
                self._states[track] = _State(time, measured[person], smooth[person].copy(), velocity, seen)
        return replace(poses, xy=smooth[:, :-2], boxes=smooth[:, -2:].reshape(-1, 4))


def _gain(cutoff: Array | float, elapsed: float) -> Array | float:
    """Return the weight that a first-order low-pass filter with this cutoff, in Hz, gives a new value."""
    return 1 / (1 + 1 / (2 * math.pi * cutoff * elapsed))
