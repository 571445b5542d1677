"""The top-down stage of an Estimator, which estimates one pose for each given box."""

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
    """A box is enlarged by this factor before it is fitted into the crop."""
    flip_test: bool = False
    """Average with the mirrored crop's heatmaps, at twice the cost."""
    joint_threshold: Share = 0.2
    """A pose's score averages only its joints of at least this confidence."""
    oks_nms: Share | None = 0.9
    """OKS-NMS drops the worse of two poses whose OKS exceeds this. None keeps every box's pose, in order."""


class Refiner:
    """Crops each person and runs a network that gives a heatmap per joint. A subclass implements `decode`."""

    title = "refiner"
    """The stage's name in messages and in the description of an evaluation protocol."""
    Decoding: type[Any] = RefinerDecoding

    def __init__(self, spec: ModelSpec, runtime: Runtime) -> None:
        self.spec = spec
        self.runtime = runtime
        self.options = self.Decoding(**spec.decoding)

    def decode(self, heatmaps: Array) -> tuple[Array, Array]:
        """Turn heatmaps (N, K, H, W) into positions in the crops' pixels (N, K, 2) and confidences (N, K)."""
        raise NotImplementedError

    def tensor_decoder(self) -> nn.Module | None:
        """Return a torch module that does what `decode` does, or None if there is none.

        It stands in for `decode` on a GPU and in a file exported with --poses.
        """
        return None

    def with_spec(self, **changes: Any) -> Self:
        """Return a stage that runs the same network with another `decoding`."""
        return type(self)(replace(self.spec, **changes), self.runtime)

    @property
    def flips(self) -> bool:
        """Whether the flip test is used: it is switched on, and the skeleton's flip pairs are known."""
        return self.options.flip_test and self.spec.skeleton.can_mirror

    def conditions(self, boxes: str) -> list[str]:
        """Describe this stage's settings for an evaluation protocol. `boxes` says where they came from."""
        width, height = self.spec.size
        return [f"{self.title} at {width}x{height} px on {boxes}"]

    def __call__(self, images: Sequence[Pixels], boxes: Sequence[Array]) -> list[Poses]:
        """Estimate each image's poses from its boxes, which are (N, 5) as x1, y1, x2, y2, score."""
        boxes = [np.asarray(rows, dtype=np.float64).reshape(len(rows), 5) for rows in boxes]
        pictures = []
        matrices = []
        for picture, picture_boxes in enumerate(boxes):
            for box in picture_boxes:
                pictures.append(picture)
                matrices.append(self.crop_matrix(box[:4]))
        xy, confidence = self._locate(images, pictures, matrices)
        quality = mean_confidence(confidence, self.options.joint_threshold)
        poses = []
        start = 0
        for picture_boxes in boxes:
            rows = slice(start, start + len(picture_boxes))
            score = picture_boxes[:, 4] * quality[rows]
            poses.append(Poses(self.spec.skeleton, xy[rows], confidence[rows], score, picture_boxes[:, :4]))
            start = rows.stop
        if self.options.oks_nms is None:
            return poses
        return [suppress_duplicates(found, self.options.oks_nms) for found in poses]

    def crop_matrix(self, box: Array) -> Array:
        """Return the 2x3 matrix that maps the image's pixels to those of this box's crop."""
        size = self.spec.size
        return crop_matrix(box_centres(box), zoom_to_fit(box, size, self.options.margin), size)

    def _locate(
        self, images: Sequence[Pixels], pictures: list[int], matrices: list[Array]
    ) -> tuple[Array, Array]:
        """Return each crop's keypoints in its image's pixels (N, K, 2), and their confidences (N, K).

        Each crop has the index of its image in `pictures`, and a matrix.
        """
        if pictures and works_on_device(self.runtime) and self.tensor_decoder() is not None:
            from posekit.methods.on_device import locate

            xy, confidence = locate(self, images, pictures, matrices)
        else:
            views = [(images[picture], matrix) for picture, matrix in zip(pictures, matrices, strict=True)]
            joints = len(self.spec.skeleton)
            xy = np.empty((len(views), joints, 2))
            confidence = np.empty((len(views), joints))
            for start in range(0, len(views), self.runtime.batch_size):
                batch = slice(start, start + self.runtime.batch_size)
                xy[batch], confidence[batch] = self.decode(self.heatmaps(views[batch]))
        for person, matrix in enumerate(matrices):
            xy[person] = transform(invert(matrix), xy[person])
        return xy, confidence

    def heatmaps(self, views: Sequence[tuple[Pixels, Array]]) -> Array:
        """Crop each (image, matrix) pair and return the heatmaps (N, K, H, W), after any flip test."""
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
    """Average each pose's joint confidences that reach `threshold`, or all of them where none does."""
    counted = confidence >= threshold
    counted |= ~counted.any(axis=-1, keepdims=True)
    return (confidence * counted).sum(axis=-1) / counted.sum(axis=-1)
