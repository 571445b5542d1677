"""Which predicted pose belongs to which labelled person, worked out for all photos at once."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from posekit.core.arrays import Array
from posekit.core.geometry import box_centres, box_sizes
from posekit.core.similarity import joint_similarity
from posekit.datasets.dataset import Split
from posekit.metrics.predictions import Predictions

FOUND = 0.5
"""The OKS at which COCO first counts a person as found."""
ROUGHLY_FOUND = 0.02
"""Low, so that a clumsy pose is judged joint by joint, and not written off as a missed person."""
_JOINTS_AT_ONCE = 1 << 15


@dataclass(frozen=True, eq=False)
class Pairs:
    """Every pose with every person of its photo, sorted by pose and then by person."""

    pose: Array
    person: Array

    @classmethod
    def of(cls, truth: Split, predictions: Predictions) -> "Pairs":
        counts = np.diff(truth.first_person)[predictions.photo]
        pose = np.repeat(np.arange(len(predictions)), counts)
        shift = truth.first_person[predictions.photo] - (np.cumsum(counts) - counts)
        return cls(pose, np.arange(len(pose)) + shift[pose])

    def chunks(self, joints: int) -> Iterator[tuple[slice, Array, Array]]:
        """Pieces small enough for the processor's cache, which also keeps crowds from filling the memory."""
        step = _JOINTS_AT_ONCE // joints
        for start in range(0, len(self.pose), step):
            part = slice(start, start + step)
            yield part, self.pose[part], self.person[part]


def scored_joints(truth: Split, predictions: Predictions) -> Array:
    """(P, K) the labelled joints, apart from those of crowds and those that the model doesn't have."""
    return (truth.visibility > 0) & predictions.known_joints & ~truth.crowd[:, None]


def squared_lengths(offsets: Array) -> Array:
    """A joint without a position is infinitely far away."""
    return np.fmin(offsets[..., 0] ** 2 + offsets[..., 1] ** 2, np.inf)


def pair_oks(truth: Split, predictions: Predictions, pairs: Pairs) -> Array:
    """As in COCO, a person without labelled joints is matched by lying in their box, tripled in size."""
    labelled = (truth.visibility > 0) & predictions.known_joints
    boxed = ~labelled.max(axis=1)
    targets = np.where(boxed[:, None, None], box_centres(truth.boxes)[:, None], truth.xy)
    slack = 1.5 * box_sizes(truth.boxes) * boxed[:, None]
    counted = np.where(boxed[:, None], predictions.known_joints, labelled)
    sigmas = np.asarray(truth.skeleton.sigmas)
    oks = np.empty(len(pairs.pose))
    for part, pose, person in pairs.chunks(len(sigmas)):
        offsets = np.maximum(np.abs(predictions.xy[pose] - targets[person]) - slack[person, None], 0)
        alike = joint_similarity(squared_lengths(offsets), truth.areas[person, None], sigmas)
        oks[part] = (alike * counted[person]).sum(axis=1) / counted[person].sum(axis=1)
    return oks


def best_of_each(owners: Array, values: Array) -> Array:
    """For each owner, the index of its highest value; ties go to the lowest index."""
    order = np.lexsort((-values, owners))
    return order[np.diff(owners[order], prepend=-1) != 0]


def match_people(
    truth: Split, predictions: Predictions, pairs: Pairs, oks: Array, floors: tuple[float, ...]
) -> Array:
    """(P,) each person's pose, or -1. `predictions` must be best first.

    For each floor in turn, each free pose takes the free person most like it, if their OKS reaches the floor.
    """
    pose_of = np.full(len(truth.xy), -1)
    taken = np.zeros(len(predictions), bool)
    scored = scored_joints(truth, predictions).max(axis=1)
    ranks = predictions.rank[pairs.pose]
    for floor in floors:
        close = np.flatnonzero(scored[pairs.person] & (oks >= floor))
        close = close[np.argsort(ranks[close], kind="stable")]
        for turn in np.split(close, np.flatnonzero(np.diff(ranks[close])) + 1):
            free = turn[(pose_of[pairs.person[turn]] < 0) & ~taken[pairs.pose[turn]]]
            chosen = free[best_of_each(pairs.pose[free], oks[free])]
            pose_of[pairs.person[chosen]] = pairs.pose[chosen]
            taken[pairs.pose[chosen]] = True
    return pose_of


def one_person_each(truth: Split) -> bool:
    return bool((np.diff(truth.first_person) <= 1).all())


def assign_poses(truth: Split, predictions: Predictions, best_only: bool) -> Array:
    """(P,) each person's pose, or -1: with `best_only` their photo's best, else a match by OKS.

    `predictions` must be best first.
    """
    if best_only:
        best = np.full(len(truth), -1)
        photos, first = np.unique(predictions.photo, return_index=True)
        best[photos] = first
        return best[truth.photo_of_person]
    pairs = Pairs.of(truth, predictions)
    return match_people(
        truth, predictions, pairs, pair_oks(truth, predictions, pairs), (FOUND, ROUGHLY_FOUND)
    )


def assigned_joints(predictions: Predictions, pose_of: Array) -> Array:
    """(P, K, 2) where each person's pose put their joints; NaN for a person without one."""
    xy = np.full((len(pose_of), *predictions.xy.shape[1:]), np.nan)
    xy[pose_of >= 0] = predictions.xy[pose_of[pose_of >= 0]]
    return xy


def joint_errors(truth: Split, predictions: Predictions, pose_of: Array) -> Array:
    """(P, K) in pixels; infinite where there is no prediction."""
    return np.sqrt(squared_lengths(assigned_joints(predictions, pose_of) - truth.xy))
