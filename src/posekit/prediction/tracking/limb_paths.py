"""Corrects left-right swaps, by a Viterbi beam search over the heatmap peaks of successive frames.

A *limb* is two neighbouring flip pairs, such as the knees and the ankles, so it has four keypoints. In each
frame, every keypoint either takes one of its pair's peaks or is *guessed* from its motion. These four choices
are the limb's *state*, and a *path* is a state for each frame. A path's cost is low if the network was
confident of its peaks (the observation cost) and its keypoints move evenly (the motion cost).

Positions are complex numbers, x + iy, in pixels. In the constants, lengths are shares of the person's size,
times are in seconds, and costs are negative log-likelihoods.
"""

import itertools
from collections import deque
from functools import cache

import numpy as np

from posekit.core.arrays import Array
from posekit.core.skeleton import Skeleton
from posekit.prediction.tracking.peaks import PEAKS, Peaks, pairs_of

GUESS_CONFIDENCE = 0.1
"""The highest confidence that is reported for a keypoint which no peak supports."""
BEAM_WIDTH = 32
"""The number of paths that are kept for each limb."""

# The motion cost.
POSITION_NOISE = 0.012
"""How far a keypoint may lie from its prediction, however little time has passed."""
VELOCITY_NOISE = 0.15
"""What that tolerance gains for each second since the keypoint last took a peak."""
ACCELERATION_NOISE = 3.0
"""What it gains for each such second squared."""
MAX_TOLERANCE = 0.5
"""The most that the tolerance grows to."""
VELOCITY_TIME_CONSTANT = 0.03
"""The time over which a keypoint's velocity is averaged."""
COASTING_TIME_CONSTANT = 0.2
"""The time for which that velocity goes on carrying a guessed keypoint."""
GUESS_COST = 0.5
"""The cost of guessing a keypoint in one frame."""
GUESS_COST_PER_SECOND = 10.0
"""What that cost gains for each second since the keypoint last took a peak."""
UNCONFIRMED_GUESS_COST = 3.0
"""The extra cost of a guess in the newest frame, which may well be hiding a sudden movement."""

# The observation cost.
SWAP_COST = 0.5
"""The cost of each frame in which the network is taken to have swapped a whole limb's sides."""
PARTNER_SHARE = 0.1
"""The share of one side's confidence at a peak that counts for the other side, apart from such a swap."""
BASE_LIKELIHOOD = 0.03
"""The likelihood of a choice that has no confidence behind it, such as a guess."""
UNUSED_PEAK_COST = 2.0
"""The cost of a peak of confidence 1 that neither keypoint of its pair takes."""
PEAK_RADIUS = 0.04
"""A peak counts as partly taken by a keypoint within this distance of it."""
INDEPENDENT_AFTER = 1 / 30
"""A network repeats its mistakes in frames that are closer in time than this, so they count for less."""

_GUESS = PEAKS
"""The choice that stands for a guess. The choices below it are the indices of peaks."""
_IMPOSSIBLE = 1e-30
"""The likelihood of a forbidden choice. It is above 0 to keep the costs finite."""
_NEVER_SEEN_AGE = 1e3
"""A keypoint's age before its first frame: so long ago that its position means nothing."""
_JOINTS = np.arange(4)
"""A limb's keypoints: the left and right of its first pair, then the left and right of its second."""
_STATES = np.array(list(itertools.product(range(PEAKS + 1), repeat=4)))
"""Each keypoint's choice in every possible state, (states, 4)."""
_ONE_HOT_STATES = (
    (_STATES.T[:, None] == np.arange(PEAKS + 1)[:, None]).reshape(-1, len(_STATES)).astype(np.float32)
)
"""The same as one-hot columns, (4 x choices, states). A product with it sums each state's four costs."""


@cache
def limbs_of(skeleton: Skeleton) -> Array:
    """Group the flip pairs into limbs, and return the two pairs' indices for each, (limbs, 2).

    Pairs are joined along the skeleton's edges, from the extremities inwards. A pair that has no
    neighbour left is joined with itself.
    """
    pair_of: dict[int, int] = {}
    for pair, (left, right) in enumerate(skeleton.flip_pairs):
        pair_of[left] = pair_of[right] = pair
    links = {(pair_of[a], pair_of[b]) for a, b in skeleton.edges if a in pair_of and b in pair_of}
    links |= {(second, first) for first, second in links}
    ungrouped = set(range(len(skeleton.flip_pairs)))

    def neighbours(pair: int) -> list[int]:
        return [other for other in sorted(ungrouped - {pair}) if (pair, other) in links]

    limbs = []
    while ungrouped:
        outer = min(sorted(ungrouped), key=lambda pair: len(neighbours(pair)))
        inner = min(neighbours(outer), default=outer)
        limbs.append((outer, inner))
        ungrouped -= {outer, inner}
    return np.array(limbs, int).reshape(-1, 2)


class LimbPaths:
    """Runs the beam search for all the limbs of one person.

    `push` each frame's peaks, and `pop` its result, either at once or, for a better one, some frames later.
    """

    def __init__(self, skeleton: Skeleton) -> None:
        self._limbs = limbs_of(skeleton)
        self._joints = pairs_of(skeleton)[self._limbs].reshape(-1, 4)
        """The skeleton's index of each limb's keypoints, (limbs, 4)."""
        self._limb_index = np.arange(len(self._limbs))[:, None]
        self._last_time: float | None = None

        # The beam has the axes (limbs, paths, ...), and starts with a single path.
        beam = (len(self._limbs), 1)
        self._cost = np.zeros(beam, np.float32)
        self._position = np.zeros((*beam, 4), np.complex64)
        """Where each keypoint last took a peak."""
        self._velocity = np.zeros((*beam, 4), np.complex64)
        """How fast it was moving then, in pixels a second."""
        self._age = np.full((*beam, 4), _NEVER_SEEN_AGE, np.float32)
        """How many seconds ago that was."""
        self._choice_history = np.zeros((*beam, 0, 4), np.int8)
        """Each keypoint's choice in the frames that are not yet popped, (limbs, paths, frames, 4)."""
        self._position_history = np.zeros((*beam, 0, 4), np.complex64)
        """Its position in those frames."""

        self._pending: deque[tuple[float, Array]] = deque()
        """The time and the peaks' confidences of each of those frames."""
        self._last_popped: tuple[float, Array] | None = None
        """The time and the positions of the frame before them."""

    def push(self, peaks: Peaks, size: float, time: float) -> None:
        """Extend the paths by one frame. `size` is the longer side of the person's box, in pixels."""
        elapsed = INDEPENDENT_AFTER if self._last_time is None else time - self._last_time
        self._last_time = time
        peak_positions = (peaks.xy[..., 0] + 1j * peaks.xy[..., 1]).astype(np.complex64)[self._limbs]
        peak_confidence = peaks.confidence[self._limbs].astype(np.float32)
        candidates = peak_positions.repeat(2, axis=1)  # (limbs, 4, PEAKS): both sides share a pair's peaks

        age = self._age + elapsed
        coasting_time = COASTING_TIME_CONSTANT * -np.expm1(age / -COASTING_TIME_CONSTANT)
        predicted = self._position + self._velocity * coasting_time

        path_costs = self._costs_with_motion(candidates, predicted, age, size)
        frame_weight = min(1.0, elapsed / INDEPENDENT_AFTER)
        observation_costs = _observation_costs(peak_positions / size, peak_confidence) * frame_weight
        parents, choices, costs = self._best_extensions(path_costs, observation_costs)

        self._cost = costs - costs.min(axis=1, keepdims=True)
        self._extend(parents, choices, candidates, predicted, age)
        self._pending.append((time, peak_confidence))

    def pop(self, xy: Array, confidence: Array) -> None:
        """Settle the earliest pending frame, by the path that is now the best.

        The paired keypoints of that frame's `xy` (K, 2) and `confidence` (K,) are overwritten in place.
        """
        unconfirmed_guesses = (self._choice_history[:, :, -1] == _GUESS).sum(axis=-1)
        best_path = (self._cost + UNCONFIRMED_GUESS_COST * unconfirmed_guesses).argmin(axis=1)
        limbs = self._limb_index[:, 0]
        choices = self._choice_history[limbs, best_path]
        positions = self._position_history[limbs, best_path]
        guessed = choices[:, 0] == _GUESS
        self._interpolate_guesses(choices, positions, guessed)
        settled = positions[:, 0]

        time, peak_confidence = self._pending.popleft()
        self._choice_history = self._choice_history[:, :, 1:]
        self._position_history = self._position_history[:, :, 1:]
        self._last_popped = (time, settled)

        chosen_confidence = self._chosen_confidence(peak_confidence, choices[:, 0], guessed)
        fallback_confidence = np.minimum(confidence[self._joints], GUESS_CONFIDENCE)
        confidence[self._joints] = np.maximum(chosen_confidence, fallback_confidence)
        xy[self._joints, 0] = settled.real
        xy[self._joints, 1] = settled.imag

    def _costs_with_motion(self, candidates: Array, predicted: Array, age: Array, size: float) -> Array:
        """Return each path's cost so far plus that of moving to each state, (limbs, states, paths)."""
        tolerance = POSITION_NOISE + age * (VELOCITY_NOISE + ACCELERATION_NOISE * age)
        tolerance = np.minimum(tolerance, MAX_TOLERANCE)
        deviations = np.abs(candidates[:, None] - predicted[..., None]) / (size * tolerance)[..., None]
        choice_costs = np.empty((*age.shape, PEAKS + 1), np.float32)
        # Student's t in two dimensions with 4 degrees of freedom, so that a true leap stays possible.
        choice_costs[..., :PEAKS] = 3 * np.log1p(deviations * deviations / 4)
        choice_costs[..., _GUESS] = GUESS_COST + GUESS_COST_PER_SECOND * age
        state_costs = _ONE_HOT_STATES.T @ choice_costs.reshape(*age.shape[:2], -1).transpose(0, 2, 1)
        normalisation = 2 * np.log(tolerance).sum(axis=-1)  # a wider distribution is a lower one
        return state_costs + (self._cost + normalisation)[:, None]

    def _best_extensions(self, path_costs: Array, observation_costs: Array) -> tuple[Array, Array, Array]:
        """Find the best path into each state, and keep the BEAM_WIDTH cheapest.

        Returns the old path that each one extends, its keypoints' choices, and its total cost.
        """
        limbs = self._limb_index
        parents = path_costs.argmin(axis=-1)
        costs = path_costs[limbs, np.arange(len(_STATES)), parents] + observation_costs
        kept = costs.argpartition(BEAM_WIDTH)[:, :BEAM_WIDTH]
        return parents[limbs, kept], _STATES[kept], costs[limbs, kept]

    def _extend(
        self, parents: Array, choices: Array, candidates: Array, predicted: Array, age: Array
    ) -> None:
        """Replace the beam's paths by `parents`, each continued with its `choices`."""
        limbs = self._limb_index
        age = age[limbs, parents]
        last_position = self._position[limbs, parents]
        last_velocity = self._velocity[limbs, parents]
        guessed = choices == _GUESS
        # The modulo only gives a guess a valid index. The peak that it fetches is not used.
        peak_position = candidates[limbs[..., None], _JOINTS, choices % PEAKS]

        gain = np.where(guessed, 0, -np.expm1(age / -VELOCITY_TIME_CONSTANT))
        self._velocity = last_velocity + gain * ((peak_position - last_position) / age - last_velocity)
        self._position = np.where(guessed, last_position, peak_position)
        self._age = np.where(guessed, age, 0)

        position = np.where(guessed, predicted[limbs, parents], peak_position)
        self._choice_history = np.concatenate(
            [self._choice_history[limbs, parents], choices[:, :, None]], axis=2, dtype=np.int8
        )
        self._position_history = np.concatenate(
            [self._position_history[limbs, parents], position[:, :, None]], axis=2
        )

    def _interpolate_guesses(self, choices: Array, positions: Array, guessed: Array) -> None:
        """Move the first frame's guessed keypoints to between the last popped frame and their next peak.

        `choices` and `positions` are the best path's, (limbs, frames, 4). `positions` is changed in place.
        """
        if self._last_popped is None:
            return
        start_time, start_positions = self._last_popped
        times = [time for time, _ in self._pending]
        for limb, joint in zip(*np.nonzero(guessed), strict=True):
            frames_with_peak = np.flatnonzero(choices[limb, :, joint] != _GUESS)
            if len(frames_with_peak):
                end_frame = frames_with_peak[0]
                start = start_positions[limb, joint]
                share = (times[0] - start_time) / (times[end_frame] - start_time)
                positions[limb, 0, joint] = start + share * (positions[limb, end_frame, joint] - start)

    def _chosen_confidence(self, peak_confidence: Array, choices: Array, guessed: Array) -> Array:
        """Return the network's confidence at each keypoint's chosen peak, (limbs, 4), or 0 for a guess."""
        pair = _JOINTS // 2
        both_sides = peak_confidence[self._limb_index, pair, :, choices % PEAKS] * ~guessed[..., None]
        own_side = both_sides[:, _JOINTS, _JOINTS % 2].reshape(-1, 2, 2)
        other_side = both_sides[:, _JOINTS, (_JOINTS + 1) % 2].reshape(-1, 2, 2)
        # Where the network swapped a pair, each keypoint's confidence is in its partner's heatmap.
        swapped = other_side.sum(axis=-1, keepdims=True) > own_side.sum(axis=-1, keepdims=True)
        return np.where(swapped, other_side, own_side).reshape(-1, 4)


def _observation_costs(positions: Array, confidence: Array) -> Array:
    """Return the cost of each state by one frame's peaks alone, (limbs, states).

    `positions` is (limbs, 2 pairs, PEAKS), in shares of the person's size, and `confidence` is
    (limbs, 2 pairs, 2 sides, PEAKS).
    """
    limbs = len(positions)
    # The new first axis holds two hypotheses: that the network has the sides right, or has swapped them.
    hypotheses = np.stack([confidence, confidence[:, :, ::-1]])
    likelihood = np.full((2, limbs, 2, 2, PEAKS + 1), BASE_LIKELIHOOD, np.float32)
    likelihood[..., :PEAKS] += hypotheses + PARTNER_SHARE * hypotheses[::-1]
    # Where a pair's first two peaks coincide, exchanging them would fill the beam with copies of one path.
    coincide = np.abs(positions[..., 0] - positions[..., 1]) < POSITION_NOISE
    likelihood[:, coincide, 0, 1] = likelihood[:, coincide, 1, 0] = _IMPOSSIBLE
    has_third_peak = confidence[..., 2].any(axis=-1)
    likelihood[:, ~has_third_peak, :, 2] = _IMPOSSIBLE
    unswapped, swapped = -np.log(likelihood).reshape(2, limbs, -1) @ _ONE_HOT_STATES
    unused = _unused_confidence(positions, confidence)
    return np.minimum(unswapped, swapped + SWAP_COST) + UNUSED_PEAK_COST * unused


def _unused_confidence(positions: Array, confidence: Array) -> Array:
    """Return the total confidence of the peaks that each state leaves unused, (limbs, states).

    A network often puts both sides on one leg or arm, and a peak on the other then shows what it missed.
    """
    limbs = len(positions)
    # The distance from each peak to each choice, from 0 to 1. A guess is far from every peak.
    distance = np.ones((limbs, 2, PEAKS, PEAKS + 1), np.float32)
    distance[..., :PEAKS] = np.minimum(
        np.abs(positions[..., None] - positions[..., None, :]) / PEAK_RADIUS, 1
    )
    # The axes are the limb l, the pair p, the peak c, and the left and right keypoints' choices i and j.
    by_pair = np.einsum("lpc,lpci,lpcj->lpij", confidence.max(axis=2), distance, distance)
    by_pair = by_pair.reshape(limbs, 2, -1)
    return (by_pair[:, 0, :, None] + by_pair[:, 1, None]).reshape(limbs, -1)
