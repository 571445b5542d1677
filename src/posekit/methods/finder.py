"""The bottom-up stage of an Estimator: from whole photos to the poses in them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from posekit.core.arrays import Array, Pixels
from posekit.core.geometry import SIZE_MULTIPLE, invert
from posekit.core.poses import Poses
from posekit.core.spec import ModelSpec
from posekit.media.warp import letterbox
from posekit.methods.runtime import Runtime

SMALLEST_PHOTO = 8
"""A photo with a shorter side than this can't show a person, whatever its enlargement looks like."""


class Finder:
    """Fits photos to the network's input and runs it. A method's subclass adds `decode`."""

    title = "finder"
    """What a score's protocol calls it."""
    finds_joints = True
    """False for an object detector, which gives only boxes and so needs a refiner."""

    def __init__(self, spec: ModelSpec, runtime: Runtime) -> None:
        self.spec, self.runtime = spec, runtime

    def decode(self, outputs: Sequence[Array], threshold: float) -> Poses:
        """Turn one picture's graph outputs into the poses that score `threshold` or more, in its pixels."""
        raise NotImplementedError

    def with_spec(self, **changes: Any) -> Self:
        """Give the same network with another `size` or `decoding`."""
        return type(self)(replace(self.spec, **changes), self.runtime)

    def for_subject(self, subject: str) -> Self:
        """Give the stage that finds this class of subjects, if it knows several."""
        return self

    def for_single_person(self) -> Self:
        """Give the stage to use where each picture is known to show one person."""
        return self

    def conditions(self, view: str) -> list[str]:
        """Describe, for a score's protocol, how it looks at a `view` such as "the whole image"."""
        return [f"{self.title} at {max(self.spec.size)} px on {view}"]

    def __call__(self, images: Sequence[Pixels], threshold: float) -> list[Poses]:
        side = max(self.spec.size)
        multiple = side if self.spec.fixed_size else SIZE_MULTIPLE
        fitted = [letterbox(image, side, multiple) for image in images]
        pictures, matrices = [picture for picture, _ in fitted], [matrix for _, matrix in fitted]
        # Only pictures of one shape share a batch, so that a result never depends on its neighbours.
        by_shape = defaultdict(list)
        for index, picture in enumerate(pictures):
            if min(images[index].shape[:2]) >= SMALLEST_PHOTO:
                by_shape[picture.shape].append(index)
        results = [Poses.empty(self.spec.skeleton)] * len(images)
        for alike in by_shape.values():
            for start in range(0, len(alike), self.runtime.batch_size):
                batch = alike[start : start + self.runtime.batch_size]
                outputs = self.runtime(stacked([pictures[index] for index in batch]))
                for index, *own in zip(batch, *outputs, strict=True):
                    results[index] = self.decode(own, threshold).transformed(invert(matrices[index]))
        return results


def stacked(pictures: Sequence[Array]) -> Array:
    """Make a batch, without a copy where it has one picture."""
    return pictures[0][None] if len(pictures) == 1 else np.stack(pictures)
