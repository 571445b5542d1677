"""Choosing, over time, which peak is the left joint and which the right: a Viterbi search.

A *limb* is two neighbouring flip pairs, such as the knees and the ankles, and so has four joints. In each
frame every joint takes one of its pair's peaks, or is guessed. A path through these choices costs less
the more the network believed them and the more evenly the joints move. Positions are complex numbers.
"""

import itertools
from collections import deque
from functools import cache

import numpy as np

from posekit.core.arrays import Array
from posekit.core.skeleton import Skeleton
from posekit.prediction.tracking.peaks import PEAKS, Peaks, pairs_of

GUESS_CONFIDENCE = 0.1
"""The most confidence of a joint that no peak supports."""
BEAM = 32
"""The paths that are kept for each limb."""

# Lengths are shares of the person's size, times are seconds, and costs are negative log-likelihoods.
NOISE, DRIFT, ACCELERATION = 0.012, 0.15, 3.0
"""How far a joint may be from its expected place: at once, for each second, and for each second squared."""
WIDEST_SPREAD = 0.5
VELOCITY_MEMORY, COASTING = 0.03, 0.2
"""How long a velocity is averaged, and how long it carries an unseen joint."""
SWAP_COST = 0.5
"""For each frame in which the network is taken to have exchanged a whole limb's sides."""
PARTNER_SHARE = 0.1
"""How much a peak of one side counts for the other, apart from such a swap."""
UNUSED_PEAK_COST, PEAK_RADIUS = 2.0, 0.04
FAINTEST = 0.03
GUESS_COST, GUESS_COST_PER_SECOND = 0.5, 10.0
OPEN_GUESS_COST = 3.0
"""A guess that no later frame has borne out may well be hiding a sudden movement."""
INDEPENDENT_AFTER = 1 / 30
"""A network repeats its mistakes in frames that are closer together, so these count for less."""

_GUESS, _NEVER = PEAKS, 1e-30
_CHOICES = np.array(list(itertools.product(range(PEAKS + 1), repeat=4)))
"""(states, 4): each joint's peak. The joints are a limb's first left and right, then its second."""
_TAKES = (_CHOICES.T[:, None] == np.arange(PEAKS + 1)[:, None]).reshape(-1, len(_CHOICES)).astype(np.float32)
"""(4 x options, states). A product with it sums the costs of each state's four choices."""
_JOINTS = np.arange(4)


@cache
def limbs_of(skeleton: Skeleton) -> Array:
    """Give (limbs, 2) indices of flip pairs, joined along edges from the loose ends inwards.

    A pair without a free neighbour is a limb by itself.
    """
    pair_of = {joint: pair for pair, joints in enumerate(skeleton.flip_pairs) for joint in joints}
    links = {(pair_of[a], pair_of[b]) for a, b in skeleton.edges if a in pair_of and b in pair_of}
    free, limbs = set(range(len(skeleton.flip_pairs))), []

    def neighbours(pair: int) -> list[int]:
        return [other for other in sorted(free - {pair}) if {(pair, other), (other, pair)} & links]

    while free:
        end = min(sorted(free), key=lambda pair: len(neighbours(pair)))
        limbs.append((end, next(iter(neighbours(end)), end)))
        free -= set(limbs[-1])
    return np.array(limbs, int).reshape(-1, 2)


class LimbPaths:
    """One person's best paths. `push` each sighting, and `pop` it at once or some frames later."""

    def __init__(self, skeleton: Skeleton) -> None:
        self._limbs = limbs_of(skeleton)
        self._joints = pairs_of(skeleton)[self._limbs].reshape(-1, 4)
        self._rows = np.arange(len(self._limbs))[:, None]
        shape = (len(self._limbs), 1, 4)
        self._cost = np.zeros(shape[:2], np.float32)
        # For each path and joint: where it last took a peak, how fast it went there, and how long ago.
        self._place, self._velocity = np.zeros(shape, np.complex64), np.zeros(shape, np.complex64)
        self._age = np.full(shape, 1e3, np.float32)
        self._time: float | None = None
        self._chosen = np.zeros((*shape[:2], 0, 4), np.int8)
        self._points = np.zeros((*shape[:2], 0, 4), np.complex64)
        self._pending: deque[tuple[float, Array]] = deque()
        self._popped: tuple[float, Array] | None = None

    def push(self, seen: Peaks, size: float, time: float) -> None:
        """`size` is the person's length in pixels."""
        elapsed, self._time = INDEPENDENT_AFTER if self._time is None else time - self._time, time
        peaks = (seen.xy[..., 0] + 1j * seen.xy[..., 1]).astype(np.complex64)[self._limbs]
        strength = seen.strength[self._limbs].astype(np.float32)
        offered = peaks.repeat(2, axis=1)

        age = self._age + elapsed
        expected = self._place + self._velocity * (COASTING * -np.expm1(age / -COASTING))
        spread = np.minimum(NOISE + age * (DRIFT + ACCELERATION * age), WIDEST_SPREAD)
        miss = np.abs(offered[:, None] - expected[..., None]) / (size * spread)[..., None]
        moving = np.empty((*age.shape, PEAKS + 1), np.float32)
        moving[..., :PEAKS] = 3 * np.log1p(miss * miss / 4)  # Student's t, so that a true leap stays possible
        moving[..., _GUESS] = GUESS_COST + GUESS_COST_PER_SECOND * age
        so_far = self._cost + 2 * np.log(spread).sum(axis=-1)
        costs = _TAKES.T @ moving.reshape(*age.shape[:2], -1).transpose(0, 2, 1) + so_far[:, None]

        seeing = _seeing_costs(peaks / size, strength) * min(1.0, elapsed / INDEPENDENT_AFTER)
        rows, parents = self._rows, costs.argmin(axis=-1)
        totals = costs[rows, np.arange(len(_CHOICES)), parents] + seeing
        states = totals.argpartition(BEAM)[:, :BEAM]
        parents, totals, chosen = parents[rows, states], totals[rows, states], _CHOICES[states]
        self._cost = totals - totals.min(axis=1, keepdims=True)

        guessed, age, before = chosen == _GUESS, age[rows, parents], self._place[rows, parents]
        taken = offered[rows[..., None], _JOINTS, chosen % PEAKS]
        self._place = np.where(guessed, before, taken)
        velocity = self._velocity[rows, parents]
        gain = -np.expm1(age / -VELOCITY_MEMORY) * ~guessed
        self._velocity = velocity + gain * ((taken - before) / age - velocity)
        self._age = age * guessed
        points = np.where(guessed, expected[rows, parents], taken)
        self._chosen = np.concatenate(
            [self._chosen[rows, parents], chosen[:, :, None]], axis=2, dtype=np.int8
        )
        self._points = np.concatenate([self._points[rows, parents], points[:, :, None]], axis=2)
        self._pending.append((time, strength))

    def pop(self, xy: Array, confidence: Array) -> None:
        """Write the best path's earliest sighting over the paired joints of (K, 2) and (K,)."""
        open_guesses = (self._chosen[:, :, -1] == _GUESS).sum(axis=-1)
        rows, best = self._rows[:, 0], (self._cost + OPEN_GUESS_COST * open_guesses).argmin(axis=1)
        chosen, points = self._chosen[rows, best], self._points[rows, best]
        times = [time for time, _ in self._pending]
        time, strength = self._pending.popleft()
        self._chosen, self._points = self._chosen[:, :, 1:], self._points[:, :, 1:]

        place, guessed = points[:, 0], chosen[:, 0] == _GUESS
        for limb, joint in zip(*np.nonzero(guessed), strict=True):
            later = np.flatnonzero(chosen[limb, :, joint] != _GUESS)
            if len(later) and self._popped is not None:
                then, start = self._popped[0], self._popped[1][limb, joint]
                share = (time - then) / (times[later[0]] - then)
                place[limb, joint] = start + share * (points[limb, later[0], joint] - start)
        self._popped = (time, place)

        seen = strength[self._rows, _JOINTS // 2, :, chosen[:, 0] % PEAKS] * ~guessed[..., None]
        own, partners = (seen[:, _JOINTS, sides % 2].reshape(-1, 2, 2) for sides in (_JOINTS, _JOINTS + 1))
        swapped = partners.sum(axis=-1, keepdims=True) > own.sum(axis=-1, keepdims=True)
        supported = np.where(swapped, partners, own).reshape(-1, 4)
        confidence[self._joints] = np.maximum(
            supported, np.minimum(confidence[self._joints], GUESS_CONFIDENCE)
        )
        xy[self._joints, 0], xy[self._joints, 1] = place.real, place.imag


def _seeing_costs(peaks: Array, strength: Array) -> Array:
    """Give how little the network believed each state, (limbs, states), from one frame alone."""
    limbs = len(peaks)
    both_ways = np.stack([strength, strength[:, :, ::-1]])
    belief = np.full((2, limbs, 2, 2, PEAKS + 1), FAINTEST, np.float32)
    belief[..., :PEAKS] += both_ways + PARTNER_SHARE * both_ways[::-1]
    # A peak that repeats another would fill the beam with copies of one path.
    repeated = np.abs(peaks[..., 0] - peaks[..., 1]) < NOISE
    belief[:, repeated, 0, 1] = belief[:, repeated, 1, 0] = _NEVER
    belief[:, ~strength[..., 2].any(axis=-1), :, 2] = _NEVER
    as_seen, swapped = -np.log(belief).reshape(2, limbs, -1) @ _TAKES

    # A network often puts both sides on one limb, and the other limb's peak then shows what it missed.
    apart = np.ones((limbs, 2, PEAKS, PEAKS + 1), np.float32)
    apart[..., :PEAKS] = np.minimum(np.abs(peaks[..., None] - peaks[..., None, :]) / PEAK_RADIUS, 1)
    unused = np.einsum("lpc,lpci,lpcj->lpij", strength.max(axis=2), apart, apart).reshape(limbs, 2, -1)
    unused = (unused[:, 0, :, None] + unused[:, 1, None]).reshape(limbs, -1)
    return np.minimum(as_seen, swapped + SWAP_COST) + UNUSED_PEAK_COST * unused
