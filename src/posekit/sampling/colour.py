"""Changes to the pixels alone. albumentations never sees a keypoint: its flips don't swap sides."""

import math
import random

import albumentations
import cv2
import numpy as np

from posekit.core.arrays import Array
from posekit.sampling.augmentation import Augmentation

BRIGHTNESS, CONTRAST, SATURATION, HUE_DEGREES = 0.2, 0.35, 0.4, 24
GREY_CHANCE = 1 / 12

_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])
_FROM_YIQ = np.linalg.inv(_TO_YIQ)


def colour_matrix(brightness: float, contrast: float, saturation: float, degrees: float) -> Array:
    """All four are linear in YIQ, so one pass does them, in a sixth of the time of a trip through HSV."""
    chroma, angle = contrast * saturation, math.radians(degrees)
    cos, sin = chroma * math.cos(angle), chroma * math.sin(angle)
    matrix = np.full((3, 4), 255.0 * brightness)
    matrix[:, :3] = _FROM_YIQ @ [[contrast, 0, 0], [0, cos, -sin], [0, sin, cos]] @ _TO_YIQ
    return matrix


class Recolour:
    def __init__(self, options: Augmentation) -> None:
        self.chance = options.colour
        self.changes = [
            (options.colour / 4, albumentations.RandomGamma((60, 160), p=1)),
            (options.blur, albumentations.GaussianBlur(blur_limit=(3, 5), sigma_limit=(0.5, 1.5), p=1)),
            (
                options.cutout,
                albumentations.CoarseDropout((1, 3), (0.1, 0.3), (0.1, 0.3), "random_uniform", p=1),
            ),
        ]

    def __call__(self, image: Array, rng: random.Random) -> None:
        """In place."""
        if rng.random() < self.chance:
            matrix = colour_matrix(
                rng.uniform(-BRIGHTNESS, BRIGHTNESS),
                1 + rng.uniform(-CONTRAST, CONTRAST),
                0.0 if rng.random() < GREY_CHANCE else 1 + rng.uniform(-SATURATION, SATURATION),
                rng.uniform(-HUE_DEGREES, HUE_DEGREES),
            )
            cv2.transform(image, matrix, image)
        # Chances are drawn here, and each change is seeded from the sample, since Compose gives all its
        # transforms one stream and repeats it in every worker.
        changes = [change for chance, change in self.changes if rng.random() < chance]
        if changes:
            numpy_rng = np.random.default_rng(rng.getrandbits(64))
            for change in changes:
                change.set_random_state(numpy_rng, rng)
                image[:] = change(image=image)["image"]
