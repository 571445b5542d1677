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
    counted = scored_joints(truth, predictions) & np.isin(truth.skeleton.names, SCORED_ON_MPII)
    require_labels(counted)
    detected = np.isfinite(predictions.confidence) & np.isfinite(predictions.xy).all(axis=-1)
    true = _true_joints(truth, predictions, counted, detected)
    areas = np.array(
        [
            _precision_area(true[found, joint], predictions.confidence[found, joint])
            for joint, found in enumerate(detected.T)
        ]
    )
    per_joint = _per_joint(areas, counted)
    value = float(np.nanmean(per_joint))
    columns = column_joints(truth.skeleton, PARTS | AP_HALVES)
    details = defined({column: per_joint[joints].mean() for column, joints in columns.items()})
    protocol = "MPII multi-person AP at PCKh@0.5"
    # The toolkit forgets the people of a group without predictions, which flatters a weak model.
    answered = counted & np.isin(truth.photo_of_person, predictions.photo)[:, None]
    if answered.any() and (answered != counted).any():
        details["ToolkitAP"] = float(np.nanmean(_per_joint(areas, answered)))
        protocol += ", counting the people of groups without predictions (ToolkitAP leaves them out)"
    return Score("mpii-ap", value, {**details, "per_joint": by_joint(truth.skeleton, per_joint)}, (protocol,))


def _true_joints(truth: Split, predictions: Predictions, counted: Array, detected: Array) -> Array:
    """(D, K) the joints that match those of the person who took their pose."""
    pairs = Pairs.of(truth, predictions)
    tolerances = head_tolerances(truth)
    matches = counted[pairs.person] & detected[pairs.pose]
    for part, pose, person in pairs.chunks(len(truth.skeleton)):
        distances = np.sqrt(squared_lengths(predictions.xy[pose] - truth.xy[person]))
        matches[part] &= distances <= tolerances[person, None]
    values = matches.sum(axis=1) / np.maximum(counted.sum(axis=1), 1)[pairs.person]
    chosen = best_of_each(pairs.pose, values)
    assigned = chosen[best_of_each(pairs.person[chosen], values[chosen])]
    true = np.zeros_like(detected)
    true[pairs.pose[assigned]] = matches[assigned]
    return true


def _precision_area(true: Array, scores: Array) -> float:
    """The area under the precision envelope, with recall counted in joints."""
    true = true[np.argsort(-scores, kind="stable")]
    precision = np.cumsum(true) / np.arange(1, len(true) + 1)
    return float(np.maximum.accumulate(precision[::-1])[::-1][true].sum())


def _per_joint(areas: Array, counted: Array) -> Array:
    labelled = counted.sum(axis=0)
    return 100 * areas / np.where(labelled, labelled, np.nan)
