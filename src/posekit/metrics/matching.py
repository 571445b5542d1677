"""Matches predicted poses to labelled people, for all photos at once."""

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
"""A second, low OKS threshold, so that a poor pose is judged joint by joint and is not a missed person."""
_JOINTS_AT_ONCE = 1 << 15


@dataclass(frozen=True, eq=False)
class Pairs:
    """The indices of every pair of a pose and a person in the same photo, sorted by pose and then person."""

    pose: Array
    person: Array

    @classmethod
    def of(cls, truth: Split, predictions: Predictions) -> Pairs:
        people_counts = np.diff(truth.first_person)[predictions.photo]
        pose = np.repeat(np.arange(len(predictions)), people_counts)
        # A pose's pairs are consecutive, and so are its photo's people, so one shift maps pairs to people.
        first_pair = np.cumsum(people_counts) - people_counts
        shift = truth.first_person[predictions.photo] - first_pair
        return cls(pose, np.arange(len(pose)) + shift[pose])

    def chunks(self, joints: int) -> Iterator[tuple[slice, Array, Array]]:
        """Yield the pairs in chunks, each as its slice, its poses and its people.

        A chunk fits in the processor's cache, which also keeps crowds from filling the memory.
        """
        step = _JOINTS_AT_ONCE // joints
        for start in range(0, len(self.pose), step):
            part = slice(start, start + step)
            yield part, self.pose[part], self.person[part]


def scored_joints(truth: Split, predictions: Predictions) -> Array:
    """Mark the joints to score, (P, K): the labelled ones, except in crowds and those the model lacks."""
    return (truth.visibility > 0) & predictions.known_joints & ~truth.crowd[:, None]


def squared_lengths(offsets: Array) -> Array:
    """Return the squared lengths of vectors (..., 2). NaN, for a joint without a position, gives infinity."""
    return np.fmin(offsets[..., 0] ** 2 + offsets[..., 1] ** 2, np.inf)


def pair_oks(truth: Split, predictions: Predictions, pairs: Pairs) -> Array:
    """Return the OKS of each pair.

    As in COCO, a person without labelled joints is compared by the distance to their box, tripled in size.
    """
    labelled = (truth.visibility > 0) & predictions.known_joints
    box_only = ~labelled.max(axis=1)
    targets = np.where(box_only[:, None, None], box_centres(truth.boxes)[:, None], truth.xy)
    slack = 1.5 * box_sizes(truth.boxes) * box_only[:, None]  # from the centre to the tripled box's edge
    counted = np.where(box_only[:, None], predictions.known_joints, labelled)
    sigmas = np.asarray(truth.skeleton.sigmas)
    oks = np.empty(len(pairs.pose))
    for part, pose, person in pairs.chunks(len(sigmas)):
        offsets = np.maximum(np.abs(predictions.xy[pose] - targets[person]) - slack[person, None], 0)
        similarity = joint_similarity(squared_lengths(offsets), truth.areas[person, None], sigmas)
        oks[part] = (similarity * counted[person]).sum(axis=1) / counted[person].sum(axis=1)
    return oks


def best_of_each(groups: Array, values: Array) -> Array:
    """Return the index of the highest value in each group. Ties go to the lowest index."""
    order = np.lexsort((-values, groups))
    starts_group = np.diff(groups[order], prepend=-1) != 0
    return order[starts_group]


def match_people(
    truth: Split, predictions: Predictions, pairs: Pairs, oks: Array, floors: tuple[float, ...]
) -> Array:
    """Match greedily by OKS, and return the index of each person's pose, or -1, as (P,).

    `predictions` must be sorted best first. `floors` are OKS thresholds, tried in turn: each unmatched pose
    takes the unmatched person with the highest OKS, if that reaches the threshold.
    """
    pose_of = np.full(len(truth.xy), -1)
    taken = np.zeros(len(predictions), bool)
    scored = scored_joints(truth, predictions).max(axis=1)
    for floor in floors:
        close = np.flatnonzero(scored[pairs.person] & (oks >= floor))
        for same_rank in _rank_by_rank(predictions, pairs, close):
            free = same_rank[(pose_of[pairs.person[same_rank]] < 0) & ~taken[pairs.pose[same_rank]]]
            chosen = free[best_of_each(pairs.pose[free], oks[free])]
            pose_of[pairs.person[chosen]] = pairs.pose[chosen]
            taken[pairs.pose[chosen]] = True
    return pose_of


def match_as_coco(
    truth: Split, predictions: Predictions, pairs: Pairs, oks: Array, floor: float, ignored: Array
) -> Array:
    """Match greedily by COCO's rules, and return the index of each pose's person, or -1, as (D,).

    `predictions` must be sorted best first. Each pose takes the unmatched person with the highest OKS, if
    that reaches `floor`. It takes one of the `ignored` people (P,) only if there is no other. A crowd can be
    taken any number of times.
    """
    person_of = np.full(len(predictions), -1)
    taken = np.zeros(len(truth.xy), bool)
    close = np.flatnonzero(oks >= floor)[::-1]  # between equal values, COCO takes the later person
    for same_rank in _rank_by_rank(predictions, pairs, close):
        free = same_rank[~taken[pairs.person[same_rank]]]
        # OKS is at most 1, so this puts every ignored person below all the others.
        preference = oks[free] - ignored[pairs.person[free]]
        chosen = free[best_of_each(pairs.pose[free], preference)]
        people = pairs.person[chosen]
        person_of[pairs.pose[chosen]] = people
        taken[people] = ~truth.crowd[people]
    return person_of


def _rank_by_rank(predictions: Predictions, pairs: Pairs, chosen: Array) -> list[Array]:
    """Group the `chosen` indices of pairs by their pose's rank in its photo, best first.

    Photos don't affect each other, so the n-th best poses of all photos can be matched at once.
    """
    ranks = predictions.rank[pairs.pose[chosen]]
    order = np.argsort(ranks, kind="stable")
    return np.split(chosen[order], np.flatnonzero(np.diff(ranks[order])) + 1)


def one_person_each(truth: Split) -> bool:
    """Say whether no photo has more than one person."""
    return bool((np.diff(truth.first_person) <= 1).all())


def assign_poses(truth: Split, predictions: Predictions, best_only: bool) -> Array:
    """Return the index of each person's pose, or -1, as (P,). `predictions` must be sorted best first.

    With `best_only`, a person gets their photo's highest-scoring pose. Otherwise poses are matched by OKS.
    """
    if best_only:
        best = np.full(len(truth), -1)
        photos, first = np.unique(predictions.photo, return_index=True)
        best[photos] = first
        return best[truth.photo_of_person]
    pairs = Pairs.of(truth, predictions)
    oks = pair_oks(truth, predictions, pairs)
    return match_people(truth, predictions, pairs, oks, (FOUND, ROUGHLY_FOUND))


def assigned_joints(predictions: Predictions, pose_of: Array) -> Array:
    """Return the predicted keypoints of each person, (P, K, 2); NaN for a person without a pose."""
    xy = np.full((len(pose_of), *predictions.xy.shape[1:]), np.nan)
    xy[pose_of >= 0] = predictions.xy[pose_of[pose_of >= 0]]
    return xy


def joint_errors(truth: Split, predictions: Predictions, pose_of: Array) -> Array:
    """Return each joint's distance from its label in pixels, (P, K); infinite without a prediction."""
    return np.sqrt(squared_lengths(assigned_joints(predictions, pose_of) - truth.xy))
