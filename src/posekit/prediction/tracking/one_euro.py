"""Smoothing from the past alone, for cameras: the One Euro filter (Casiez, Roussel and Vogel, 2012)."""

import math
from dataclasses import dataclass, replace

import numpy as np

from posekit.core.arrays import Array
from posekit.core.poses import Poses
from posekit.prediction.tracking.identities import MAX_GAP, UNTRACKED, landmarks

REST_CUTOFF = 0.25
"""Hz."""
CUTOFF_PER_SPEED = 7.0
"""Hz for each body size a second, so that near and far people are smoothed alike."""
SPEED_CUTOFF = 1.0


@dataclass
class _State:
    time: float
    measured: Array
    smooth: Array
    velocity: Array
    seen: Array

    def facing(self, measured: Array, seen: Array, time: float, flip_index: Array) -> "_State":
        """Exchange each pair whose sides the network has swapped, so that no filter averages across them."""
        own = np.arange(len(measured))
        partner = np.concatenate([flip_index, own[len(flip_index) :]])
        expected = self.measured + self.velocity * (time - self.time)
        saved = np.linalg.norm(measured - expected, axis=1) - np.linalg.norm(
            measured - expected[partner], axis=1
        )
        saved *= (seen & self.seen & self.seen[partner])[:, 0]
        order = np.where(saved + saved[partner] > 0, partner, own)
        return _State(
            self.time, self.measured[order], self.smooth[order], self.velocity[order], self.seen[order]
        )


class OneEuroSmoother:
    """Filters each track's joints and box. Untracked people pass unchanged."""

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
            if (last := self._states.get(track)) is not None:
                last = last.facing(measured[person], seen, time, poses.skeleton.flip_index)
                elapsed = time - last.time
                # A lost joint's position means nothing, so its filter starts afresh when it returns.
                steady = seen & last.seen
                change = (measured[person] - last.measured) / elapsed - last.velocity
                velocity = steady * (last.velocity + _gain(SPEED_CUTOFF, elapsed) * change)
                speed = np.hypot(velocity[:, :1], velocity[:, 1:]) / sizes[person]
                lag = 1 - _gain(REST_CUTOFF + CUTOFF_PER_SPEED * speed, elapsed)
                smooth[person] -= steady * lag * (measured[person] - last.smooth)
            if track != UNTRACKED:
                self._states[track] = _State(time, measured[person], smooth[person].copy(), velocity, seen)
        return replace(poses, xy=smooth[:, :-2], boxes=smooth[:, -2:].reshape(-1, 4))


def _gain(cutoff: Array | float, elapsed: float) -> Array | float:
    return 1 / (1 + 1 / (2 * math.pi * cutoff * elapsed))
