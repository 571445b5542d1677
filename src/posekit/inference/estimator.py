"""The one path from pixels to poses: prepare (NumPy), graph (a runtime), finish (NumPy)."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import overload

import numpy as np

from posekit.core.arrays import Array, Pixels
from posekit.core.poses import Poses
from posekit.core.skeleton import Skeleton
from posekit.media.photos import Photo, as_pixels
from posekit.methods.finder import Finder
from posekit.methods.refiner import Refiner
from posekit.methods.runtime import Pictures


@dataclass
class Estimator:
    """Turns pictures into poses, with a finder, a refiner, or a finder followed by a refiner.

    Several threads may call one estimator, and it pickles.
    """

    finder: Finder | None
    refiner: Refiner | None
    threshold: float
    """The least score of a reported person."""
    weights: tuple[str, ...] = field(default_factory=lambda: (os.urandom(8).hex(),), repr=False)
    """Identifies each stage's weights, such as by their file's path and time."""

    @property
    def fingerprint(self) -> str:
        """A text that is equal for two estimators only if they give the same results."""
        return repr((self.weights, self.threshold, [stage.spec for stage in self.stages]))

    @property
    def stages(self) -> list[Finder | Refiner]:
        return [stage for stage in (self.finder, self.refiner) if stage is not None]

    @property
    def skeleton(self) -> Skeleton:
        return self.stages[-1].spec.skeleton

    @property
    def default_threshold(self) -> float:
        """The product of the stages' own thresholds, since a pose's score is the product of their scores."""
        return math.prod(stage.spec.threshold for stage in self.stages)

    @overload
    def __call__(self, photos: list[Photo] | tuple[Photo, ...]) -> list[Poses]: ...
    @overload
    def __call__(self, photos: Photo) -> Poses: ...
    def __call__(self, photos: Photo | list[Photo] | tuple[Photo, ...]) -> Poses | list[Poses]:
        """Take a path, a PIL image or an RGB uint8 array. A list gives a list."""
        if not isinstance(photos, list | tuple):
            return self.estimate([as_pixels(photos)])[0]
        step = self.batch_size
        batches = (
            [as_pixels(photo) for photo in photos[at : at + step]] for at in range(0, len(photos), step)
        )
        return [poses for batch in batches for poses in self.estimate(batch)]

    @property
    def batch_size(self) -> int:
        """How many photos are worth giving to `estimate` at once."""
        return self.stages[0].runtime.batch_size

    def estimate(self, images: Sequence[Pixels], boxes: Sequence[Array] | None = None) -> list[Poses]:
        """Estimate the poses in a batch of RGB images.

        `boxes` tell the refiner where each image's people are, (N, 5) as x1, y1, x2, y2, score.
        Without them it takes the finder's, or, where there is no finder, the whole image.
        """
        if self.refiner is None:
            assert self.finder is not None
            return self.finder(images, self.threshold)
        images = Pictures(images)
        if boxes is None:
            boxes = self._find_boxes(images)
        return [poses[poses.score >= self.threshold] for poses in self.refiner(images, boxes)]

    def _find_boxes(self, images: Sequence[Pixels]) -> list[Array]:
        if self.finder is None:
            return [
                np.array([[-0.5, -0.5, image.shape[1] - 0.5, image.shape[0] - 0.5, 1.0]]) for image in images
            ]
        # Refining only lowers a score, so people below the threshold need no crop.
        return [np.column_stack([poses.boxes, poses.score]) for poses in self.finder(images, self.threshold)]
