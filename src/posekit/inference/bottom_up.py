"""PPN from photos to poses."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from posekit.core.arrays import Pixels
from posekit.core.geometry import SIZE_MULTIPLE, invert
from posekit.core.poses import Poses
from posekit.core.spec import ModelSpec
from posekit.inference.runtime import Runtime
from posekit.media.warp import letterbox
from posekit.methods.ppn.decoder import Decoder
from posekit.methods.ppn.options import PpnArchitecture
from posekit.methods.ppn.snap import VectorDecoder

SMALLEST_PHOTO = 8
"""A photo with a shorter side than this can't show a person, whatever its enlargement looks like."""


class BottomUp:
    def __init__(self, spec: ModelSpec, runtime: Runtime) -> None:
        self.spec, self.runtime = spec, runtime
        self.decode: Decoder
        if PpnArchitecture(**spec.architecture).links == "vector":
            self.decode = VectorDecoder(spec)
        else:
            from posekit.methods.ppn.parse import WindowDecoder  # SciPy takes half a second to import

            self.decode = WindowDecoder(spec)

    def __call__(self, images: Sequence[Pixels], threshold: float) -> list[Poses]:
        side = max(self.spec.size)
        prepared = [
            letterbox(image, side, side if self.spec.fixed_size else SIZE_MULTIPLE) for image in images
        ]
        # Only pictures of one shape share a batch, so that a result never depends on its neighbours.
        by_shape = defaultdict(list)
        for index, (pixels, _) in enumerate(prepared):
            if min(images[index].shape[:2]) >= SMALLEST_PHOTO:
                by_shape[pixels.shape].append(index)
        results = [Poses.empty(self.spec.skeleton)] * len(images)
        for alike in by_shape.values():
            for start in range(0, len(alike), self.runtime.batch_size):
                batch = alike[start : start + self.runtime.batch_size]
                pictures = [prepared[index][0] for index in batch]
                outputs = self.runtime(pictures[0][None] if len(batch) == 1 else np.stack(pictures))
                for index, scores, fields in zip(batch, *outputs, strict=True):
                    results[index] = self.decode(scores, fields, threshold).transformed(
                        invert(prepared[index][1])
                    )
        return results
