"""How training pictures are varied. PPN and MPN share all of it."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from posekit.core.arrays import Array
from posekit.core.geometry import Size, crop_matrix
from posekit.core.skeleton import Skeleton


@dataclass(frozen=True)
class Augmentation:
    """Unless a field says otherwise, a number is the chance that the change is made."""

    zoom: Sequence[float] = (1.0, 1.0)
    """The range of the magnification, drawn evenly in its logarithm."""
    degrees: float = 0.0
    """The largest rotation."""
    rotate: float = 1.0
    shift: float = 0.0
    """The largest offset, as a share of the picture's side."""
    mirror: float = 0.0
    colour: float = 0.0
    blur: float = 0.0
    cutout: float = 0.0
    empty: float = 0.0
    """A view of some place other than a person, which teaches what a person is not."""
    half_body: float = 0.0
    """MPN: a crop of the upper or the lower joints only."""
    person_size: float | None = None
    """PPN: zoom 1 gives a chosen person this many pixels. By default it fits the photo to the input."""
    mosaic: float = 0.0
    """PPN: more photos fill the room that the first one leaves."""
    crop: int | None = None
    """PPN: the side of a square training picture. By default it suits the model's size and the photos."""

    def draw_zoom(self, rng: random.Random) -> float:
        return self.zoom[0] * (self.zoom[1] / self.zoom[0]) ** rng.random()

    def draw_matrix(
        self, rng: random.Random, centre: Sequence[float], zoom: float, size: Size, skeleton: Skeleton
    ) -> Array:
        """Turn and mirror about a point near `centre`, which lands in the middle of a picture of `size`."""
        degrees = rng.uniform(-self.degrees, self.degrees) if rng.random() < self.rotate else 0.0
        near = [
            at + rng.uniform(-self.shift, self.shift) * side / zoom
            for at, side in zip(centre, size, strict=True)
        ]
        return crop_matrix(near, zoom, size, degrees, skeleton.can_mirror and rng.random() < self.mirror)
