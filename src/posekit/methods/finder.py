"""The bottom-up stage of an Estimator, which finds the poses in whole photos."""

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
"""A photo with a side of fewer pixels is too small to show a person, so it gives no poses."""


class Finder:
    """Letterboxes photos to the network's input size and runs the network. A subclass implements `decode`."""

    title = "finder"
    """The stage's name in messages and in the description of an evaluation protocol."""
    finds_joints = True
    """False for an object detector, which gives only boxes and so needs a refiner."""

    def __init__(self, spec: ModelSpec, runtime: Runtime) -> None:
        self.spec = spec
        self.runtime = runtime

    def decode(self, outputs: Sequence[Array], threshold: float) -> Poses:
        """Turn the network's outputs for one image into the poses that score `threshold` or more.

        The poses are in the pixels of the network's input.
        """
        raise NotImplementedError

    def with_spec(self, **changes: Any) -> Self:
        """Return a stage that runs the same network with another `size` or `decoding`."""
        return type(self)(replace(self.spec, **changes), self.runtime)

    def for_subject(self, subject: str) -> Self:
        """Return the stage that finds this class of subject. Only a detector of several classes changes."""
        return self

    def for_single_person(self) -> Self:
        """Return the stage to use where each image is known to show one person."""
        return self

    def conditions(self, view: str) -> list[str]:
        """Describe this stage's settings for an evaluation protocol. `view` is, say, "the whole image"."""
        return [f"{self.title} at {max(self.spec.size)} px on {view}"]

    @property
    def input_shape(self) -> tuple[int, int]:
        """The length to which a photo's longer side is resized, and the multiple to which it is padded."""
        side = max(self.spec.size)
        multiple = side if self.spec.fixed_size else SIZE_MULTIPLE
        return side, multiple

    def tensor_decoder(self, threshold: float) -> nn.Module | None:
        """Return a torch module that decodes a batch's outputs into TensorPoses, or None if there is none.

        It stands in for `decode` on a GPU and in a file exported with --poses.
        """
        return None

    def __call__(self, images: Sequence[Pixels], threshold: float) -> list[Poses]:
        wanted = [index for index, image in enumerate(images) if min(image.shape[:2]) >= SMALLEST_PHOTO]
        if works_on_device(self.runtime):
            from posekit.methods.on_device import find

            found = find(self, images, wanted, threshold)
        else:
            found = self._find_on_cpu(images, wanted, threshold)
        skeleton = self.spec.skeleton
        return [found[index] if index in found else Poses.empty(skeleton) for index in range(len(images))]

    def _find_on_cpu(
        self, images: Sequence[Pixels], wanted: Sequence[int], threshold: float
    ) -> dict[int, Poses]:
        pictures = {}
        matrices = {}
        # Only pictures of one shape share a batch, so that a result never depends on the rest of its batch.
        by_shape = defaultdict(list)
        for index in wanted:
            pictures[index], matrices[index] = letterbox(images[index], *self.input_shape)
            by_shape[pictures[index].shape].append(index)
        results = {}
        for same_shape in by_shape.values():
            for start in range(0, len(same_shape), self.runtime.batch_size):
                batch = same_shape[start : start + self.runtime.batch_size]
                outputs = self.runtime(stacked([pictures[index] for index in batch]))
                for index, *picture_outputs in zip(batch, *outputs, strict=True):
                    poses = self.decode(picture_outputs, threshold)
                    results[index] = poses.transformed(invert(matrices[index]))
        return results


def stacked(pictures: Sequence[Array]) -> Array:
    """Stack pictures into a batch. A single picture is not copied."""
    return pictures[0][None] if len(pictures) == 1 else np.stack(pictures)
