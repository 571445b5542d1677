"""Assigns each frame's detections to tracks, so that people keep their ids, also across occlusions.

Below, lengths are shares of the person's size (the longer side of their box), times are in seconds, and
the weights and costs of a match are in units of log-likelihood.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from posekit.core.arrays import Array, Pixels
from posekit.core.poses import Poses
from posekit.core.similarity import joint_similarity
from posekit.prediction.tracking.appearance import Appearance, appearance_similarity, appearances, blended

UNTRACKED = -1
"""The track id of a detection whose track is not confirmed."""

# When tracks start and end.
HITS_TO_CONFIRM = 3
"""A track gets an id once it is detected in this many frames, so that a brief false detection gets none."""
_SCORE_TO_CONFIRM = 0.7
"""A detection with at least this score confirms its track at once."""
MAX_GAP = 1.5
"""The longest time for which a person may go undetected and keep their id by their motion."""
MAX_HIDDEN = 6.0
"""The longest time for which a person may go undetected and keep their id by their appearance."""
_MAX_UNCONFIRMED_GAP = MAX_GAP / 6
"""The same for an unconfirmed track. It is short, or false detections far apart would add up to an id."""
_EXIT_MARGIN = 0.05
"""A person who is lost this near to the left or right side of the picture has left it."""
_EXIT_HEIGHT = 0.9
"""A person who is lost with their centre below this share of the picture's height has left it too."""

# The Kalman filter, and the moving averages beside it.
_POSITION_NOISE = 0.02
"""The standard deviation of a measured position."""
_ACCELERATION_NOISE = 0.3
"""The standard deviation of the change in velocity over one second."""
_INITIAL_SPEED_NOISE = 2.0
"""The standard deviation of a new track's velocity."""
_POSTURE_TIME_CONSTANT = 0.5
"""The time over which a track's posture is averaged."""
_APPEARANCE_TIME_CONSTANT = 2.0
"""The time over which a track's colours are averaged."""
_CORNER_WEIGHT = 0.3
"""The weight of each of the box's two corners, where a keypoint's weight is its confidence."""

# Gating: which detections a track may be matched with.
_KEYPOINT_TOLERANCE = 0.12
"""How far a keypoint may lie from its prediction. The skeleton's sigmas are too tight to allow for motion."""
_TOLERANCE_GROWTH = 0.4
"""What that tolerance gains for each square root of the time undetected, as in a random walk."""
_MAX_FILTER_TOLERANCE = 0.3
"""The most that the Kalman filter's own uncertainty adds to that tolerance."""
_MIN_KEYPOINT_SIMILARITY = 0.2
"""The least keypoint similarity between a track's prediction and a detection for a match by motion."""
_SAME_APPEARANCE = 0.65
"""With this appearance similarity, a person may return from an occlusion far from their prediction."""
_DIFFERENT_APPEARANCE = 0.4
"""Below this appearance similarity, a detection can't continue a lost track."""
_MAX_HIDDEN_SPEED = 0.8
"""How fast a person may move while occluded."""
_MAX_HIDDEN_SIZE_RATIO = 1.4
"""The factor by which a person's size may change while they are occluded."""

# Scoring: which of the allowed matches is the best.
_SIZE_NOISE = 0.02
"""The standard deviation of the relative change in a person's height."""
_POSTURE_TOLERANCE = 0.05
"""How far a keypoint may lie from its prediction, once the whole body's shift is taken out."""
_POSTURE_WEIGHT = 2.0
"""The weight of the similarity in posture."""
_APPEARANCE_WEIGHT = 10.0
"""The weight of the similarity in appearance."""
_MISSED_COST = 2.0
"""The cost of matching a track that the last frame missed, since that person is probably still occluded."""
_NEW_TRACK_COST = 5.0
"""The cost of leaving a detection unmatched. It is so low that two poor matches never displace a good one."""
_MIN_MATCH_GAIN = 1e-3
"""The least that an allowed match gains, so that it is always preferred to none."""


def landmarks(poses: Poses) -> tuple[Array, Array, Array]:
    """Return the points that are tracked and smoothed: each person's keypoints, then their box's two corners.

    The results are the points (N, K + 2, 2), their weights (N, K + 2), and each person's size (N,).
    """
    corners = poses.boxes.reshape(-1, 2, 2)
    weights = np.concatenate([poses.confidence, np.full((len(poses), 2), _CORNER_WEIGHT)], axis=1)
    sizes = np.maximum((corners[:, 1] - corners[:, 0]).max(axis=1), 1.0)
    return np.concatenate([poses.xy, corners], axis=1), weights, sizes


@dataclass(eq=False)
class Track:
    """One person over time: an averaged posture that moves as a whole, by a constant-velocity Kalman filter.

    `points`, `weights` and `size` are as `landmarks` gives them, and `time` is that of the last detection.
    """

    points: Array
    weights: Array
    size: float
    time: float
    appearance: Appearance
    velocity: Array = field(default_factory=lambda: np.zeros(2))
    """The whole body's velocity, in pixels a second."""
    covariance: tuple[float, float, float] = (_POSITION_NOISE**2, 0.0, _INITIAL_SPEED_NOISE**2)
    """The position's variance, its covariance with the velocity, and the velocity's variance, for x or y."""
    hits: int = 1
    """The number of frames in which the person was detected."""
    missed: bool = False
    """Whether the latest frame had no detection for this track."""
    id: int = UNTRACKED

    def predicted_points(self, time: float) -> Array:
        return self.points + self.velocity * (time - self.time)

    def predicted_covariance(self, time: float) -> tuple[float, float, float]:
        position, cross, velocity = self.covariance
        elapsed = time - self.time
        process_noise = _ACCELERATION_NOISE**2 * elapsed
        return (
            position + elapsed * (2 * cross + elapsed * (velocity + process_noise / 3)),
            cross + elapsed * (velocity + process_noise / 2),
            velocity + process_noise,
        )

    def update(self, points: Array, weights: Array, size: float, time: float, appearance: Appearance) -> None:
        """Correct the track with a detection."""
        elapsed = time - self.time
        self.appearance = blended(self.appearance, appearance, math.exp(-elapsed / _APPEARANCE_TIME_CONSTANT))

        # The Kalman filter's innovation is the mean shift of the whole body.
        predicted = self.predicted_points(time)
        offsets = points - predicted
        shared_weights = weights * self.weights
        shift = shared_weights @ offsets / shared_weights.sum()
        position, cross, velocity = self.predicted_covariance(time)
        innovation_variance = position + _POSITION_NOISE**2
        position_gain = position / innovation_variance
        velocity_gain = cross / innovation_variance
        self.covariance = (
            position * (1 - position_gain),
            cross * (1 - position_gain),
            velocity - velocity_gain * cross,
        )
        self.velocity = self.velocity + velocity_gain * shift

        # What remains of each point's offset is a change in posture.
        self.weights = self.weights * math.exp(-elapsed / _POSTURE_TIME_CONSTANT) + weights
        posture_gain = weights / np.maximum(self.weights, 1e-9)
        self.points = predicted + position_gain * shift + posture_gain[:, None] * (offsets - shift)
        self.size = size
        self.time = time
        self.hits += 1


class _Detections(NamedTuple):
    """N people in one frame: what `landmarks` gives, and their colours."""

    points: Array
    weights: Array
    sizes: Array
    appearance: Appearance


class Identities:
    """Keeps the tracks of one video, and gives them ids from 1.

    No id is above `max_subjects`: once that is reached, a new person takes the id of the nearest lost track.
    """

    def __init__(self, max_subjects: int | None = None) -> None:
        self._max_subjects = max_subjects
        self._tracks: list[Track] = []
        self._last_id = 0

    def update(self, image: Pixels, poses: Poses, time: float) -> list[Track]:
        """Return the track of each person in the next frame. One without an id may be confirmed later."""
        self._tracks = [track for track in self._tracks if time - track.time <= self._max_age(track, image)]
        assigned = self._assign(image, poses, time) if len(poses) else []
        for track, score in zip(assigned, poses.score.tolist(), strict=True):
            if track.id == UNTRACKED and (track.hits >= HITS_TO_CONFIRM or score >= _SCORE_TO_CONFIRM):
                track.id = self._new_id(track, time)
        for track in self._tracks:
            track.missed = track.time < time
        return assigned

    def _assign(self, image: Pixels, poses: Poses, time: float) -> list[Track]:
        """Update the track that each person matches, or start a new one, and return these tracks."""
        points, weights, sizes = landmarks(poses)
        colours, colour_weights = appearances(image, poses)
        confirmed = [track for track in self._tracks if track.id != UNTRACKED]
        unconfirmed = [track for track in self._tracks if track.id == UNTRACKED]
        track_of: dict[int, Track] = {}
        # Confirmed tracks choose first, so that a brief duplicate of a person can't take over from them.
        for tracks in (confirmed, unconfirmed):
            unmatched = [person for person in range(len(poses)) if person not in track_of]
            if tracks and unmatched:
                appearance = Appearance(colours[unmatched], colour_weights[unmatched])
                detections = _Detections(points[unmatched], weights[unmatched], sizes[unmatched], appearance)
                for row, column in _match(tracks, detections, time).tolist():
                    track_of[unmatched[column]] = tracks[row]
        for person in range(len(poses)):
            appearance = Appearance(colours[person], colour_weights[person])
            size = float(sizes[person])
            if person in track_of:
                track_of[person].update(points[person], weights[person], size, time, appearance)
            else:
                track_of[person] = Track(points[person], weights[person], size, time, appearance)
                self._tracks.append(track_of[person])
        return [track_of[person] for person in range(len(poses))]

    def _new_id(self, new_track: Track, time: float) -> int:
        """Return the next unused id or, if none is left, end the nearest lost track and return its id."""
        if self._last_id != self._max_subjects:
            self._last_id += 1
            return self._last_id
        lost = [track for track in self._tracks if track.id != UNTRACKED and track.time < time]
        nearest = min(lost, key=lambda track: np.linalg.norm(track.points[-2:] - new_track.points[-2:]))
        self._tracks.remove(nearest)
        return nearest.id

    def _max_age(self, track: Track, image: Pixels) -> float:
        """Return how many seconds the track is kept after its last detection."""
        if track.id == UNTRACKED:
            return _MAX_UNCONFIRMED_GAP if track.missed else MAX_GAP
        if self._max_subjects:
            return math.inf
        if track.missed and _is_at_exit(track, image):
            return MAX_GAP
        return MAX_HIDDEN


def _is_at_exit(track: Track, image: Pixels) -> bool:
    """Say whether the track's box is at the left, right or bottom of the picture, where people leave it."""
    (left, top), (right, bottom) = track.points[-2:].tolist()
    height, width = image.shape[:2]
    margin = _EXIT_MARGIN * track.size
    return left < margin or right > width - margin or (top + bottom) / 2 > height * _EXIT_HEIGHT


class _Residuals:
    """How far each of N detections lies from the prediction of each of T tracks, over their P points."""

    def __init__(self, tracks: list[Track], detections: _Detections, time: float) -> None:
        self.predicted = np.array([track.predicted_points(time) for track in tracks])[:, None]
        """The tracks' predicted points, (T, 1, P, 2)."""
        self.offsets = detections.points - self.predicted
        """The detected points minus the predicted ones, (T, N, P, 2)."""
        variances = [[track.predicted_covariance(time)[0] + _POSITION_NOISE**2] for track in tracks]
        self.variance = np.array(variances)
        """The Kalman filters' innovation variances, (T, 1)."""
        self.areas = np.maximum.outer([track.size for track in tracks], detections.sizes) ** 2
        """The square of the larger of the two sizes, (T, N)."""
        self.weights = np.array([track.weights for track in tracks])[:, None] * detections.weights
        """The points' weights, (T, N, P), which sum to 1 for each track and detection."""
        self.weights /= self.weights.sum(axis=-1, keepdims=True)

    def keypoint_similarity(self, offsets: Array, tolerance: Array) -> Array:
        """Return an OKS of these offsets, (T, N), in which `tolerance` is each point's standard deviation."""
        squared_distance = offsets[..., 0] ** 2 + offsets[..., 1] ** 2
        sigmas = tolerance[..., None] / 2  # COCO's formula doubles its sigmas
        return (self.weights * joint_similarity(squared_distance, self.areas[..., None], sigmas)).sum(axis=-1)

    def height_change(self) -> Array:
        """Return the relative change in size, (T, N), by a least-squares fit of the vertical offsets.

        Widths are left out, because they change with every step and turn.
        """
        predicted_y = self.predicted[..., 1]
        heights = predicted_y - (self.weights * predicted_y).sum(axis=-1, keepdims=True)
        covariance = (self.weights * heights * self.offsets[..., 1]).sum(axis=-1)
        variance = (self.weights * heights**2).sum(axis=-1)
        ridge = self.areas / 100  # keeps the fit steady when all the points are at much the same height
        return covariance / (variance + ridge)


def _match(tracks: list[Track], detections: _Detections, time: float) -> Array:
    """Match tracks with detections, and return the pairs' indices, (matches, 2).

    Gating by motion and by appearance says which pairs are allowed. Where those conflict, the assignment
    with the highest likelihood wins.
    """
    residuals = _Residuals(tracks, detections, time)
    allowed = _gate_by_motion(tracks, residuals, time)
    if len(tracks) == len(detections.points) == 1 and not tracks[0].missed:
        return np.argwhere(allowed)

    track_appearance = Appearance(
        np.array([track.appearance.colours for track in tracks]),
        np.array([track.appearance.weights for track in tracks]),
    )
    colour_similarity = appearance_similarity(track_appearance, detections.appearance)
    for row, track in enumerate(tracks):
        if track.missed:
            allowed[row] = _gate_lost_track(track, detections, allowed[row], colour_similarity[row], time)
    if allowed.sum(axis=0).max() <= 1 and allowed.sum(axis=1).max() <= 1:
        return np.argwhere(allowed)

    from scipy.optimize import linear_sum_assignment  # takes half a second, so it waits until it is needed

    log_likelihood = _match_log_likelihood(tracks, residuals, colour_similarity)
    gains = np.maximum(_NEW_TRACK_COST + log_likelihood, _MIN_MATCH_GAIN)
    assignment = linear_sum_assignment(allowed * gains, maximize=True)
    return np.transpose(assignment)[allowed[assignment]]


def _gate_by_motion(tracks: list[Track], residuals: _Residuals, time: float) -> Array:
    """Say which detections lie near enough to each track's prediction, (T, N)."""
    time_undetected = np.array([[min(time - track.time, MAX_GAP)] for track in tracks])
    motion_tolerance = _KEYPOINT_TOLERANCE + _TOLERANCE_GROWTH * np.sqrt(time_undetected)
    filter_variance = np.minimum(residuals.variance, _MAX_FILTER_TOLERANCE**2)
    tolerance = np.sqrt(motion_tolerance**2 + filter_variance)
    return residuals.keypoint_similarity(residuals.offsets, tolerance) >= _MIN_KEYPOINT_SIMILARITY


def _gate_lost_track(
    track: Track, detections: _Detections, fits_motion: Array, colour_similarity: Array, time: float
) -> Array:
    """Say which detections may continue a track that the last frame missed, (N,).

    A detection must either fit the track's motion and not look too different, or look the same and be
    within reach of where the track was lost.
    """
    min_similarity = _DIFFERENT_APPEARANCE if time - track.time <= MAX_GAP else _SAME_APPEARANCE
    by_motion = fits_motion & (colour_similarity >= min_similarity)
    by_appearance = (colour_similarity >= _SAME_APPEARANCE) & _within_reach(track, detections, time)
    return by_motion | by_appearance


def _within_reach(track: Track, detections: _Detections, time: float) -> Array:
    """Say which detections are near enough to where a track was lost, and of much the same size, (N,)."""
    centre_offsets = (detections.points[:, -2:] - track.points[-2:]).mean(axis=1)
    distance = np.linalg.norm(centre_offsets, axis=-1) / track.size
    max_distance = _KEYPOINT_TOLERANCE + _MAX_HIDDEN_SPEED * (time - track.time)
    size_ratio = np.maximum(detections.sizes / track.size, track.size / detections.sizes)
    return (distance <= max_distance) & (size_ratio <= _MAX_HIDDEN_SIZE_RATIO)


def _match_log_likelihood(tracks: list[Track], residuals: _Residuals, colour_similarity: Array) -> Array:
    """Score each track against each detection, (T, N), by position, size, posture and colours."""
    shift = residuals.weights[..., None, :] @ residuals.offsets
    squared_deviations = (shift**2).sum(axis=(-2, -1)) / residuals.areas / residuals.variance
    position = _student_t_log_density(squared_deviations, dimensions=2) - np.log(residuals.variance)
    size = _student_t_log_density((residuals.height_change() / _SIZE_NOISE) ** 2, dimensions=1)
    posture_similarity = residuals.keypoint_similarity(
        residuals.offsets - shift, np.array(_POSTURE_TOLERANCE)
    )
    posture = _POSTURE_WEIGHT * posture_similarity
    appearance = _APPEARANCE_WEIGHT * (colour_similarity - _SAME_APPEARANCE)
    missed_cost = np.array([[_MISSED_COST if track.missed else 0.0] for track in tracks])
    return position + size + posture + appearance - missed_cost


def _student_t_log_density(squared_deviations: Array, dimensions: int) -> Array:
    """Return the log-density of Student's t, up to a constant.

    People turn, and models err, more often than a Gaussian allows.
    """
    degrees_of_freedom = 4
    return -(degrees_of_freedom + dimensions) / 2 * np.log1p(squared_deviations / degrees_of_freedom)
