"""The bottom-up stage of an Estimator: from whole photos to the poses in them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from posekit.core.arrays import Array, Pixels
from posekit.core.geometry import SIZE_MULTIPLE, invert
from posekit.core.poses import Poses
from posekit.core.spec import ModelSpec
from posekit.media.warp import letterbox
from posekit.methods.runtime import Runtime, works_on_device

if TYPE_CHECKING:
    from torch import nn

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

    @property
    def input_shape(self) -> tuple[int, int]:
        """The longer side of a picture in the network's input, and the multiple to which it is padded."""
        side = max(self.spec.size)
        return side, side if self.spec.fixed_size else SIZE_MULTIPLE

    def tensor_decoder(self, threshold: float) -> "nn.Module | None":
        """Give `decode` as a module from a batch's outputs to TensorPoses, for a GPU and for --poses."""
        return None

    def __call__(self, images: Sequence[Pixels], threshold: float) -> list[Poses]:
        wanted = [index for index, image in enumerate(images) if min(image.shape[:2]) >= SMALLEST_PHOTO]
        if works_on_device(self.runtime):
            from posekit.methods.on_device import find

            found = find(self, images, wanted, threshold)
        else:
            found = self._find_on_cpu(images, wanted, threshold)
        return [found[at] if at in found else Poses.empty(self.spec.skeleton) for at in range(len(images))]

    def _find_on_cpu(
        self, images: Sequence[Pixels], wanted: Sequence[int], threshold: float
    ) -> dict[int, Poses]:
        pictures, matrices, results = {}, {}, {}
        # Only pictures of one shape share a batch, so that a result never depends on its neighbours.
        by_shape = defaultdict(list)
        for index in wanted:
            pictures[index], matrices[index] = letterbox(images[index], *self.input_shape)
            by_shape[pictures[index].shape].append(index)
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
