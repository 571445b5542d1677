"""Ids that stay with their people, from frame to frame and across short gaps."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from posekit.core.arrays import Array
from posekit.core.poses import Poses
from posekit.core.similarity import joint_similarity

UNTRACKED = -1
MAX_GAP = 1.5
"""Seconds that a person may go unseen and keep their id."""
SIGHTINGS_FOR_ID = 3
"""A flicker of a frame or two gets no id, unless the model is sure of it."""
_SURE_SCORE = 0.7
_LEAST_SIMILARITY = 0.2
_CORNER_WEIGHT = 0.3
# All lengths below are shares of the person's size, and all times are seconds.
_NOISE, _WANDER = 0.12, 0.4
"""How far a joint may be from its expected place: at once, and for each square root of time unseen.
A skeleton's own sigmas measure labellers' care, which is far less than motion."""
_PLACE_NOISE, _ACCELERATION, _FIRST_SPEED = 0.02, 0.3, 2.0
"""The Kalman filter's deviations: of a place, of a second's change in speed, of a newcomer's speed."""
_MOST_DOUBT = 0.3
"""The most that the filter's doubt adds to a joint's tolerance."""
_SIZE_NOISE = 0.02
_POSTURE_NOISE, _POSTURE_MEMORY = 0.05, 0.5
_POSTURE_WEIGHT, _ABSENCE_COST = 2.0, 2.0
"""In units of log-likelihood. Whoever was hidden a frame ago is the likelier to be hidden now."""
_NEWCOMER_COST = 5.0
"""Low enough that two poor matches never displace one good one."""


def landmarks(poses: Poses) -> tuple[Array, Array, Array]:
    """The joints and then the box's two corners, (N, K + 2, 2); their weights; each person's size."""
    corners = poses.boxes.reshape(-1, 2, 2)
    weights = np.concatenate([poses.confidence, np.full((len(poses), 2), _CORNER_WEIGHT)], axis=1)
    sizes = np.maximum((corners[:, 1] - corners[:, 0]).max(axis=1), 1.0)
    return np.concatenate([poses.xy, corners], axis=1), weights, sizes


@dataclass(eq=False)
class Track:
    """A posture that moves as a whole, under a constant-velocity Kalman filter."""

    points: Array
    weights: Array
    size: float
    time: float
    velocity: Array = field(default_factory=lambda: np.zeros(2))
    variances: tuple[float, float, float] = (_PLACE_NOISE**2, 0.0, _FIRST_SPEED**2)
    """Of place, between place and speed, and of speed; the same for x and y."""
    sightings: int = 1
    missed: bool = False
    id: int = UNTRACKED

    def expected_at(self, time: float) -> Array:
        return self.points + self.velocity * (time - self.time)

    def variances_at(self, time: float) -> tuple[float, float, float]:
        (place, between, speed), step = self.variances, time - self.time
        drift = _ACCELERATION**2 * step
        return (
            place + step * (2 * between + step * (speed + drift / 3)),
            between + step * (speed + drift / 2),
            speed + drift,
        )

    def move_to(self, points: Array, weights: Array, size: float, time: float) -> None:
        expected, shared = self.expected_at(time), weights * self.weights
        offsets = points - expected
        shift = shared @ offsets / shared.sum()
        place, between, speed = self.variances_at(time)
        place_gain, speed_gain = (each / (place + _PLACE_NOISE**2) for each in (place, between))
        self.variances = (place * (1 - place_gain), between * (1 - place_gain), speed - speed_gain * between)
        self.velocity = self.velocity + speed_gain * shift

        remembered = self.weights * math.exp((self.time - time) / _POSTURE_MEMORY)
        self.weights = remembered + weights
        share = weights / np.maximum(self.weights, 1e-9)
        self.points = expected + place_gain * shift + share[:, None] * (offsets - shift)
        self.size, self.time = size, time
        self.sightings += 1


class Tracker:
    def __init__(self) -> None:
        self._tracks: list[Track] = []
        self._last_id = 0

    def update(self, poses: Poses, time: float) -> list[Track]:
        """Each person's track. One without an id may still earn it in the next frames."""
        points, weights, sizes = landmarks(poses)
        found: dict[int, Track] = {}
        # Tracks with an id choose first, so that a brief double of a person can't take them over.
        for has_id in (True, False):
            tracks = [track for track in self._tracks if (track.id != UNTRACKED) == has_id]
            free = [person for person in range(len(poses)) if person not in found]
            if tracks and free:
                pairs = _match(tracks, points[free], weights[free], sizes[free], time)
                found |= {free[person]: tracks[track] for track, person in pairs.tolist()}

        for person, score in enumerate(poses.score.tolist()):
            sighting = (points[person], weights[person], float(sizes[person]), time)
            if person in found:
                found[person].move_to(*sighting)
            else:
                found[person] = Track(*sighting)
                self._tracks.append(found[person])
            track = found[person]
            if track.id == UNTRACKED and (track.sightings >= SIGHTINGS_FOR_ID or score >= _SURE_SCORE):
                self._last_id = track.id = self._last_id + 1
        for track in self._tracks:
            track.missed = track.time < time
        self._tracks = [track for track in self._tracks if time - track.time <= _patience(track)]
        return [found[person] for person in range(len(poses))]


def with_ids(poses: Poses, tracks: list[Track]) -> Poses:
    return replace(poses, track_ids=np.array([track.id for track in tracks], dtype=int))


def _patience(track: Track) -> float:
    """Short without an id, or flickers far apart would add up to one."""
    return MAX_GAP / 6 if track.id == UNTRACKED else MAX_GAP


def _match(tracks: list[Track], points: Array, weights: Array, sizes: Array, time: float) -> Array:
    """Pairs of track and person. Keypoint similarity to where a track should be by now allows a match.

    Among people who overlap, the likelihood of their place, size and posture decides.
    """
    expected = np.array([track.expected_at(time) for track in tracks])[:, None]
    variance = np.array([[track.variances_at(time)[0] + _PLACE_NOISE**2] for track in tracks])
    unseen = np.array([[min(time - track.time, MAX_GAP)] for track in tracks])
    areas = np.maximum.outer([track.size for track in tracks], sizes) ** 2
    shared = np.array([track.weights for track in tracks])[:, None] * weights
    shared /= shared.sum(axis=-1, keepdims=True)

    def similarity(offsets: Array, tolerance: Array) -> Array:
        squared = offsets[..., 0] ** 2 + offsets[..., 1] ** 2
        return (shared * joint_similarity(squared, areas[..., None], tolerance[..., None] / 2)).sum(axis=-1)

    offsets = points - expected
    allowed = (
        similarity(
            offsets, np.sqrt((_NOISE + _WANDER * np.sqrt(unseen)) ** 2 + np.minimum(variance, _MOST_DOUBT**2))
        )
        >= _LEAST_SIMILARITY
    )
    if allowed.sum(axis=0).max() <= 1 and allowed.sum(axis=1).max() <= 1:
        return np.argwhere(allowed)
    from scipy.optimize import linear_sum_assignment  # half a second, spared while nobody overlaps

    shift = shared[..., None, :] @ offsets
    # Only heights tell a person's size: widths change with every step and turn.
    heights = expected[..., 1] - (shared * expected[..., 1]).sum(axis=-1, keepdims=True)
    growth = (shared * heights * offsets[..., 1]).sum(axis=-1) / (
        (shared * heights**2).sum(axis=-1) + areas / 100
    )
    worth = (
        _log_likelihood((shift**2).sum(axis=(-2, -1)) / areas / variance, 2) - np.log(variance)
        + _log_likelihood((growth / _SIZE_NOISE) ** 2, 1)
        + _POSTURE_WEIGHT * similarity(offsets - shift, np.array(_POSTURE_NOISE))
        - _ABSENCE_COST * np.array([[track.missed] for track in tracks])
    )  # fmt: skip
    best = linear_sum_assignment(allowed * np.maximum(_NEWCOMER_COST + worth, 1e-3), maximize=True)
    return np.transpose(best)[allowed[best]]


def _log_likelihood(squared_deviations: Array, dimensions: int) -> Array:
    """Student's t with 4 degrees of freedom: people turn and models slip more than a Gaussian allows."""
    return -(4 + dimensions) / 2 * np.log1p(squared_deviations / 4)
