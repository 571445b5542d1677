"""Ids that stay with their people, from frame to frame and across gaps."""

import math
from dataclasses import dataclass, field

import numpy as np

from posekit.core.arrays import Array, Pixels
from posekit.core.poses import Poses
from posekit.core.similarity import joint_similarity
from posekit.prediction.tracking.appearance import Appearance, appearances, blended, likeness

UNTRACKED = -1
MAX_GAP, MAX_HIDDEN = 1.5, 6.0
"""Seconds that a person may go unseen and keep their id: by their motion, and by their appearance."""
SIGHTINGS_FOR_ID = 3
"""A flicker of a frame or two gets no id, unless the model is sure of it."""
_SURE_SCORE = 0.7
_LEAST_SIMILARITY = 0.2
_CORNER_WEIGHT = 0.3
_EDGE = 0.05
"""Somebody who is lost this near to a side of the picture has left it."""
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
_APPEARANCE_WEIGHT, _APPEARANCE_MEMORY = 10.0, 2.0
_ALIKE, _UNLIKE = 0.65, 0.4
"""Somebody this alike may return from hiding far from their expected place. One this unlike is another."""
_HIDDEN_SPEED, _HIDDEN_GROWTH = 0.8, 1.4
"""How fast somebody may move while hidden, and by what factor their size may change."""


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
    appearance: Appearance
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

    def move_to(self, points: Array, weights: Array, size: float, time: float, look: Appearance) -> None:
        self.appearance = blended(self.appearance, look, math.exp((self.time - time) / _APPEARANCE_MEMORY))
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


class Identities:
    """With `max_subjects`, a newcomer takes over a lost track rather than get a higher id than that."""

    def __init__(self, max_subjects: int | None = None) -> None:
        self._tracks: list[Track] = []
        self._last_id, self._max_subjects = 0, max_subjects

    def update(self, image: Pixels, poses: Poses, time: float) -> list[Track]:
        """Give each person's track. One without an id may still earn it in the next frames."""
        self._tracks = [track for track in self._tracks if time - track.time <= self._patience(track, image)]
        found = self._assign(image, poses, time) if len(poses) else []
        for track, score in zip(found, poses.score.tolist(), strict=True):
            if track.id == UNTRACKED and (track.sightings >= SIGHTINGS_FOR_ID or score >= _SURE_SCORE):
                track.id = self._new_id(track, time)
        for track in self._tracks:
            track.missed = track.time < time
        return found

    def _assign(self, image: Pixels, poses: Poses, time: float) -> list[Track]:
        points, weights, sizes = landmarks(poses)
        colours, seen = appearances(image, poses)
        found: dict[int, Track] = {}
        # Tracks with an id choose first, so that a brief double of a person can't take them over.
        for has_id in (True, False):
            tracks = [track for track in self._tracks if (track.id != UNTRACKED) == has_id]
            free = [person for person in range(len(poses)) if person not in found]
            if tracks and free:
                looks = Appearance(colours[free], seen[free])
                pairs = _match(tracks, points[free], weights[free], sizes[free], looks, time)
                found |= {free[person]: tracks[track] for track, person in pairs.tolist()}
        for person in range(len(poses)):
            look = Appearance(colours[person], seen[person])
            sighting = (points[person], weights[person], float(sizes[person]), time, look)
            if person in found:
                found[person].move_to(*sighting)
            else:
                found[person] = Track(*sighting)
                self._tracks.append(found[person])
        return [found[person] for person in range(len(poses))]

    def _new_id(self, newcomer: Track, time: float) -> int:
        if self._last_id != self._max_subjects:
            self._last_id += 1
            return self._last_id
        lost = [track for track in self._tracks if track.id != UNTRACKED and track.time < time]
        nearest = min(lost, key=lambda track: np.linalg.norm(track.points[-2:] - newcomer.points[-2:]))
        self._tracks.remove(nearest)
        return nearest.id

    def _patience(self, track: Track, image: Pixels) -> float:
        if track.id == UNTRACKED:
            return MAX_GAP / 6 if track.missed else MAX_GAP  # or flickers far apart would add up to an id
        if self._max_subjects:
            return math.inf
        if not track.missed:
            return MAX_HIDDEN
        (left, top), (right, bottom) = track.points[-2:].tolist()
        margin = _EDGE * track.size
        has_left = (
            left < margin or right > image.shape[1] - margin or (top + bottom) / 2 > image.shape[0] * 0.9
        )
        return MAX_GAP if has_left else MAX_HIDDEN


def _match(
    tracks: list[Track], points: Array, weights: Array, sizes: Array, looks: Appearance, time: float
) -> Array:
    """Give pairs of track and person.

    Keypoint similarity to where a track should be by now allows a match, and so does the same appearance
    near where it was lost. Among several, the likelihood of their place, size, posture and colours decides.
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
    tolerance = np.sqrt((_NOISE + _WANDER * np.sqrt(unseen)) ** 2 + np.minimum(variance, _MOST_DOUBT**2))
    allowed = similarity(offsets, tolerance) >= _LEAST_SIMILARITY
    if len(tracks) == len(points) == 1 and not tracks[0].missed:
        return np.argwhere(allowed)
    alike = likeness(
        Appearance(*map(np.array, zip(*(track.appearance for track in tracks), strict=True))), looks
    )
    for row, track in enumerate(tracks):
        if track.missed:
            allowed[row] &= alike[row] >= (_UNLIKE if time - track.time <= MAX_GAP else _ALIKE)
            allowed[row] |= (alike[row] >= _ALIKE) & _within_reach(track, points, sizes, time)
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
        + _APPEARANCE_WEIGHT * (alike - _ALIKE)
        - _ABSENCE_COST * np.array([[track.missed] for track in tracks])
    )  # fmt: skip
    best = linear_sum_assignment(allowed * np.maximum(_NEWCOMER_COST + worth, 1e-3), maximize=True)
    return np.transpose(best)[allowed[best]]


def _within_reach(track: Track, points: Array, sizes: Array, time: float) -> Array:
    """Say which people are near enough to where a track was lost, and of much the same size."""
    travel = np.linalg.norm((points[:, -2:] - track.points[-2:]).mean(axis=1), axis=-1) / track.size
    growth = np.maximum(sizes / track.size, track.size / sizes)
    return (travel <= _NOISE + _HIDDEN_SPEED * (time - track.time)) & (growth <= _HIDDEN_GROWTH)


def _log_likelihood(squared_deviations: Array, dimensions: int) -> Array:
    """Student's t with 4 degrees of freedom: people turn and models slip more than a Gaussian allows."""
    return -(4 + dimensions) / 2 * np.log1p(squared_deviations / 4)
