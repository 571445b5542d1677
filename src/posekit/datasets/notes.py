"""Tells the user what follows from a data set's skeleton."""

from collections.abc import Iterator

from posekit.core.joint_names import names_without_partner
from posekit.core.skeleton import DEFAULT_SIGMA, Skeleton
from posekit.datasets.named_skeletons import BENCHMARKS, numbered_names
from posekit.datasets.reading import examples


def skeleton_notes(skeleton: Skeleton) -> Iterator[str]:
    """Yields notes on mirroring, on keypoints without names, and on default OKS sigmas."""
    yield from _mirroring_notes(skeleton)
    for name, known in BENCHMARKS.items():
        if list(skeleton.names) == numbered_names(len(known)):
            yield f"The keypoints have no names. If they are {name.upper()}'s, add --skeleton {name}."
    if set(skeleton.sigmas) == {DEFAULT_SIGMA}:
        yield f"OKS uses the default sigma of {DEFAULT_SIGMA} for every keypoint."


def _mirroring_notes(skeleton: Skeleton) -> Iterator[str]:
    lone = examples(names_without_partner(skeleton.names, skeleton.flip_pairs), 6)
    if lone and not skeleton.can_mirror:
        yield (
            f"Mirroring is off, since there is no partner on the other side for {lone}. "
            "To turn it on, correct the `names` or give `flip_pairs` in a skeleton.yaml."
        )
    elif not skeleton.can_mirror:
        yield (
            "Mirroring is off, since nothing says which keypoints swap sides. "
            "To turn it on, give `flip_pairs` or left and right `names` in a skeleton.yaml."
        )
    elif lone:
        yield f"Training mirrors photos, but the flip pairs leave out {lone}. Add them if they swap sides."
    elif not skeleton.flip_pairs and len(skeleton) > 1:
        yield (
            "Training mirrors photos and swaps no keypoints, as `flip_idx` or `flip_pairs` says. "
            "If some are each other's mirror image, pair them there."
        )
