"""Sorts a model's errors into kinds, after Ronchi and Perona (ICCV 2017)."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from posekit.core.arrays import Array
from posekit.core.similarity import joint_similarity
from posekit.datasets.dataset import Split
from posekit.metrics.matching import (
    FOUND,
    Pairs,
    assign_poses,
    joint_errors,
    match_people,
    pair_oks,
    scored_joints,
    squared_lengths,
)
from posekit.metrics.predictions import Predictions

GOOD_SIMILARITY = 0.85
"""The keypoint similarity from which a joint counts as correct."""
UNJUDGED = -1


class Verdict(IntEnum):
    """Where a predicted joint lies. "Near" means a keypoint similarity of 0.5 or more."""

    GOOD = 0
    """On its label."""
    JITTER = 1
    """Near its label."""
    SWAP = 2
    """Near the same person's joint on the other side, left for right."""
    WRONG_PERSON = 3
    """Near that joint of another person, on either side."""
    STRAY = 4
    """Near none of these."""


@dataclass(frozen=True, eq=False)
class Errors:
    """The comparison of the P labelled people with the D predicted poses that reach the threshold."""

    truth: Split
    poses: Predictions
    threshold: float
    pose_of: Array
    """(P,) the index of each person's pose, or -1 for a person who was missed or isn't scored."""
    missed: Array
    """(P,) True for a scored person without a pose."""
    faint: Array
    """(P,) True for a missed person whom a pose below the threshold would have found."""
    false: Array
    """(D,) True for a false positive: a pose of nobody, or a duplicate."""
    verdicts: Array
    """(P, K) a `Verdict` for each labelled joint of a found person, else `UNJUDGED`."""
    distances: Array
    """(P, K) each joint's distance from its label, in pixels."""
    similarity: Array
    """(P, K) the keypoint similarity; 0 for a missed person, and NaN for a joint that isn't scored."""
    oks: Array
    """(P,) each person's OKS; 0 for a missed person."""

    @property
    def found(self) -> Array:
        return self.pose_of >= 0

    def worst_photos(self, count: int) -> Array:
        """Return the indices of up to `count` photos with errors, worst first.

        A missed or false person costs 1, and a found one costs 1 minus their OKS.
        """
        photos = len(self.truth)
        person_costs = (1 - self.oks) * (self.found | self.missed)
        cost = np.bincount(self.truth.photo_of_person, weights=person_costs, minlength=photos)
        cost = cost + np.bincount(self.poses.photo[self.false], minlength=photos)
        worst = np.argsort(-cost, kind="stable")[:count]
        return worst[cost[worst] > 1e-3]


def analyse(truth: Split, predictions: Predictions, threshold: float, best_only: bool) -> Errors:
    """Match the poses that score `threshold` or more to the labelled people, and classify every error.

    `best_only` is for single-person tasks: each photo's best pose is used, whatever its score.
    """
    threshold = 0.0 if best_only else threshold
    candidates = predictions.best_first(1 if best_only else None)
    poses = candidates[candidates.score >= threshold]
    counted = scored_joints(truth, poses)
    scored = counted.max(axis=1)
    pose_of = np.where(scored, assign_poses(truth, poses, best_only), -1)
    missed = scored & (pose_of < 0)
    distances = joint_errors(truth, poses, pose_of)
    similarity = joint_similarity(distances**2, truth.areas[:, None], np.asarray(truth.skeleton.sigmas))
    unjudged = ~counted | (pose_of < 0)[:, None]
    swapped, on_other_person = _near_other_joints(truth, poses, pose_of)
    verdicts = np.select(  # the first condition that holds decides
        [unjudged, similarity >= GOOD_SIMILARITY, similarity >= FOUND, swapped, on_other_person],
        [UNJUDGED, Verdict.GOOD, Verdict.JITTER, Verdict.SWAP, Verdict.WRONG_PERSON],
        default=Verdict.STRAY,
    )
    return Errors(
        truth=truth,
        poses=poses,
        threshold=threshold,
        pose_of=pose_of,
        missed=missed,
        faint=missed & _found_by(truth, candidates[candidates.score < threshold]),
        false=_false_poses(truth, poses, pose_of, scored),
        verdicts=verdicts,
        distances=distances,
        similarity=np.where(counted, similarity, np.nan),
        oks=(similarity * counted).sum(axis=1) / np.maximum(counted.sum(axis=1), 1),
    )


def _found_by(truth: Split, poses: Predictions) -> Array:
    """Mark the people, (P,), whom these poses find."""
    pairs = Pairs.of(truth, poses)
    return match_people(truth, poses, pairs, pair_oks(truth, poses, pairs), (FOUND,)) >= 0


def _false_poses(truth: Split, poses: Predictions, pose_of: Array, scored: Array) -> Array:
    """Mark the false positives, (D,).

    A pose on a crowd, or on a person without labelled joints, is not false. Nor is any pose in a data set
    that leaves bystanders unlabelled.
    """
    false = np.full(len(poses), truth.everyone_labelled)
    false[pose_of[pose_of >= 0]] = False
    pairs = Pairs.of(truth, poses)
    on_unscored_person = ~scored[pairs.person] & (pair_oks(truth, poses, pairs) >= FOUND)
    false[pairs.pose[on_unscored_person]] = False
    return false


def _near_other_joints(truth: Split, poses: Predictions, pose_of: Array) -> tuple[Array, Array]:
    """Find the predicted joints that lie near the wrong label. Both results are (P, K).

    The first marks those near their own person's joint on either side, which is a left-right swap if they
    miss their own label. The second marks those near another person's joint on either side.
    """
    pairs = Pairs.of(truth, poses)
    owner_of = np.full(len(poses), -1)  # the inverse of `pose_of`
    owner_of[pose_of[pose_of >= 0]] = np.flatnonzero(pose_of >= 0)
    owned = owner_of[pairs.pose] >= 0
    sigmas = np.asarray(truth.skeleton.sigmas)
    labelled = truth.visibility > 0
    swapped = np.zeros_like(labelled)
    on_other_person = np.zeros_like(labelled)
    for _, pose, person in Pairs(pairs.pose[owned], pairs.person[owned]).chunks(len(sigmas)):
        owner = owner_of[pose]
        is_owner = owner == person
        for joints in (np.arange(len(sigmas)), truth.skeleton.flip_index):
            squared = squared_lengths(poses.xy[pose] - truth.xy[person][:, joints])
            near = joint_similarity(squared, truth.areas[person, None], sigmas[joints]) >= FOUND
            near &= labelled[person][:, joints]
            swapped[owner[is_owner]] |= near[is_owner]
            np.logical_or.at(on_other_person, owner[~is_owner], near[~is_owner])
    return swapped, on_other_person
