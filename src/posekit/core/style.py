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
"""By default, a joint with a lower confidence is not drawn."""

_DIAGONAL_PER_LINE_WIDTH = 90
"""A person's lines are this many times thinner than their box's diagonal is long."""
_PALE_COLOUR_SHARE = 0.35
_PALE_WHITE_SHARE = 1 - _PALE_COLOUR_SHARE


class Strokes(NamedTuple):
    """The limbs and joints of one colour."""

    colour: Colour
    limbs: Array
    """(L, 2, 2): the x and y of both ends of each limb."""
    joints: Array
    """(J, 2): the x and y of each joint."""


class PersonStrokes(NamedTuple):
    """One person as drawn: the right side and the middle in full colour, the left side pale."""

    width: float
    full: Strokes
    pale: Strokes


def figures(poses: Poses, min_confidence: float, colour: Colour | None = None) -> Iterator[PersonStrokes]:
    """Yield what to draw for each person, in `colour` or else in a colour for each person or track."""
    edges, left_edges, left_joints = _sides(poses.skeleton)
    numbers = np.arange(len(poses)) if poses.track_ids is None else poses.track_ids - 1
    widths = np.hypot(*box_sizes(poses.boxes).T) / _DIAGONAL_PER_LINE_WIDTH
    shown = (poses.confidence > 0) & (poses.confidence >= min_confidence)
    for xy, joints, number, width in zip(poses.xy, shown, numbers.tolist(), widths.tolist(), strict=True):
        full = colour or _colour_of(number)
        limbs = joints[edges].all(axis=1)
        yield PersonStrokes(
            width,
            Strokes(full, xy[edges[limbs & ~left_edges]], xy[joints & ~left_joints]),
            Strokes(_paler(full), xy[edges[limbs & left_edges]], xy[joints & left_joints]),
        )


def _colour_of(number: int) -> Colour:
    return UNTRACKED_GREY if number < 0 else PALETTE[number % len(PALETTE)]


def _paler(colour: Colour) -> Colour:
    red, green, blue = (round(_PALE_COLOUR_SHARE * channel + _PALE_WHITE_SHARE * 255) for channel in colour)
    return red, green, blue


@lru_cache(maxsize=8)
def _sides(skeleton: Skeleton) -> tuple[Array, Array, Array]:
    """Give the edges, (E, 2), and masks of the edges and of the joints that are on the left."""
    side = np.zeros(len(skeleton), int)
    for left, right in skeleton.flip_pairs:
        side[left], side[right] = -1, 1
    edges = np.array(skeleton.edges, int).reshape(-1, 2)
    return edges, side[edges].sum(axis=1) < 0, side < 0
