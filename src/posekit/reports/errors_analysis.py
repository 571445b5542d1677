"""Sorting a model's errors into kinds, after Ronchi and Perona (ICCV 2017)."""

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
UNJUDGED = -1


class Verdict(IntEnum):
    GOOD = 0
    JITTER = 1
    SWAP = 2
    WRONG_PERSON = 3
    STRAY = 4


@dataclass(frozen=True, eq=False)
class Errors:
    """The P people of the truth, against the D poses that reach the threshold."""

    truth: Split
    poses: Predictions
    threshold: float
    pose_of: Array
    """(P,), -1 for a person who was missed or isn't scored."""
    missed: Array
    """(P,)."""
    faint: Array
    """(P,) missed, but found by a pose below the threshold."""
    false: Array
    """(D,) poses of nobody."""
    verdicts: Array
    """(P, K) a `Verdict` for each labelled joint of a found person, else `UNJUDGED`."""
    distances: Array
    """(P, K) in pixels."""
    similarity: Array
    """(P, K), 0 for a missed person and NaN for a joint that isn't scored."""
    oks: Array
    """(P,), 0 for a missed person."""

    @property
    def found(self) -> Array:
        return self.pose_of >= 0

    def worst_photos(self, count: int) -> Array:
        """A missed or false person costs 1, and a found one what their OKS lacks."""
        photos = len(self.truth)
        cost = np.bincount(self.truth.photo_of_person, (1 - self.oks) * (self.found | self.missed), photos)
        cost = cost + np.bincount(self.poses.photo[self.false], minlength=photos)
        worst = np.argsort(-cost, kind="stable")[:count]
        return worst[cost[worst] > 1e-3]


def analyse(truth: Split, predictions: Predictions, threshold: float, best_only: bool) -> Errors:
    """`best_only` is for a single-person task, in which each photo's best pose answers whatever its score."""
    threshold = 0.0 if best_only else threshold
    candidates = predictions.best_first(1 if best_only else None)
    poses = candidates[candidates.score >= threshold]
    counted = scored_joints(truth, poses)
    scored = counted.max(axis=1)
    pose_of = np.where(scored, assign_poses(truth, poses, best_only), -1)
    missed = scored & (pose_of < 0)
    distances = joint_errors(truth, poses, pose_of)
    alike = joint_similarity(distances**2, truth.areas[:, None], np.asarray(truth.skeleton.sigmas))
    swapped, borrowed = _near_other_joints(truth, poses, pose_of)
    verdicts = np.select(
        [~counted | (pose_of < 0)[:, None], alike >= GOOD_SIMILARITY, alike >= FOUND, swapped, borrowed],
        [UNJUDGED, Verdict.GOOD, Verdict.JITTER, Verdict.SWAP, Verdict.WRONG_PERSON],
        Verdict.STRAY,
    )
    oks = (alike * counted).sum(axis=1) / np.maximum(counted.sum(axis=1), 1)
    faint = missed & _found_by(truth, candidates[candidates.score < threshold])
    false = _false_poses(truth, poses, pose_of, scored)
    similarity = np.where(counted, alike, np.nan)
    return Errors(
        truth, poses, threshold, pose_of, missed, faint, false, verdicts, distances, similarity, oks
    )


def _found_by(truth: Split, poses: Predictions) -> Array:
    pairs = Pairs.of(truth, poses)
    return match_people(truth, poses, pairs, pair_oks(truth, poses, pairs), (FOUND,)) >= 0


def _false_poses(truth: Split, poses: Predictions, pose_of: Array, scored: Array) -> Array:
    """A pose on a crowd or an unlabelled person is not false; among unlabelled bystanders, none can be."""
    false = np.full(len(poses), truth.everyone_labelled)
    false[pose_of[pose_of >= 0]] = False
    pairs = Pairs.of(truth, poses)
    false[pairs.pose[~scored[pairs.person] & (pair_oks(truth, poses, pairs) >= FOUND)]] = False
    return false


def _near_other_joints(truth: Split, poses: Predictions, pose_of: Array) -> tuple[Array, Array]:
    """(P, K) twice: a joint lies on its own mirror image, or on either side of somebody else."""
    pairs = Pairs.of(truth, poses)
    owner_of = np.full(len(poses), -1)
    owner_of[pose_of[pose_of >= 0]] = np.flatnonzero(pose_of >= 0)
    owned = owner_of[pairs.pose] >= 0
    sigmas, labelled = np.asarray(truth.skeleton.sigmas), truth.visibility > 0
    swapped, borrowed = np.zeros((2, *labelled.shape), bool)
    for _, pose, person in Pairs(pairs.pose[owned], pairs.person[owned]).chunks(len(sigmas)):
        owner = owner_of[pose]
        own = owner == person
        for joints in (np.arange(len(sigmas)), truth.skeleton.flip_index):
            squared = squared_lengths(poses.xy[pose] - truth.xy[person][:, joints])
            near = joint_similarity(squared, truth.areas[person, None], sigmas[joints]) >= FOUND
            near &= labelled[person][:, joints]
            swapped[owner[own]] |= near[own]
            np.logical_or.at(borrowed, owner[~own], near[~own])
    return swapped, borrowed
