"""The percentage of correct keypoints: LSP's PCK@0.2 and MPII's PCKh."""

from typing import Any

import numpy as np

from posekit.core import words
from posekit.core.arrays import Array
from posekit.core.errors import PosekitError
from posekit.core.geometry import box_sizes
from posekit.datasets.dataset import Split
from posekit.metrics.body_parts import PARTS, PCK_HALVES, SCORED_ON_MPII, column_joints
from posekit.metrics.matching import assign_poses, joint_errors, one_person_each, scored_joints
from posekit.metrics.predictions import Predictions
from posekit.metrics.score import Score, by_joint, defined, percent

BOX_RULE = "0.1 of the box's longer side"
_TORSO = ("left_shoulder", "right_hip")


def pck(truth: Split, predictions: Predictions) -> Score:
    """Score by LSP's PCK@0.2: a joint is correct within 0.2 of the torso's diagonal.

    For a skeleton without a left shoulder and a right hip, the tolerance comes from the box.
    """
    counted = scored_joints(truth, predictions)
    if not set(_TORSO) <= set(truth.skeleton.names):
        return _score("pck", f"PCK within {BOX_RULE}", truth, predictions, box_tolerances(truth), counted)
    shoulder, hip = map(truth.skeleton.names.index, _TORSO)
    tolerances = 0.2 * np.linalg.norm(truth.xy[:, shoulder] - truth.xy[:, hip], axis=-1)
    measurable = (truth.visibility[:, [shoulder, hip]] > 0).min(axis=1)
    rule = "PCK@0.2 of the torso (left shoulder to right hip), person-centric"
    left_out = int((counted.any(axis=1) & ~measurable).sum())
    if left_out:
        rule += f", without the {words.counted(left_out, 'person', 'people')} whose torso is unlabelled"
    return _score("pck", rule, truth, predictions, tolerances, counted & measurable[:, None])


def pckh(truth: Split, predictions: Predictions) -> Score:
    """Score by MPII's PCKh@0.5: a joint is correct within half of the head's size."""
    counted = scored_joints(truth, predictions) & np.isin(truth.skeleton.names, SCORED_ON_MPII)
    rule = "PCKh@0.5 without pelvis and thorax"
    return _score("pckh", rule, truth, predictions, head_tolerances(truth), counted)


def box_tolerances(truth: Split) -> Array:
    return 0.1 * box_sizes(truth.boxes).max(axis=-1)


def head_tolerances(truth: Split) -> Array:
    if truth.head_sizes is None:
        raise PosekitError(
            "MPII's metrics need head sizes, which these labels lack. Use --metric coco or pck."
        )
    return 0.5 * truth.head_sizes


def pixel_error(errors: Array, counted: Array) -> float:
    """Return the median error of the counted joints that have a prediction, or NaN if none has."""
    found = errors[counted & np.isfinite(errors)]
    return float(np.median(found)) if len(found) else np.nan


def require_labels(counted: Array) -> None:
    if not counted.any():
        raise PosekitError(
            "None of the joints that this metric scores is labelled in these photos. Choose a split with "
            "labels, or another metric."
        )


def _score(
    metric: str, rule: str, truth: Split, predictions: Predictions, tolerances: Array, counted: Array
) -> Score:
    """Score the share of `counted` joints, (P, K), that lie within their person's tolerance, (P,)."""
    require_labels(counted)
    predictions = predictions.best_first()
    single = one_person_each(truth)
    errors = joint_errors(truth, predictions, assign_poses(truth, predictions, best_only=single))
    hits = errors <= tolerances[:, None]
    per_joint = percent(hits, counted, axis=0)
    # As in MPII's toolkit, a part averages its two joints' scores. The halves and the total pool the joints.
    columns: dict[str, Any] = {
        part: per_joint[joints].mean() for part, joints in column_joints(truth.skeleton, PARTS).items()
    }
    for half, joints in column_joints(truth.skeleton, PCK_HALVES).items():
        if predictions.known_joints[joints].all():
            columns[half] = percent(hits[:, joints], counted[:, joints])
    columns["PixelError"] = pixel_error(errors, counted)
    details = {**defined(columns), "per_joint": by_joint(truth.skeleton, per_joint)}
    pairing = "the highest-scoring pose counts" if single else "poses matched to people by OKS"
    return Score(metric, float(percent(hits, counted)), details, (rule, pairing))
