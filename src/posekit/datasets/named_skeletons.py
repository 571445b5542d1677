"""Builds a skeleton from what a label file says of it."""

import unicodedata
from collections.abc import Collection, Iterable, Sequence

from posekit.core.joint_names import plain_name
from posekit.core.skeleton import MAX_JOINTS, Skeleton
from posekit.core.skeletons import COCO, LSP, MPII
from posekit.media.file_names import natural_order

BENCHMARKS = {"coco": COCO, "mpii": MPII, "lsp": LSP}


def numbered_names(count: int) -> list[str]:
    """Names the joints of a format that names none. An absurd count is left for Skeleton to refuse."""
    return [f"point_{joint}" for joint in range(min(count, MAX_JOINTS + 1))]


def benchmark_like(names: Collection[str]) -> Skeleton | None:
    """Finds the benchmark's skeleton that has these joints, in any order and spelling of the words."""
    plain = sorted(map(plain_name, names))
    return next((known for known in BENCHMARKS.values() if sorted(known.names) == plain), None)


def tidy_name(name: str) -> str:
    """Normalises a joint name's Unicode form and outer spaces, so that names which look alike match."""
    return unicodedata.normalize("NFC", name).strip()


def in_standard_order(names: Collection[str]) -> list[str]:
    """Orders joints that a format gives in no fixed order: as their benchmark does, or else by name."""
    if known := benchmark_like(names):
        return sorted(names, key=lambda name: known.names.index(plain_name(name)))
    return sorted(names, key=lambda name: (natural_order(name), name))


def skeleton_named(
    names: Sequence[str],
    edges: Iterable[Sequence[int]] = (),
    flip_pairs: Iterable[Sequence[int]] | None = None,
    sigmas: Sequence[float] | None = None,
) -> Skeleton:
    """Builds a skeleton from a label file's joint names, and whatever else the file gives.

    A benchmark's joints bring its edges and sigmas, so that every export of it reads and scores alike.
    """
    if known := benchmark_like(names):
        theirs = [known.names.index(plain_name(name)) for name in names]
        edges = [(theirs.index(a), theirs.index(b)) for a, b in known.edges]
        if not sigmas:
            sigmas = [known.sigmas[joint] for joint in theirs]
    return Skeleton.create([tidy_name(name) for name in names], edges, flip_pairs, sigmas)
