"""The top-down stage of an Estimator: from pictures and their people's boxes to poses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import cv2
import numpy as np

from posekit.core.arrays import Array, Pixels
from posekit.core.geometry import box_centres, crop_matrix, invert, transform, zoom_to_fit
from posekit.core.options import Positive, Share
from posekit.core.poses import Poses
from posekit.core.similarity import suppress_duplicates
from posekit.core.spec import ModelSpec
from posekit.media.warp import warp
from posekit.methods.finder import stacked
from posekit.methods.runtime import Runtime, works_on_device

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True)
class RefinerDecoding:
    """The decoding options that every refiner has."""

    margin: Positive = 1.25
    """A box is grown by this before it is fitted into the crop."""
    flip_test: bool = False
    """Average with the mirrored crop's heatmaps, at twice the cost."""
    joint_threshold: Share = 0.2
    """A pose's score averages only its joints of at least this confidence."""
    oks_nms: Share | None = 0.9
    """Of two poses more alike than this, the worse is dropped. None keeps every box's pose, in order."""


class Refiner:
    """Crops each person and runs a network that gives a heatmap for each joint. A subclass adds `decode`."""

    title = "refiner"
    """What a score's protocol calls it."""
    Decoding: type[Any] = RefinerDecoding

    def __init__(self, spec: ModelSpec, runtime: Runtime) -> None:
        self.spec, self.runtime = spec, runtime
        self.options = self.Decoding(**spec.decoding)

    def decode(self, heatmaps: Array) -> tuple[Array, Array]:
        """Turn heatmaps (N, K, H, W) into positions in the crops' pixels (N, K, 2) and confidences (N, K)."""
        raise NotImplementedError

    def tensor_decoder(self) -> "nn.Module | None":
        """Give `decode` as a module on tensors, for a GPU and for --poses."""
        return None

    def with_spec(self, **changes: Any) -> Self:
        """Give the same network with another `decoding`."""
        return type(self)(replace(self.spec, **changes), self.runtime)

    @property
    def flips(self) -> bool:
        return self.options.flip_test and self.spec.skeleton.can_mirror

    def conditions(self, boxes: str) -> list[str]:
        """Describe, for a score's protocol, how it looks at `boxes` such as "boxes from the labels"."""
        width, height = self.spec.size
        return [f"{self.title} at {width}x{height} px on {boxes}"]

    def __call__(self, images: Sequence[Pixels], boxes: Sequence[Array]) -> list[Poses]:
        """`boxes` give each image's people, (N, 5) as x1, y1, x2, y2, score."""
        boxes = [np.asarray(own, dtype=np.float64).reshape(len(own), 5) for own in boxes]
        pictures = [picture for picture, own in enumerate(boxes) for _ in own]
        xy, confidence = self._locate(
            images, pictures, [self.crop_matrix(box[:4]) for own in boxes for box in own]
        )
        quality = mean_confidence(confidence, self.options.joint_threshold)
        poses, start = [], 0
        for own in boxes:
            rows = slice(start, start + len(own))
            score = own[:, 4] * quality[rows]
            poses.append(Poses(self.spec.skeleton, xy[rows], confidence[rows], score, own[:, :4]))
            start = rows.stop
        limit = self.options.oks_nms
        return poses if limit is None else [suppress_duplicates(found, limit) for found in poses]

    def crop_matrix(self, box: Array) -> Array:
        size = self.spec.size
        return crop_matrix(box_centres(box), zoom_to_fit(box, size, self.options.margin), size)

    def _locate(
        self, images: Sequence[Pixels], pictures: list[int], matrices: list[Array]
    ) -> tuple[Array, Array]:
        """Find the joints in each crop, which has the index of its picture and a matrix."""
        if pictures and works_on_device(self.runtime) and self.tensor_decoder() is not None:
            from posekit.methods.on_device import locate

            xy, confidence = locate(self, images, pictures, matrices)
        else:
            views = [(images[picture], matrix) for picture, matrix in zip(pictures, matrices, strict=True)]
            joints = len(self.spec.skeleton)
            xy, confidence = np.empty((len(views), joints, 2)), np.empty((len(views), joints))
            for start in range(0, len(views), self.runtime.batch_size):
                batch = slice(start, start + self.runtime.batch_size)
                xy[batch], confidence[batch] = self.decode(self.heatmaps(views[batch]))
        for person, matrix in enumerate(matrices):
            xy[person] = transform(invert(matrix), xy[person])
        return xy, confidence

    def heatmaps(self, views: Sequence[tuple[Pixels, Array]]) -> Array:
        crops = [warp(image, matrix, self.spec.size) for image, matrix in views]
        if not self.flips:
            return self.runtime(stacked(crops))[0]
        mirrored = self.runtime(stacked([cv2.flip(crop, 1) for crop in crops]))[0]
        # Indexing copies the maps before the next call overwrites them. Cells and pixels share
        # their outer edges, so mirroring back needs no shift.
        maps = mirrored[:, self.spec.skeleton.flip_index, :, ::-1]
        maps += self.runtime(stacked(crops))[0]
        maps *= 0.5
        return maps


def mean_confidence(confidence: Array, threshold: float) -> Array:
    """Average each pose's joints that reach `threshold`, or all of them where none does."""
    counted = confidence >= threshold
    counted |= ~counted.any(axis=-1, keepdims=True)
    return (confidence * counted).sum(axis=-1) / counted.sum(axis=-1)
