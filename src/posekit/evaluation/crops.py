"""MPII's test crops for a PPN, which sees a group or a person at a set scale and not the whole photo."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from posekit.core.arrays import Array, Pixels
from posekit.core.errors import PosekitError
from posekit.core.geometry import box_centres, box_sizes, crop_matrix, invert, zoom_to_fit
from posekit.core.poses import Poses
from posekit.datasets.annolist import HEAD_SIZE_PER_SCALE
from posekit.datasets.dataset import Split
from posekit.media.warp import warp
from posekit.methods.finder import Finder

GROUP_SCALE = 1.43
SINGLE_SCALE = 1.3
"""The paper's test scales, in MPII's unit of 200 px a person, for its input of 384 px."""
_PAPER_SIDE = 384
_PERSON_HEIGHT = 200


@dataclass(frozen=True)
class Place:
    """All that MPII lets a method know: the box around the people's centres, and their mean scale."""

    box: Array
    scale: float

    @classmethod
    def of(cls, cases: Split, case: int) -> "Place":
        assert cases.centres is not None and cases.head_sizes is not None
        centres, head_sizes = cases.centres[cases.people(case)], cases.head_sizes[cases.people(case)]
        placed = np.isfinite(centres).all(axis=1) & (head_sizes > 0)
        if not placed.any():
            raise PosekitError(f"A person in {cases.files[case]} has no position or scale. Give them both.")
        box = np.concatenate([centres[placed].min(axis=0), centres[placed].max(axis=0)])
        return cls(box, float(head_sizes[placed].mean()) / HEAD_SIZE_PER_SCALE)

    def padded(self, heights: float) -> Array:
        """The box, grown on every side by a share of a person's height."""
        return self.box + heights * _PERSON_HEIGHT * self.scale * np.array([-1, -1, 1, 1])


def members(poses: Poses, group: Place) -> Poses:
    """The poses whose joints' mean lies in the padded box. Anybody else would count as false."""
    group_box = group.padded(0.25)
    found = poses.confidence[..., None] > 0
    centres = (poses.xy * found).sum(axis=1) / np.maximum(found.sum(axis=1), 1)
    return poses[((centres >= group_box[:2]) & (centres <= group_box[2:])).all(axis=1)]


def find_in_crops(
    finder: Finder, images: Sequence[Pixels], places: Sequence[Place], test_scale: float
) -> list[Poses]:
    """The poses are in the photos' pixels."""
    crops = [_crop(finder, place, test_scale) for place in places]
    found: dict[int, Poses] = {}
    for side in {side for _, side in crops}:
        chosen = [index for index, crop in enumerate(crops) if crop[1] == side]
        sized = finder.with_spec(size=(side, side))
        pictures = [warp(images[index], crops[index][0], (side, side)) for index in chosen]
        found.update(zip(chosen, sized(pictures, 0.0), strict=True))
    return [found[index].transformed(invert(matrix)) for index, (matrix, _) in enumerate(crops)]


def _crop(finder: Finder, place: Place, test_scale: float) -> tuple[Array, int]:
    """A group too wide for the model's input gets a larger one, or, where that is fixed, is shrunk."""
    side, box = max(finder.spec.size), place.padded(0.5)
    zoom = test_scale / place.scale * side / _PAPER_SIDE
    needed = zoom * float(box_sizes(box).max())
    if needed > side and not finder.spec.fixed_size:
        # Coarse steps, because a runtime prepares itself anew for every shape.
        side += 128 * min(math.ceil((needed - side) / 128), 8)
    zoom = min(zoom, zoom_to_fit(box, (side, side)))
    return crop_matrix(box_centres(box), zoom, (side, side)), side
