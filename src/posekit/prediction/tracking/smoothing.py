"""Smoothing without lag, for files: a parabola is fitted through each joint's neighbouring frames.

This is the Savitzky-Golay filter, weighted by confidence and on the true timestamps.
"""

from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from posekit.core.arrays import Array
from posekit.core.poses import Poses
from posekit.prediction.tracking.identities import UNTRACKED, landmarks

REACH = 8
"""The most frames on either side that count."""
MOVING_WIDTH, RESTING_WIDTH = 0.13, 0.6
"""Seconds to either side. The first halves the power of a movement at about 6 Hz."""
RESTING_TRAVEL = 0.08
"""A joint that stays within this share of its person's size is at rest."""
LEAST_SWAP = 0.05
"""Sides that are closer together than this share of the size lose nothing if they are averaged."""


@dataclass
class _Sighting:
    time: float
    points: Array
    weights: Array
    size: float
    swaps: Array
    """For each point, how often its side seems to have swapped so far. No fit reaches across a swap."""


class Smoother:
    """`push` each frame's tracked poses, and `pop` them smoothed once `REACH` more have been pushed."""

    def __init__(self) -> None:
        self._frames: deque[dict[int, _Sighting]] = deque()
        self._waiting: deque[Poses] = deque()

    def push(self, poses: Poses, time: float) -> None:
        assert poses.track_ids is not None
        points, weights, sizes = landmarks(poses)
        partner = np.append(poses.skeleton.flip_index, [-2, -1])
        sightings = {}
        for person, track in enumerate(poses.track_ids.tolist()):
            now = _Sighting(time, points[person], weights[person], sizes[person], np.zeros(len(partner), int))
            if last := next((frame[track] for frame in reversed(self._frames) if track in frame), None):
                now.swaps = last.swaps + _swapped(last, now, partner)
            if track != UNTRACKED:
                sightings[track] = now
        self._frames.append(sightings)
        self._waiting.append(poses)

    def pop(self) -> Poses:
        while len(self._frames) - len(self._waiting) > REACH:
            self._frames.popleft()
        middle, poses = self._frames[-len(self._waiting)], self._waiting.popleft()
        assert poses.track_ids is not None
        xy, boxes = poses.xy.copy(), poses.boxes.copy()
        for person, track in enumerate(poses.track_ids.tolist()):
            if track in middle:
                points = _fitted(middle[track], [frame[track] for frame in self._frames if track in frame])
                xy[person], boxes[person] = points[:-2], points[-2:].ravel()
        return replace(poses, xy=xy, boxes=boxes)


def _swapped(last: _Sighting, now: _Sighting, partner: Array) -> Array:
    straight, crossed = (np.hypot(*(now.points - before).T) for before in (last.points, last.points[partner]))
    straight, crossed = straight + straight[partner], crossed + crossed[partner]
    return (crossed < straight / 2) & (straight > LEAST_SWAP * now.size)


def _fitted(middle: _Sighting, near: list[_Sighting]) -> Array:
    offsets = np.array([each.points for each in near]) - middle.points
    weights = np.array([each.weights * (each.swaps == middle.swaps) for each in near]) * (middle.weights > 0)
    travel = (np.abs(offsets).max(axis=-1) * (weights > 0)).max(axis=0) / (RESTING_TRAVEL * middle.size)
    width = MOVING_WIDTH + (RESTING_WIDTH - MOVING_WIDTH) * np.exp(-(travel**2))
    delays = np.array([each.time - middle.time for each in near])
    distance = np.minimum(np.abs(delays)[:, None] / width, 1)
    closeness = 1 - distance * distance * distance
    powers = np.vander(delays / MOVING_WIDTH, 3, increasing=True)
    weighted = (weights * closeness * closeness * closeness).T[:, None] * powers.T
    # The ridge makes too few frames give the middle one back, in place of a singular matrix.
    fit = np.linalg.solve(weighted @ powers + 1e-6 * np.eye(3), weighted @ offsets.transpose(1, 0, 2))
    return middle.points + fit[:, 0]
