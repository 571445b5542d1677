"""PPN's detection targets: the person instance (target 0) and its parts."""

from dataclasses import dataclass

import numpy as np

from posekit.core.arrays import Array
from posekit.core.skeleton import Skeleton
from posekit.core.skeletons import MPII

PERSON = "<person>"

_PAPER_CHAINS = (
    f"{PERSON} head_top",
    f"{PERSON} neck centre",
    "neck left_shoulder left_elbow left_wrist",
    "neck right_shoulder right_elbow right_wrist",
    "centre left_hip left_knee left_ankle",
    "centre right_hip right_knee right_ankle",
)
_PAPER_MIDPOINTS = {
    PERSON: ("head_top", "neck"),
    "centre": ("pelvis", "thorax"),
    "pelvis": ("left_hip", "right_hip"),
    "thorax": ("left_shoulder", "right_shoulder"),
}


@dataclass(frozen=True, eq=False)
class Parts:
    """T targets. Limb t - 1 runs from `parents[t - 1]` to target t."""

    names: tuple[str, ...]
    parents: Array
    order: tuple[int, ...]
    """The parts, each after its parent."""
    from_joints: Array
    """(T, 2): each target is the midpoint of two joints, which are mostly one joint twice."""
    to_joints: Array
    """(K, 2): the reverse."""
    on_head: bool
    """The paper's instance is a box on the head. Ours, for other skeletons, is the person's box."""

    def __len__(self) -> int:
        return len(self.names)


def parts_of(skeleton: Skeleton, links: str) -> Parts:
    if links == "window" and skeleton.names == MPII.names:
        return _paper_parts()
    joints = np.arange(len(skeleton)).repeat(2).reshape(-1, 2)
    return Parts(
        names=(PERSON, *skeleton.names),
        parents=np.array(skeleton.parents) + 1,
        order=tuple(joint + 1 for joint in skeleton.parse_order),
        from_joints=np.concatenate([joints[:1], joints]),
        to_joints=joints + 1,
        on_head=False,
    )


def _paper_parts() -> Parts:
    chains = [chain.split() for chain in _PAPER_CHAINS]
    parent_of = {chain[step + 1]: chain[step] for chain in chains for step in range(len(chain) - 1)}
    names = (PERSON, *parent_of)

    def midpoints(wanted: tuple[str, ...], given: tuple[str, ...]) -> Array:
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
