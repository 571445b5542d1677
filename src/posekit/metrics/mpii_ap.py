"""MPII's multi-person AP. Each "photo" of the truth is one group of people."""

import numpy as np

from posekit.core.arrays import Array
from posekit.datasets.dataset import Split
from posekit.metrics.body_parts import AP_HALVES, PARTS, SCORED_ON_MPII, column_joints
from posekit.metrics.matching import Pairs, best_of_each, scored_joints, squared_lengths
from posekit.metrics.pck import head_tolerances, require_labels
from posekit.metrics.predictions import Predictions
from posekit.metrics.score import Score, by_joint, defined


def mpii_ap(truth: Split, predictions: Predictions) -> Score:
    """Score by MPII's multi-person mAP: the mean of each joint's AP, with matches judged by PCKh@0.5."""
    counted = scored_joints(truth, predictions) & np.isin(truth.skeleton.names, SCORED_ON_MPII)
    require_labels(counted)
    detected = np.isfinite(predictions.confidence) & np.isfinite(predictions.xy).all(axis=-1)
    correct = _true_positives(truth, predictions, counted, detected)
    areas = np.array(
        [
            _precision_area(correct[found, joint], predictions.confidence[found, joint])
            for joint, found in enumerate(detected.T)
        ]
    )
    per_joint = _ap_per_joint(areas, counted)
    value = float(np.nanmean(per_joint))
    columns = column_joints(truth.skeleton, PARTS | AP_HALVES)
    details = defined({column: per_joint[joints].mean() for column, joints in columns.items()})
    protocol = "MPII multi-person AP at PCKh@0.5"
    # MPII's official toolkit ignores the people of a group without predictions, which flatters a weak model.
    answered = counted & np.isin(truth.photo_of_person, predictions.photo)[:, None]
    if answered.any() and (answered != counted).any():
        details["ToolkitAP"] = float(np.nanmean(_ap_per_joint(areas, answered)))
        protocol += ", counting the people of groups without predictions (ToolkitAP leaves them out)"
    return Score("mpii-ap", value, {**details, "per_joint": by_joint(truth.skeleton, per_joint)}, (protocol,))


def _true_positives(truth: Split, predictions: Predictions, counted: Array, detected: Array) -> Array:
    """Mark the predicted joints, (D, K), that are within the tolerance of their person's labels.

    Each pose picks the person on whom its PCKh is highest, and each person keeps the best of those poses.
    """
    pairs = Pairs.of(truth, predictions)
    tolerances = head_tolerances(truth)
    matches = counted[pairs.person] & detected[pairs.pose]
    for part, pose, person in pairs.chunks(len(truth.skeleton)):
        distances = np.sqrt(squared_lengths(predictions.xy[pose] - truth.xy[person]))
        matches[part] &= distances <= tolerances[person, None]
    pckh = matches.sum(axis=1) / np.maximum(counted.sum(axis=1), 1)[pairs.person]
    picked = best_of_each(pairs.pose, pckh)
    assigned = picked[best_of_each(pairs.person[picked], pckh[picked])]
    correct = np.zeros_like(detected)
    correct[pairs.pose[assigned]] = matches[assigned]
    return correct


def _precision_area(correct: Array, scores: Array) -> float:
    """Return the area under the precision-recall envelope, with recall as a count and not as a share."""
    correct = correct[np.argsort(-scores, kind="stable")]
    precision = np.cumsum(correct) / np.arange(1, len(correct) + 1)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return float(envelope[correct].sum())


def _ap_per_joint(areas: Array, counted: Array) -> Array:
    """Turn each joint's `_precision_area` into its AP in percent, or NaN if it has no labels."""
    labelled = counted.sum(axis=0)
    return 100 * areas / np.where(labelled, labelled, np.nan)
