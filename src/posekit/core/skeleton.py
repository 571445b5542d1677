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
"""Strict: between COCO's eyes (0.025) and its wrists (0.062)."""
ROOT = -1
"""The parent of a joint that hangs directly from the person."""

Pairs = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Skeleton:
    """Build one with `Skeleton.create`, which works out whatever is not given."""

    names: tuple[str, ...]
    edges: Pairs
    flip_pairs: Pairs
    """(left, right)."""
    can_mirror: bool
    """False when it is not known which joints swap, so that mirroring could teach wrong labels."""
    sigmas: tuple[float, ...]
    """OKS tolerances, as COCO states them."""
    parents: tuple[int, ...]
    """The parse tree."""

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
    ) -> "Skeleton":
        """Indices are 0-based. Empty `flip_pairs` say that no joint swaps; None, that it is unknown."""
        count = len(names)
        if not 1 <= count <= MAX_JOINTS:
            raise PosekitError(f"A skeleton has 1 to {MAX_JOINTS} keypoints, and this one has {count}.")
        links = _checked_pairs(edges, count, "edge")
        named = pairs_from_names(names)
        pairs = named if flip_pairs is None else _checked_pairs(flip_pairs, count, "flip pair")
        all_sides_paired = not names_without_partner(names, named)
        return cls(
            names=tuple(names),
            edges=links,
            flip_pairs=tuple(pair[::-1] if pair[::-1] in named else pair for pair in pairs),
            can_mirror=flip_pairs is not None or (all_sides_paired and (bool(named) or count == 1)),
            sigmas=(DEFAULT_SIGMA,) * count if sigmas is None else tuple(map(float, sigmas)),
            parents=_parse_tree(count, links) if parents is None else tuple(map(int, parents)),
        )

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def flip_index(self) -> Array:
        """Indexing the joints with this swaps left and right."""
        index = np.arange(len(self))
        for left, right in self.flip_pairs:
            index[left], index[right] = right, left
        return index

    @cached_property
    def parse_order(self) -> tuple[int, ...]:
        """Lists the joints, each after its parent."""
        order = [ROOT]
        for reached in order:
            order.extend(joint for joint, parent in enumerate(self.parents) if parent == reached)
        return tuple(order[1:])

    def positions_in(self, other: "Skeleton") -> Array:
        """Gives for each joint the index of the joint of that name in `other`, or -1."""
        return np.array(positions_by_name(self.names, other.names))

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Skeleton":
        """Restores a skeleton as it was stored, whatever its names would imply today."""
        skeleton = cls.create(
            stored["names"], stored["edges"], stored["flip_pairs"], stored["sigmas"], stored["parents"]
        )
        pairs = _checked_pairs(stored["flip_pairs"], len(skeleton), "flip pair")
        return replace(skeleton, flip_pairs=pairs, can_mirror=bool(stored["can_mirror"]))


def _checked_pairs(pairs: Iterable[Sequence[int]], count: int, kind: str) -> Pairs:
    unique: dict[frozenset[int], tuple[int, int]] = {}
    for pair in pairs:
        if len(pair) != 2 or not all(0 <= joint < count for joint in pair):
            raise PosekitError(f"The {kind} {list(pair)} must name two of the {count} keypoints.")
        if pair[0] != pair[1]:
            unique.setdefault(frozenset(pair), (int(pair[0]), int(pair[1])))
    return tuple(unique.values())


def _parse_tree(count: int, edges: Pairs) -> tuple[int, ...]:
    """Peels off the loose ends, layer by layer. What remains (cycles, centres) hangs from the root."""
    neighbours: list[set[int]] = [set() for _ in range(count)]
    for a, b in edges:
        neighbours[a].add(b)
        neighbours[b].add(a)
    parents = [ROOT] * count
    while True:
        ends = {joint: min(near) for joint, near in enumerate(neighbours) if len(near) == 1}
        ends = {joint: parent for joint, parent in ends.items() if parent not in ends}
        if not ends:
            return tuple(parents)
        for joint, parent in ends.items():
            parents[joint] = parent
            neighbours[parent].remove(joint)
            neighbours[joint].clear()
