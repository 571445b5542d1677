"""Makes MPII's test crops, in which a finder sees one group or person at a set scale, not the whole photo."""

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
"""The PPN paper's test scale for a group, in MPII's unit of 200 px a person."""
SINGLE_SCALE = 1.3
"""The PPN paper's test scale for a single person, in the same unit."""
_PAPER_SIDE = 384
"""The input size that those scales are for, in pixels. They grow in proportion for a larger input."""
_PERSON_HEIGHT = 200
"""The height of a person whose MPII scale is 1, in pixels."""
_CROP_MARGIN = 0.5
"""How far a crop reaches past the outermost people's centres, as a share of a person's height."""
_GROUP_MARGIN = 0.25
"""How far past those centres a pose still belongs to the group, in the same unit."""
_SIDE_STEP = 128
"""The input grows in steps of this many pixels, because a runtime prepares itself anew for every shape."""
_MAX_SIDE_STEPS = 8


@dataclass(frozen=True)
class RoughLocation:
    """All that MPII lets a method know of a case: the box around its people's centres, and their scale."""

    box: Array
    scale: float
    """The mean of the people's MPII scales."""

    @classmethod
    def of(cls, cases: Split, case: int) -> RoughLocation:
        assert cases.centres is not None and cases.head_sizes is not None
        centres = cases.centres[cases.people(case)]
        head_sizes = cases.head_sizes[cases.people(case)]
        placed = np.isfinite(centres).all(axis=1) & (head_sizes > 0)
        if not placed.any():
            raise PosekitError(
                f"A person in {cases.files[case]} has no position or scale. "
                "Give them `objpos` and `scale` in the labels."
            )
        box = np.concatenate([centres[placed].min(axis=0), centres[placed].max(axis=0)])
        return cls(box, float(head_sizes[placed].mean()) / HEAD_SIZE_PER_SCALE)

    def padded(self, margin: float) -> Array:
        """Return the box, grown on every side by this share of a person's height."""
        return self.box + margin * _PERSON_HEIGHT * self.scale * np.array([-1, -1, 1, 1])


def poses_in_group(poses: Poses, group: RoughLocation) -> Poses:
    """Keep the poses whose mean keypoint lies near the group. Bystanders would count as false positives."""
    group_box = group.padded(_GROUP_MARGIN)
    found = poses.confidence[..., None] > 0
    centres = (poses.xy * found).sum(axis=1) / np.maximum(found.sum(axis=1), 1)
    return poses[((centres >= group_box[:2]) & (centres <= group_box[2:])).all(axis=1)]


def find_in_crops(
    finder: Finder, images: Sequence[Pixels], locations: Sequence[RoughLocation], test_scale: float
) -> list[Poses]:
    """Run the finder on a crop around each location, and return the poses in the photos' pixels."""
    crops = [_crop(finder, location, test_scale) for location in locations]
    matrices = [matrix for matrix, _ in crops]
    sides = [side for _, side in crops]
    found: dict[int, Poses] = {}
    for side in set(sides):  # crops of one size run as one batch
        batch = [index for index in range(len(crops)) if sides[index] == side]
        resized_finder = finder.with_spec(size=(side, side))
        pictures = [warp(images[index], matrices[index], (side, side)) for index in batch]
        found.update(zip(batch, resized_finder(pictures, 0.0), strict=True))
    return [found[index].transformed(invert(matrix)) for index, matrix in enumerate(matrices)]


def _crop(finder: Finder, location: RoughLocation, test_scale: float) -> tuple[Array, int]:
    """Return the matrix from the photo to a square crop, and that crop's side.

    A group that is too wide for the model's input gets a larger crop or, if the input is fixed, is shrunk.
    """
    side = max(finder.spec.size)
    box = location.padded(_CROP_MARGIN)
    zoom = test_scale / location.scale * side / _PAPER_SIDE
    needed_side = zoom * float(box_sizes(box).max())
    if needed_side > side and not finder.spec.fixed_size:
        steps = math.ceil((needed_side - side) / _SIDE_STEP)
        side += _SIDE_STEP * min(steps, _MAX_SIDE_STEPS)
    zoom = min(zoom, zoom_to_fit(box, (side, side)))
    return crop_matrix(box_centres(box), zoom, (side, side)), side
