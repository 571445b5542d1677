"""How training pictures are varied. All methods share it."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from posekit.core.arrays import Array
from posekit.core.geometry import SIZE_MULTIPLE, Size, crop_matrix
from posekit.core.options import Limits, Positive, Share
from posekit.core.skeleton import Skeleton


@dataclass(frozen=True)
class Augmentation:
    """Unless a field says otherwise, a number is the chance that the change is made."""

    zoom: tuple[Positive, Positive] = (1.0, 1.0)
    """The range of the magnification."""
    zoom_draw: Literal["log", "uniform"] = "log"
    """Whether the magnification's logarithm is drawn evenly, or the magnification itself."""
    degrees: Annotated[float, Limits(ge=0, le=180)] = 0.0
    """The largest rotation."""
    rotate: Share = 1.0
    any_angle: Share = 0.0
    """A turn by any angle, as in a somersault or a view from above."""
    stretch: Annotated[float, Limits(ge=1, le=3)] = 1.0
    """The largest factor on the width alone. A narrowed body resembles one seen side-on."""
    shift: Share = 0.0
    """The largest offset, as a share of the picture's side."""
    mirror: Share = 0.0
    colour: Share = 0.0
    blur: Share = 0.0
    motion_blur: Share = 0.0
    backlight: Share = 0.0
    """A dark, flat subject under a veil of glare."""
    cutout: Share = 0.0
    empty: Share = 0.0
    """A view of some place other than a person, which teaches what a person is not."""
    half_body: Share = 0.0
    """Refiners: a crop of the upper or the lower joints only."""
    close_up: Share = 0.0
    """Refiners: a photo that ends below the head and shoulders, as a webcam's does."""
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
        if self.zoom_draw == "uniform":
            return rng.uniform(*self.zoom)
        return self.zoom[0] * (self.zoom[1] / self.zoom[0]) ** rng.random()

    def draw_any_angle(self, rng: random.Random) -> float | None:
        """Give the degrees of such a turn, if there is one."""
        return rng.uniform(-180, 180) if happens(self.any_angle, rng) else None

    def draw_matrix(
        self,
        rng: random.Random,
        centre: Sequence[float],
        zoom: float,
        size: Size,
        skeleton: Skeleton,
        degrees: float | None = None,
    ) -> Array:
        """Turn and mirror about a point near `centre`, which lands in the middle of a picture of `size`."""
        if degrees is None:
            degrees = rng.uniform(-self.degrees, self.degrees) if rng.random() < self.rotate else 0.0
        near = [
            at + rng.uniform(-self.shift, self.shift) * side / zoom
            for at, side in zip(centre, size, strict=True)
        ]
        matrix = crop_matrix(near, zoom, size, degrees, skeleton.can_mirror and rng.random() < self.mirror)
        if self.stretch > 1:
            factor = self.stretch ** rng.triangular(-1, 1)
            matrix[:, 2] += (1 - factor) * near[0] * matrix[:, 0]
            matrix[:, 0] *= factor
        return matrix


def happens(chance: float, rng: random.Random) -> bool:
    """Draw only for a change that is on, so that a new one leaves other recipes' samples as they were."""
    return chance > 0 and rng.random() < chance
