"""PPN's detection targets: the person instance (target 0) and its parts."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from posekit.core.arrays import Array
from posekit.core.skeleton import Skeleton
from posekit.core.skeletons import MPII

PERSON = "<person>"

# The paper's limb tree on MPII. In each chain, a name is the parent of the next.
_PAPER_CHAINS = (
    f"{PERSON} head_top",
    f"{PERSON} neck centre",
    "neck left_shoulder left_elbow left_wrist",
    "neck right_shoulder right_elbow right_wrist",
    "centre left_hip left_knee left_ankle",
    "centre right_hip right_knee right_ankle",
)
# The points that only one of the paper's targets and MPII's joints has, as midpoints of two of the other's.
_PAPER_MIDPOINTS = {
    PERSON: ("head_top", "neck"),
    "centre": ("pelvis", "thorax"),
    "pelvis": ("left_hip", "right_hip"),
    "thorax": ("left_shoulder", "right_shoulder"),
}


@dataclass(frozen=True, eq=False)
class Parts:
    """The T targets that a PPN detects, the limb tree over them, and how they map to the K joints."""

    names: tuple[str, ...]
    parents: Array
    """(T - 1,): limb t - 1 runs from target `parents[t - 1]` to target t."""
    order: tuple[int, ...]
    """The parts' indices, ordered so that each comes after its parent."""
    from_joints: Array
    """(T, 2): the two joints whose midpoint is each target. For most targets, this is one joint twice."""
    to_joints: Array
    """(K, 2): the two targets whose midpoint is each joint."""
    on_head: bool
    """Whether target 0 is a box on the head, as in the paper, and not the whole person's box."""

    def __len__(self) -> int:
        return len(self.names)


def parts_of(skeleton: Skeleton, links: str) -> Parts:
    """Return the paper's targets for window links on MPII, and otherwise the person and each joint."""
    if links == "window" and skeleton.names == MPII.names:
        return _paper_parts()
    joints = np.arange(len(skeleton)).repeat(2).reshape(-1, 2)
    return Parts(
        names=(PERSON, *skeleton.names),
        parents=np.array(skeleton.parents) + 1,
        order=tuple(joint + 1 for joint in skeleton.parse_order),
        from_joints=np.concatenate([joints[:1], joints]),  # row 0 is a placeholder: the person is their box
        to_joints=joints + 1,
        on_head=False,
    )


def _paper_parts() -> Parts:
    parent_of = {}
    for chain in _PAPER_CHAINS:
        for parent, child in pairwise(chain.split()):
            parent_of[child] = parent
    names = (PERSON, *parent_of)

    def midpoints(wanted: tuple[str, ...], given: tuple[str, ...]) -> Array:
        """For each `wanted` point, return the indices of the two `given` points whose midpoint it is."""
        ends = [(name, name) if name in given else _PAPER_MIDPOINTS[name] for name in wanted]
        return np.array([[given.index(end) for end in pair] for pair in ends])

    return Parts(
        names=names,
        parents=np.array([names.index(parent) for parent in parent_of.values()]),
        order=tuple(range(1, len(names))),
        from_joints=midpoints(names, MPII.names),
        to_joints=midpoints(MPII.names, names),
        on_head=True,
    )
