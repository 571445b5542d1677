"""The skeletons of COCO, MPII and LSP. A joint has the same name in each, so that the sets can be mixed."""

from itertools import pairwise

from posekit.core.skeleton import Skeleton

# COCO's published OKS sigmas. A joint that COCO lacks takes the sigma of the most similar one that it has.
_SIGMAS = {
    "nose": 0.026, "eye": 0.025, "ear": 0.035, "shoulder": 0.079, "elbow": 0.072, "wrist": 0.062,
    "hip": 0.107, "knee": 0.087, "ankle": 0.089, "pelvis": 0.107, "thorax": 0.079, "neck": 0.079,
    "head_top": 0.079,
}  # fmt: skip

_LIMBS = (
    "left_shoulder left_elbow left_wrist",
    "right_shoulder right_elbow right_wrist",
    "left_hip left_knee left_ankle",
    "right_hip right_knee right_ankle",
)


def _human(joints: str, *chains: str) -> Skeleton:
    """Build a skeleton from names separated by spaces. A chain is a path of edges; the limbs are implied."""
    names = joints.split()
    edges: list[tuple[int, int]] = []
    for chain in (*chains, *_LIMBS):
        edges += pairwise(names.index(name) for name in chain.split())
    sigmas = [_SIGMAS[name.removeprefix("left_").removeprefix("right_")] for name in names]
    return Skeleton.create(names, edges, sigmas=sigmas)


COCO = _human(
    "nose left_eye right_eye left_ear right_ear left_shoulder right_shoulder left_elbow right_elbow "
    "left_wrist right_wrist left_hip right_hip left_knee right_knee left_ankle right_ankle",
    "left_shoulder right_shoulder right_hip left_hip left_shoulder",
    "left_shoulder left_ear left_eye nose right_eye right_ear right_shoulder",
    "left_eye right_eye",
)

MPII = _human(
    "right_ankle right_knee right_hip left_hip left_knee left_ankle pelvis thorax neck head_top "
    "right_wrist right_elbow right_shoulder left_shoulder left_elbow left_wrist",
    "head_top neck thorax pelvis",
    "left_shoulder thorax right_shoulder",
    "left_hip pelvis right_hip",
)

LSP = _human(
    "right_ankle right_knee right_hip left_hip left_knee left_ankle right_wrist right_elbow "
    "right_shoulder left_shoulder left_elbow left_wrist neck head_top",
    "head_top neck",
    "neck left_shoulder left_hip right_hip right_shoulder neck",
)
