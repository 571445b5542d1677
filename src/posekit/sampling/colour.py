"""Changes to the pixels alone. albumentations never sees a keypoint: its flips don't swap sides."""

import math
import random

import albumentations
import cv2
import numpy as np

from posekit.core.arrays import Array
from posekit.sampling.augmentation import Augmentation, happens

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
        self.options = options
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
        if rng.random() < self.options.colour:
            matrix = colour_matrix(
                rng.uniform(-BRIGHTNESS, BRIGHTNESS),
                1 + rng.uniform(-CONTRAST, CONTRAST),
                0.0 if rng.random() < GREY_CHANCE else 1 + rng.uniform(-SATURATION, SATURATION),
                rng.uniform(-HUE_DEGREES, HUE_DEGREES),
            )
            cv2.transform(image, matrix, image)
        if happens(self.options.backlight, rng):
            _backlight(image, rng)
        if happens(self.options.motion_blur, rng):
            _motion_blur(image, rng)
        # Chances are drawn here, and each change is seeded from the sample, since Compose gives all its
        # transforms one stream and repeats it in every worker.
        changes = [change for chance, change in self.changes if rng.random() < chance]
        if changes:
            numpy_rng = np.random.default_rng(rng.getrandbits(64))
            for change in changes:
                change.set_random_state(numpy_rng, rng)
                image[:] = change(image=image)["image"]


def _backlight(image: Array, rng: random.Random) -> None:
    """Crush all but the brightest tones, and add glare that fades across the picture."""
    tones = 255 * (np.arange(256) / 255) ** rng.uniform(1.8, 3.5)
    corners = np.array([[rng.random() ** 2 for _ in range(3)] for _ in range(3)], np.float32)
    warmth = np.array([1, rng.uniform(0.85, 1), rng.uniform(0.6, 1)])
    glare = (corners[..., None] * warmth * rng.uniform(20, 130)).astype(np.uint8)
    image[:] = cv2.add(cv2.LUT(image, tones.astype(np.uint8)), cv2.resize(glare, image.shape[1::-1]))


def _motion_blur(image: Array, rng: random.Random) -> None:
    """Smear along a line through the kernel's centre, so that no joint moves."""
    reach, angle = rng.randint(2, 6), rng.uniform(0, math.pi)
    across, down = round(reach * math.cos(angle)), round(reach * math.sin(angle))
    kernel = np.zeros((2 * reach + 1, 2 * reach + 1), np.float32)
    cv2.line(kernel, (reach - across, reach - down), (reach + across, reach + down), 1.0)
    kernel += kernel[::-1, ::-1]
    image[:] = cv2.filter2D(image, -1, kernel / kernel.sum())
