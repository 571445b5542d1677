"""How poses look, whether they are drawn in pixels or as SVG."""

from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from posekit.core.arrays import Array
from posekit.core.geometry import box_sizes
from posekit.core.skeleton import Skeleton

if TYPE_CHECKING:
    from posekit.core.poses import Poses

Colour = tuple[int, int, int]

PALETTE: tuple[Colour, ...] = (
    (255, 106, 0), (0, 160, 255), (0, 200, 90), (255, 45, 140), (255, 200, 0),
    (150, 90, 255), (0, 205, 200), (240, 40, 40), (150, 210, 0), (60, 100, 255),
)  # fmt: skip
INK: Colour = (24, 24, 32)
UNTRACKED_GREY: Colour = (140, 140, 140)
MIN_CONFIDENCE = 0.1


class Strokes(NamedTuple):
    """The limbs and joints of one colour."""

    colour: Colour
    limbs: Array
    """(L, 2, 2)."""
    joints: Array
    """(J, 2)."""


class PersonStrokes(NamedTuple):
    """One person as drawn: the right side and the middle in full colour, the left side pale."""

    width: float
    full: Strokes
    pale: Strokes


def figures(poses: "Poses", min_confidence: float, colour: Colour | None = None) -> Iterator[PersonStrokes]:
    edges, left_edges, left_joints = _sides(poses.skeleton)
    numbers = np.arange(len(poses)) if poses.track_ids is None else poses.track_ids - 1
    widths = np.hypot(*box_sizes(poses.boxes).T) / 90
    shown = (poses.confidence > 0) & (poses.confidence >= min_confidence)
    for xy, joints, number, width in zip(poses.xy, shown, numbers.tolist(), widths.tolist(), strict=True):
        full = colour or (UNTRACKED_GREY if number < 0 else PALETTE[number % len(PALETTE)])
        red, green, blue = (round(0.35 * channel + 0.65 * 255) for channel in full)
        limbs = joints[edges].all(axis=1)
        yield PersonStrokes(
            width,
            Strokes(full, xy[edges[limbs & ~left_edges]], xy[joints & ~left_joints]),
            Strokes((red, green, blue), xy[edges[limbs & left_edges]], xy[joints & left_joints]),
        )


@lru_cache(maxsize=8)
def _sides(skeleton: Skeleton) -> tuple[Array, Array, Array]:
    """The edges, and which edges and joints are on the left."""
    side = np.zeros(len(skeleton), int)
    for left, right in skeleton.flip_pairs:
        side[left], side[right] = -1, 1
    edges = np.array(skeleton.edges, int).reshape(-1, 2)
    return edges, side[edges].sum(axis=1) < 0, side < 0
