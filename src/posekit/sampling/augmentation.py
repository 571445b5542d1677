"""The augmentation options, which all methods share, and the random geometric transforms that they set."""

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
    """How training pictures are varied. Unless a field says otherwise, it is a probability."""

    zoom: tuple[Positive, Positive] = (1.0, 1.0)
    """The range of the magnification."""
    zoom_draw: Literal["log", "uniform"] = "log"
    """Whether the magnification is drawn log-uniformly or uniformly."""
    degrees: Annotated[float, Limits(ge=0, le=180)] = 0.0
    """The largest rotation."""
    rotate: Share = 1.0
    """Rotate by up to `degrees`."""
    any_angle: Share = 0.0
    """Rotate by any angle instead, as in a somersault or a view from above."""
    stretch: Annotated[float, Limits(ge=1, le=3)] = 1.0
    """The largest factor by which only the width changes. A narrowed body resembles one seen side-on."""
    shift: Share = 0.0
    """The largest offset, as a share of the picture's side."""
    mirror: Share = 0.0
    colour: Share = 0.0
    blur: Share = 0.0
    motion_blur: Share = 0.0
    backlight: Share = 0.0
    """Darken the picture and add glare, as if the subject stood against the light."""
    cutout: Share = 0.0
    empty: Share = 0.0
    """Aim at the background and not at a person, which gives negative examples."""
    half_body: Share = 0.0
    """Refiners: crop to the upper or the lower joints only."""
    close_up: Share = 0.0
    """Refiners: cut the photo off below the head and shoulders, as a webcam does."""
    person_size: Positive | None = None
    """Finders: a chosen person's size in pixels at zoom 1. By default, zoom 1 fits the photo to the input."""
    mosaic: Share = 0.0
    """Finders: fill the space that the first photo leaves with further photos."""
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
        """Draw the degrees of an `any_angle` rotation, or return None if this sample has none."""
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
        """Draw the 2x3 matrix of a random view: shifted, rotated, mirrored and stretched.

        A point near `centre` lands in the middle of a picture of `size`. `degrees` fixes the rotation.
        """
        if degrees is None:
            degrees = rng.uniform(-self.degrees, self.degrees) if rng.random() < self.rotate else 0.0
        shifted_centre = [
            coordinate + rng.uniform(-self.shift, self.shift) * side / zoom
            for coordinate, side in zip(centre, size, strict=True)
        ]
        mirror = skeleton.can_mirror and rng.random() < self.mirror
        matrix = crop_matrix(shifted_centre, zoom, size, degrees, mirror)
        if self.stretch > 1:
            # Scale the photo's x axis about the centre, which therefore stays in the middle.
            factor = self.stretch ** rng.triangular(-1, 1)
            matrix[:, 2] += (1 - factor) * shifted_centre[0] * matrix[:, 0]
            matrix[:, 0] *= factor
        return matrix


def happens(chance: float, rng: random.Random) -> bool:
    """Return True with this probability.

    No random number is drawn when it is 0, so a new augmentation leaves existing recipes' samples unchanged.
    """
    return chance > 0 and rng.random() < chance
