"""The groups of joints that make up the columns of the usual MPII and LSP result tables."""

from collections.abc import Mapping

from posekit.core.skeleton import Skeleton

PARTS: dict[str, tuple[str, ...]] = {
    "Head": ("neck", "head_top"),
    "Shoulder": ("left_shoulder", "right_shoulder"),
    "Elbow": ("left_elbow", "right_elbow"),
    "Wrist": ("left_wrist", "right_wrist"),
    "Hip": ("left_hip", "right_hip"),
    "Knee": ("left_knee", "right_knee"),
    "Ankle": ("left_ankle", "right_ankle"),
}
_ARMS = PARTS["Shoulder"] + PARTS["Elbow"] + PARTS["Wrist"]
_LEGS = PARTS["Hip"] + PARTS["Knee"] + PARTS["Ankle"]
# The PPN paper's AP tables count the head as upper body, and the PCK tables of MPII's toolkit don't.
AP_HALVES = {"U.Body": PARTS["Head"] + _ARMS, "L.Body": _LEGS}
PCK_HALVES = {"U.Body": _ARMS, "L.Body": _LEGS}
SCORED_ON_MPII = PARTS["Head"] + _ARMS + _LEGS
"""All of MPII's joints but the pelvis and the thorax."""


def column_joints(skeleton: Skeleton, columns: Mapping[str, tuple[str, ...]]) -> dict[str, list[int]]:
    """Return the joint indices of each column whose joints are all in the skeleton."""
    return {
        column: [skeleton.names.index(name) for name in names]
        for column, names in columns.items()
        if set(names) <= set(skeleton.names)
    }
