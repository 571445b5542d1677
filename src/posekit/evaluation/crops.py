"""MPII's test crops for a PPN, which sees a group or a person at a set scale and not the whole photo."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from posekit.core.arrays import Array, Pixels
from posekit.core.geometry import box_centres, box_sizes, crop_matrix, invert, zoom_to_fit
from posekit.core.poses import Poses
from posekit.datasets.dataset import Split
from posekit.inference.bottom_up import BottomUp
from posekit.media.warp import warp

GROUP_SCALE = 1.43
SINGLE_SCALE = 1.3
"""The paper's test scales, in MPII's unit of 200 px a person, for its input of 384 px."""
_PAPER_SIDE = 384
_HEAD_SIZE_PER_SCALE = 25
_GROUP_PADDING = 50
"""Per unit of scale: a quarter of a person's height."""


def rough_place(cases: Split, case: int) -> tuple[Array, float]:
    """All that MPII lets a method know: the box around the people's centres, padded, and their mean scale."""
    assert cases.centres is not None and cases.head_sizes is not None
    people = cases.people(case)
    scale = float(cases.head_sizes[people].mean()) / _HEAD_SIZE_PER_SCALE
    centres, padding = cases.centres[people], _GROUP_PADDING * scale
    return np.concatenate([centres.min(axis=0) - padding, centres.max(axis=0) + padding]), scale


def members(poses: Poses, group_box: Array) -> Poses:
    """The poses whose joints' mean lies in the box. Anybody else would count as false."""
    found = poses.confidence[..., None] > 0
    centres = (poses.xy * found).sum(axis=1) / np.maximum(found.sum(axis=1), 1)
    return poses[((centres >= group_box[:2]) & (centres <= group_box[2:])).all(axis=1)]


def find_in_crops(
    finder: BottomUp, images: Sequence[Pixels], places: Sequence[tuple[Array, float]], test_scale: float
) -> list[Poses]:
    """The poses are in the photos' pixels."""
    crops = [_crop(finder, box, scale, test_scale) for box, scale in places]
    found: dict[int, Poses] = {}
    for side in {side for _, side in crops}:
        chosen = [index for index, crop in enumerate(crops) if crop[1] == side]
        sized = BottomUp(replace(finder.spec, size=(side, side)), finder.runtime)
        pictures = [warp(images[index], crops[index][0], (side, side)) for index in chosen]
        found.update(zip(chosen, sized(pictures, 0.0), strict=True))
    return [found[index].transformed(invert(matrix)) for index, (matrix, _) in enumerate(crops)]


def _crop(finder: BottomUp, box: Array, scale: float, test_scale: float) -> tuple[Array, int]:
    """A group too wide for the model's input gets a larger one, or, where that is fixed, is shrunk."""
    side = max(finder.spec.size)
    zoom = test_scale / scale * side / _PAPER_SIDE
    needed = zoom * float(box_sizes(box).max())
    if needed > side and not finder.spec.fixed_size:
        # Coarse steps, because a runtime prepares itself anew for every shape.
        side += 128 * min(math.ceil((needed - side) / 128), 8)
    zoom = min(zoom, zoom_to_fit(box, (side, side)))
    return crop_matrix(box_centres(box), zoom, (side, side)), side
