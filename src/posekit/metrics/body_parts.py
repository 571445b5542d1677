"""The columns of the MPII and LSP tables."""

from posekit.core.skeleton import Skeleton


def _both(part: str) -> tuple[str, str]:
    return f"left_{part.lower()}", f"right_{part.lower()}"


_UPPER = {"Head": ("neck", "head_top"), **{part: _both(part) for part in ("Shoulder", "Elbow", "Wrist")}}
_LOWER = {part: _both(part) for part in ("Hip", "Knee", "Ankle")}

PARTS = _UPPER | _LOWER
HALVES = {"U.Body": sum(_UPPER.values(), ()), "L.Body": sum(_LOWER.values(), ())}
SCORED_ON_MPII = sum(PARTS.values(), ())
"""All of MPII's joints but the pelvis and the thorax."""


def column_joints(skeleton: Skeleton, columns: dict[str, tuple[str, ...]]) -> dict[str, list[int]]:
    """The joint indices of each column whose joints are all in the skeleton."""
    return {
        column: [skeleton.names.index(name) for name in names]
        for column, names in columns.items()
        if set(names) <= set(skeleton.names)
    }
