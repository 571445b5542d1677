"""The top-down stage: from pictures and their people's boxes to poses, through an MPN."""

from collections.abc import Sequence

import cv2
import numpy as np

from posekit.core.arrays import Array, Pixels
from posekit.core.geometry import box_centres, crop_matrix, invert, transform, zoom_to_fit
from posekit.core.poses import Poses
from posekit.core.similarity import suppress_duplicates
from posekit.core.spec import ModelSpec
from posekit.inference.runtime import Runtime
from posekit.media.warp import warp
from posekit.methods.mpn.decode import decode, mean_confidence
from posekit.methods.mpn.options import MpnDecoding


class TopDown:
    def __init__(self, spec: ModelSpec, runtime: Runtime) -> None:
        self.spec = spec
        self.runtime = runtime
        self.options = MpnDecoding(**spec.decoding)

    def __call__(self, images: Sequence[Pixels], boxes: Sequence[Array]) -> list[Poses]:
        """`boxes` give each image's people, (N, 5) as x1, y1, x2, y2, score."""
        skeleton = self.spec.skeleton
        boxes = [np.asarray(own, dtype=np.float64).reshape(len(own), 5) for own in boxes]
        people = [(image, box[:4]) for image, own in zip(images, boxes, strict=True) for box in own]
        xy, confidence = np.empty((len(people), len(skeleton), 2)), np.empty((len(people), len(skeleton)))
        for start in range(0, len(people), self.runtime.batch_size):
            batch = slice(start, start + self.runtime.batch_size)
            xy[batch], confidence[batch] = self._locate(people[batch])
        quality = mean_confidence(confidence, self.options.joint_threshold)
        poses, start = [], 0
        for own in boxes:
            rows = slice(start, start + len(own))
            poses.append(Poses(skeleton, xy[rows], confidence[rows], own[:, 4] * quality[rows], own[:, :4]))
            start = rows.stop
        limit = self.options.oks_nms
        return poses if limit is None else [suppress_duplicates(found, limit) for found in poses]

    def _locate(self, people: Sequence[tuple[Pixels, Array]]) -> tuple[Array, Array]:
        size, margin = self.spec.size, self.options.margin
        matrices = [crop_matrix(box_centres(box), zoom_to_fit(box, size, margin), size) for _, box in people]
        crops = [warp(image, matrix, size) for (image, _), matrix in zip(people, matrices, strict=True)]
        in_crops, confidence = decode(self._heat_maps(crops), self.options)
        xy = [transform(invert(matrix), points) for matrix, points in zip(matrices, in_crops, strict=True)]
        return np.stack(xy), confidence

    def _heat_maps(self, crops: Sequence[Array]) -> Array:
        skeleton = self.spec.skeleton
        if not (self.options.flip_test and skeleton.can_mirror):
            return self.runtime(np.stack(crops))[0]
        mirrored = self.runtime(np.stack([cv2.flip(crop, 1) for crop in crops]))[0]
        # Indexing copies the maps before the next call overwrites them. Cells and pixels share
        # their outer edges, so mirroring back needs no shift.
        maps = mirrored[:, skeleton.flip_index, :, ::-1]
        maps += self.runtime(np.stack(crops))[0]
        maps *= 0.5
        return maps
