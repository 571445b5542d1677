"""Changes to the pixels alone. albumentations never sees a keypoint: its flips don't swap sides."""

import random

import albumentations
import numpy as np

from posekit.core.arrays import Pixels
from posekit.sampling.augmentation import Augmentation


class Recolour:
    def __init__(self, options: Augmentation) -> None:
        self.changes = [
            (options.colour, albumentations.RandomBrightnessContrast(0.2, 0.35, p=1)),
            (options.colour / 2, albumentations.HueSaturationValue(12, 40, 0, p=1)),
            (options.colour / 4, albumentations.RandomGamma((60, 160), p=1)),
            (options.colour / 12, albumentations.ToGray(p=1)),
            (options.blur, albumentations.GaussianBlur(blur_limit=(3, 5), sigma_limit=(0.5, 1.5), p=1)),
            (
                options.cutout,
                albumentations.CoarseDropout((1, 3), (0.1, 0.3), (0.1, 0.3), "random_uniform", p=1),
            ),
        ]

    def __call__(self, image: Pixels, rng: random.Random) -> Pixels:
        # Chances are drawn here, and each change is seeded from the sample, since Compose gives all its
        # transforms one stream and repeats it in every worker.
        changes = [change for chance, change in self.changes if rng.random() < chance]
        if changes:
            numpy_rng = np.random.default_rng(rng.getrandbits(64))
            for change in changes:
                change.set_random_state(numpy_rng, rng)
                image = change(image=image)["image"]
        return image
