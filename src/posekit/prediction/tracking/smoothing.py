"""Smooths a video file's poses without lag, by fitting a parabola through each keypoint's nearby frames.

This is the Savitzky-Golay filter, weighted by confidence and on the true timestamps.
"""

from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from posekit.core.arrays import Array
from posekit.core.poses import Poses
from posekit.prediction.tracking.identities import UNTRACKED, landmarks

HALF_WINDOW_FRAMES = 8
"""The most frames on either side that a fit uses."""
MOVING_HALF_WINDOW = 0.13
"""The seconds on either side for a moving keypoint. This halves the power of a movement at about 6 Hz."""
RESTING_HALF_WINDOW = 0.6
"""The seconds on either side for a keypoint at rest."""
RESTING_TRAVEL = 0.08
"""A keypoint that stays within this share of its person's size is at rest."""
MIN_SWAP_DISTANCE = 0.05
"""A swap that moves a pair by less than this share of the person's size does no harm if it is averaged."""


@dataclass
class _Detection:
    """One track's `landmarks` in one frame."""

    time: float
    points: Array
    weights: Array
    size: float
    swaps: Array
    """For each point, how often its side seems to have swapped so far. No fit reaches across a swap."""


class Smoother:
    """Smooths each track's keypoints and box. People without a track id pass unchanged.

    `push` each frame's poses, and `pop` them once HALF_WINDOW_FRAMES more are pushed or the video has ended.
    """

    def __init__(self) -> None:
        self._frames: deque[dict[int, _Detection]] = deque()
        """The detections of each frame in the window, by track id."""
        self._pending: deque[Poses] = deque()

    def push(self, poses: Poses, time: float) -> None:
        assert poses.track_ids is not None
        points, weights, sizes = landmarks(poses)
        partner = np.append(poses.skeleton.flip_index, [-2, -1])  # a box's corner is its own partner
        detections = {}
        for person, track in enumerate(poses.track_ids.tolist()):
            if track == UNTRACKED:
                continue
            now = _Detection(
                time, points[person], weights[person], sizes[person], np.zeros(len(partner), int)
            )
            last = self._last_detection(track)
            if last is not None:
                now.swaps = last.swaps + _swapped(last, now, partner)
            detections[track] = now
        self._frames.append(detections)
        self._pending.append(poses)

    def pop(self) -> Poses:
        """Return the smoothed poses of the earliest frame that was pushed and not yet popped."""
        while len(self._frames) - len(self._pending) > HALF_WINDOW_FRAMES:
            self._frames.popleft()
        middle = self._frames[-len(self._pending)]
        poses = self._pending.popleft()
        assert poses.track_ids is not None
        xy = poses.xy.copy()
        boxes = poses.boxes.copy()
        for person, track in enumerate(poses.track_ids.tolist()):
            if track in middle:
                window = [frame[track] for frame in self._frames if track in frame]
                points = _fitted(middle[track], window)
                xy[person] = points[:-2]
                boxes[person] = points[-2:].ravel()
        return replace(poses, xy=xy, boxes=boxes)

    def _last_detection(self, track: int) -> _Detection | None:
        for frame in reversed(self._frames):
            if track in frame:
                return frame[track]
        return None


def _swapped(last: _Detection, now: _Detection, partner: Array) -> Array:
    """Say for each point whether its pair seems to have swapped sides between two detections."""
    travel_as_is = np.hypot(*(now.points - last.points).T)
    travel_if_swapped = np.hypot(*(now.points - last.points[partner]).T)
    pair_as_is = travel_as_is + travel_as_is[partner]
    pair_if_swapped = travel_if_swapped + travel_if_swapped[partner]
    return (pair_if_swapped < pair_as_is / 2) & (pair_as_is > MIN_SWAP_DISTANCE * now.size)


def _fitted(middle: _Detection, window: list[_Detection]) -> Array:
    """Fit a parabola over time to each point, and return the fits' values at the `middle` frame, (P, 2)."""
    offsets = np.array([each.points for each in window]) - middle.points
    # A frame counts for a point only if no swap lies between them, and the point is seen in the middle frame.
    weights = np.array([each.weights * (each.swaps == middle.swaps) for each in window])
    weights = weights * (middle.weights > 0)

    # The less a point travels, the wider its window is.
    distance = np.abs(offsets).max(axis=-1) * (weights > 0)
    travel = distance.max(axis=0) / (RESTING_TRAVEL * middle.size)
    half_window = MOVING_HALF_WINDOW + (RESTING_HALF_WINDOW - MOVING_HALF_WINDOW) * np.exp(-(travel**2))

    # The frames are weighted by the tricube kernel. Products are faster than NumPy's powers.
    delays = np.array([each.time - middle.time for each in window])
    relative_delay = np.minimum(np.abs(delays)[:, None] / half_window, 1)
    closeness = 1 - relative_delay * relative_delay * relative_delay
    weights = weights * closeness * closeness * closeness

    powers = np.vander(delays / MOVING_HALF_WINDOW, 3, increasing=True)
    weighted_powers = weights.T[:, None] * powers.T
    # With too few frames, the ridge gives the middle one back instead of a singular matrix.
    ridge = 1e-6 * np.eye(3)
    coefficients = np.linalg.solve(
        weighted_powers @ powers + ridge, weighted_powers @ offsets.transpose(1, 0, 2)
    )
    return middle.points + coefficients[:, 0]
