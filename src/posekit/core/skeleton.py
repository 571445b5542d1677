"""The skeleton holds all that posekit knows about a set of joints."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from posekit.core.arrays import Array
from posekit.core.errors import PosekitError
from posekit.core.joint_names import names_without_partner, pairs_from_names, positions_by_name

MAX_JOINTS = 1000
DEFAULT_SIGMA = 0.05
"""The OKS sigma where the labels give none. It is strict, between COCO's eyes (0.025) and wrists (0.062)."""
ROOT = -1
"""Stands in `parents` for a joint that is linked directly to the person, and not to another joint."""

Pairs = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Skeleton:
    """The joints' names, and how they relate. Build one with `Skeleton.create`, which fills in the rest."""

    names: tuple[str, ...]
    edges: Pairs
    flip_pairs: Pairs
    """The (left, right) indices of the joints that swap when a picture is mirrored."""
    can_mirror: bool
    """False when it is not known which joints swap, so that mirroring could teach wrong labels."""
    sigmas: tuple[float, ...]
    """Each joint's OKS sigma, on COCO's scale."""
    parents: tuple[int, ...]
    """Each joint's parent, or ROOT, in the parse tree along which joints are grouped into people."""

    def __post_init__(self) -> None:
        count = len(self.names)
        if repeated := [name for name, times in Counter(self.names).items() if times > 1]:
            raise PosekitError(f"The keypoint name {repeated[0]!r} is used twice.", "Give each its own name.")
        if len(self.sigmas) != count or not all(0 < sigma < np.inf for sigma in self.sigmas):
            raise PosekitError(f"The skeleton needs {count} positive sigmas, one for each keypoint.")
        paired = [joint for pair in self.flip_pairs for joint in pair]
        if len(set(paired)) != len(paired):
            raise PosekitError("A keypoint is in more than one flip pair.", "Each can have one partner.")
        if len(self.parents) != count or len(self.parse_order) != count:
            raise PosekitError("The skeleton's parents must form a tree that reaches every keypoint.")

    @classmethod
    def create(
        cls,
        names: Sequence[str],
        edges: Iterable[Sequence[int]] = (),
        flip_pairs: Iterable[Sequence[int]] | None = None,
        sigmas: Sequence[float] | None = None,
        parents: Sequence[int] | None = None,
    ) -> Skeleton:
        """Build a skeleton, working out what is not given. Indices are 0-based.

        Empty `flip_pairs` say that no joint swaps sides. With None, they are read from the names.
        """
        count = len(names)
        if not 1 <= count <= MAX_JOINTS:
            raise PosekitError(f"A skeleton has 1 to {MAX_JOINTS} keypoints, and this one has {count}.")
        links = _checked_pairs(edges, count, "edge")
        named = pairs_from_names(names)
        if flip_pairs is None:
            pairs = named
            all_sides_paired = not names_without_partner(names, named)
            can_mirror = all_sides_paired and (bool(named) or count == 1)
        else:
            given = _checked_pairs(flip_pairs, count, "flip pair")
            # Put the left joint first, where the names tell which it is.
            pairs = tuple((b, a) if (b, a) in named else (a, b) for a, b in given)
            can_mirror = True
        return cls(
            names=tuple(names),
            edges=links,
            flip_pairs=pairs,
            can_mirror=can_mirror,
            sigmas=(DEFAULT_SIGMA,) * count if sigmas is None else tuple(map(float, sigmas)),
            parents=_parse_tree(count, links) if parents is None else tuple(map(int, parents)),
        )

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def flip_index(self) -> Array:
        """The permutation of the joints that swaps left and right, (K,)."""
        index = np.arange(len(self))
        for left, right in self.flip_pairs:
            index[left], index[right] = right, left
        return index

    @cached_property
    def parse_order(self) -> tuple[int, ...]:
        """The joints in an order in which each comes after its parent."""
        order = [ROOT]
        for reached in order:  # the list grows as it is read, which makes a breadth-first search
            order.extend(joint for joint, parent in enumerate(self.parents) if parent == reached)
        return tuple(order[1:])

    def positions_in(self, other: Skeleton) -> Array:
        """Give for each joint the index of the joint of that name in `other`, or -1."""
        return np.array(positions_by_name(self.names, other.names))

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Skeleton:
        """Restore a skeleton as it was stored, even if its names would now imply other flip pairs."""
        skeleton = cls.create(
            stored["names"], stored["edges"], stored["flip_pairs"], stored["sigmas"], stored["parents"]
        )
        pairs = _checked_pairs(stored["flip_pairs"], len(skeleton), "flip pair")
        return replace(skeleton, flip_pairs=pairs, can_mirror=bool(stored["can_mirror"]))


def _checked_pairs(pairs: Iterable[Sequence[int]], count: int, kind: str) -> Pairs:
    """Check that each pair names two joints, and drop repeats and pairs of a joint with itself."""
    unique: dict[frozenset[int], tuple[int, int]] = {}
    for pair in pairs:
        if len(pair) != 2 or not all(0 <= joint < count for joint in pair):
            raise PosekitError(f"The {kind} {list(pair)} must name two of the {count} keypoints.")
        if pair[0] != pair[1]:
            unique.setdefault(frozenset(pair), (int(pair[0]), int(pair[1])))
    return tuple(unique.values())


def _parse_tree(count: int, edges: Pairs) -> tuple[int, ...]:
    """Give each joint's parent, by removing the graph's leaves layer by layer.

    A leaf's parent is its one neighbour. The joints that remain, in cycles or at the centre, hang from ROOT.
    """
    neighbours: list[set[int]] = [set() for _ in range(count)]
    for a, b in edges:
        neighbours[a].add(b)
        neighbours[b].add(a)
    parents = [ROOT] * count
    while True:
        leaves = {joint: min(near) for joint, near in enumerate(neighbours) if len(near) == 1}
        # Two leaves that are joined only to each other are both a centre.
        leaves = {joint: parent for joint, parent in leaves.items() if parent not in leaves}
        if not leaves:
            return tuple(parents)
        for joint, parent in leaves.items():
            parents[joint] = parent
            neighbours[parent].remove(joint)
            neighbours[joint].clear()
