"""The augmentations that move no keypoint: colour, blur, backlight and cutout.

Geometry is not left to albumentations, because its flips don't swap left and right keypoints.
"""

import math
import random

import albumentations
import cv2
import numpy as np

from posekit.core.arrays import Array
from posekit.sampling.augmentation import Augmentation, happens

# The largest changes that colour jitter makes, in either direction.
BRIGHTNESS = 0.2
CONTRAST = 0.35
SATURATION = 0.4
HUE_DEGREES = 24
GREY_CHANCE = 1 / 12

_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])
_FROM_YIQ = np.linalg.inv(_TO_YIQ)


def colour_matrix(brightness: float, contrast: float, saturation: float, degrees: float) -> Array:
    """Return the 3x4 affine map of RGB that changes brightness, contrast and saturation, and turns the hue.

    All four are linear in the YIQ colour space, so one pass does them, in a sixth of the time that converting
    to HSV and back takes.
    """
    chroma = contrast * saturation
    angle = math.radians(degrees)
    cos = chroma * math.cos(angle)
    sin = chroma * math.sin(angle)
    matrix = np.full((3, 4), 255.0 * brightness)
    matrix[:, :3] = _FROM_YIQ @ [[contrast, 0, 0], [0, cos, -sin], [0, sin, cos]] @ _TO_YIQ
    return matrix


class Recolour:
    """Applies the augmentations of this module at random, each with its probability in the options."""

    def __init__(self, options: Augmentation) -> None:
        self.options = options
        gamma = albumentations.RandomGamma((60, 160), p=1)
        blur = albumentations.GaussianBlur(blur_limit=(3, 5), sigma_limit=(0.5, 1.5), p=1)
        cutout = albumentations.CoarseDropout(
            num_holes_range=(1, 3),
            hole_height_range=(0.1, 0.3),
            hole_width_range=(0.1, 0.3),
            fill="random_uniform",
            p=1,
        )
        self.changes = [(options.colour / 4, gamma), (options.blur, blur), (options.cutout, cutout)]

    def __call__(self, image: Array, rng: random.Random) -> None:
        """Augment the image in place."""
        if rng.random() < self.options.colour:
            _jitter_colour(image, rng)
        if happens(self.options.backlight, rng):
            _backlight(image, rng)
        if happens(self.options.motion_blur, rng):
            _motion_blur(image, rng)
        # albumentations' Compose gives all its transforms one random stream, and repeats it in every worker.
        # So the transforms are chosen here, and seeded from the sample's own generator.
        changes = [change for chance, change in self.changes if rng.random() < chance]
        if changes:
            numpy_rng = np.random.default_rng(rng.getrandbits(64))
            for change in changes:
                change.set_random_state(numpy_rng, rng)
                image[:] = change(image=image)["image"]


def _jitter_colour(image: Array, rng: random.Random) -> None:
    brightness = rng.uniform(-BRIGHTNESS, BRIGHTNESS)
    contrast = 1 + rng.uniform(-CONTRAST, CONTRAST)
    saturation = 0.0 if rng.random() < GREY_CHANCE else 1 + rng.uniform(-SATURATION, SATURATION)
    degrees = rng.uniform(-HUE_DEGREES, HUE_DEGREES)
    cv2.transform(image, colour_matrix(brightness, contrast, saturation, degrees), image)


def _backlight(image: Array, rng: random.Random) -> None:
    """Darken all but the brightest tones, and add glare that fades across the picture."""
    tone_curve = 255 * (np.arange(256) / 255) ** rng.uniform(1.8, 3.5)
    # The glare is a random 3x3 image, which is smooth once it is enlarged.
    strength = np.array([rng.random() ** 2 for _ in range(9)], np.float32).reshape(3, 3)
    warm_tint = np.array([1, rng.uniform(0.85, 1), rng.uniform(0.6, 1)])
    glare = (strength[..., None] * warm_tint * rng.uniform(20, 130)).astype(np.uint8)
    image[:] = cv2.add(cv2.LUT(image, tone_curve.astype(np.uint8)), cv2.resize(glare, image.shape[1::-1]))


def _motion_blur(image: Array, rng: random.Random) -> None:
    """Blur along a random line. The kernel is symmetric about its centre, so no keypoint moves."""
    reach = rng.randint(2, 6)
    angle = rng.uniform(0, math.pi)
    dx = round(reach * math.cos(angle))
    dy = round(reach * math.sin(angle))
    kernel = np.zeros((2 * reach + 1, 2 * reach + 1), np.float32)
    cv2.line(kernel, (reach - dx, reach - dy), (reach + dx, reach + dy), 1.0)
    kernel += kernel[::-1, ::-1]  # a rasterised line need not be symmetric
    image[:] = cv2.filter2D(image, -1, kernel / kernel.sum())
