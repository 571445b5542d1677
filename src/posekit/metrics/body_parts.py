"""The columns of the MPII and LSP tables."""

from collections.abc import Mapping

from posekit.core.skeleton import Skeleton


def _both(part: str) -> tuple[str, str]:
    return f"left_{part.lower()}", f"right_{part.lower()}"


PARTS = {"Head": ("neck", "head_top")} | {
    part: _both(part) for part in ("Shoulder", "Elbow", "Wrist", "Hip", "Knee", "Ankle")
}
_ARMS = PARTS["Shoulder"] + PARTS["Elbow"] + PARTS["Wrist"]
_LEGS = PARTS["Hip"] + PARTS["Knee"] + PARTS["Ankle"]
# The PPN paper's AP tables count the head as upper body, and the toolkit's PCK tables don't.
AP_HALVES = {"U.Body": PARTS["Head"] + _ARMS, "L.Body": _LEGS}
PCK_HALVES = {"U.Body": _ARMS, "L.Body": _LEGS}
SCORED_ON_MPII = sum(PARTS.values(), ())
"""All of MPII's joints but the pelvis and the thorax."""


def column_joints(skeleton: Skeleton, columns: Mapping[str, tuple[str, ...]]) -> dict[str, list[int]]:
    """The joint indices of each column whose joints are all in the skeleton."""
    return {
        column: [skeleton.names.index(name) for name in names]
        for column, names in columns.items()
        if set(names) <= set(skeleton.names)
    }
