"""How training pictures are varied. All methods share it."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from posekit.core.arrays import Array
from posekit.core.geometry import SIZE_MULTIPLE, Size, crop_matrix
from posekit.core.options import Limits, Positive, Share
from posekit.core.skeleton import Skeleton


@dataclass(frozen=True)
class Augmentation:
    """Unless a field says otherwise, a number is the chance that the change is made."""

    zoom: tuple[Positive, Positive] = (1.0, 1.0)
    """The range of the magnification, drawn evenly in its logarithm."""
    degrees: Annotated[float, Limits(ge=0, le=180)] = 0.0
    """The largest rotation."""
    rotate: Share = 1.0
    shift: Share = 0.0
    """The largest offset, as a share of the picture's side."""
    mirror: Share = 0.0
    colour: Share = 0.0
    blur: Share = 0.0
    cutout: Share = 0.0
    empty: Share = 0.0
    """A view of some place other than a person, which teaches what a person is not."""
    half_body: Share = 0.0
    """Refiners: a crop of the upper or the lower joints only."""
    person_size: Positive | None = None
    """Finders: zoom 1 gives a chosen person this many pixels. By default it fits the photo to the input."""
    mosaic: Share = 0.0
    """Finders: more photos fill the room that the first one leaves."""
    crop: Annotated[int, Limits(gt=0, le=4096, multiple_of=SIZE_MULTIPLE)] | None = None
    """Finders: the side of a square training picture. By default it suits the model's size and the photos."""

    def __post_init__(self) -> None:
        if self.zoom[0] > self.zoom[1]:
            raise ValueError(f"zoom={list(self.zoom)} should be [least, most].")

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
