"""Runs an Estimator's stages on a GPU.

Pictures are uploaded once, then resized, cropped and decoded there in batches. Only the poses come back.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from posekit.core.arrays import Array, Pixels
from posekit.core.geometry import Size, invert, resize_matrix
from posekit.core.poses import Poses
from posekit.core.skeleton import Skeleton
from posekit.media.warp import PADDING, letterbox_sizes
from posekit.methods.runtime import Pictures

if TYPE_CHECKING:
    from posekit.methods.finder import Finder
    from posekit.methods.refiner import Refiner

_OUTSIDE = -9.0
"""A coordinate well outside any picture, so that sampling it gives the padding colour."""
_OUTSIDE_OFFSET = -(2**60)
"""A row or column offset that stays negative whatever is added to it. Clamped to 0, it gives the padding."""


class _Uploaded:
    """Holds pictures of any sizes end to end in one tensor on the device, so one call can sample them all."""

    def __init__(self, images: Sequence[Pixels], device: torch.device) -> None:
        self.sizes = np.array([image.shape[1::-1] for image in images]).reshape(-1, 2)
        # The first pixel is the colour of all that lies outside a picture.
        ends = np.cumsum([1, *self.sizes.prod(axis=1)])
        staged = torch.empty(int(ends[-1]), 3, dtype=torch.uint8, pin_memory=device.type == "cuda")
        pixels = staged.numpy()
        pixels[0] = PADDING
        for image, start, end in zip(images, ends, ends[1:], strict=False):
            pixels[start:end].reshape(image.shape)[:] = image
        self.starts = ends[:-1]
        self.pixels = staged.to(device, non_blocking=True)

    def sample(self, pictures: Sequence[int], x: Array, y: Array) -> Tensor:
        """Resample N of the pictures bilinearly into a uint8 batch (N, H, W, 3).

        `x` (N, W) and `y` (N, H) give the source coordinate of each output column and row.
        """
        chosen = list(pictures)
        width, height = self.sizes[chosen].T[..., None]
        columns, right_share = self._neighbours(x, width, step=1, start=0)
        rows, lower_share = self._neighbours(y, height, step=width, start=self.starts[chosen, None])
        right_weight = right_share[:, None, :, None]

        def pixels_at(row: Tensor, column: Tensor) -> Tensor:
            return self.pixels[(row[:, :, None] + column[:, None]).clamp_(min=0)].float()

        def interpolate_along(row: Tensor) -> Tensor:
            return pixels_at(row, columns[0]).lerp_(pixels_at(row, columns[1]), right_weight)

        upper = interpolate_along(rows[0])
        lower = interpolate_along(rows[1])
        return upper.lerp_(lower, lower_share[:, :, None, None]).round_().byte()

    def _neighbours(self, coordinates: Array, length: Array, step: Any, start: Any) -> tuple[Tensor, Tensor]:
        """Find the two pixels that each coordinate lies between, along one axis.

        Returns their offsets in `self.pixels`, (2, N, L), and the second one's weight, (N, L).
        """
        before = np.floor(coordinates)
        both = np.stack([before, before + 1]).astype(np.int64)
        offsets = np.where((both >= 0) & (both < length), start + both * step, _OUTSIDE_OFFSET)
        share = (coordinates - before).astype(np.float32)
        device = self.pixels.device
        return torch.from_numpy(offsets).to(device), torch.from_numpy(share).to(device)


def _uploaded(images: Sequence[Pixels], device: torch.device) -> _Uploaded:
    """Upload the images, unless an earlier stage has already done so."""
    if not isinstance(images, Pictures):
        return _Uploaded(images, device)
    if images.uploaded is None:
        images.uploaded = _Uploaded(images, device)
    return images.uploaded


def find(
    finder: Finder, images: Sequence[Pixels], wanted: Sequence[int], threshold: float
) -> dict[int, Poses]:
    """Run a finder on the `wanted` images, and return their poses by index.

    A method without a tensor decoder is decoded on the CPU.
    """
    runtime: Any = finder.runtime
    source = _uploaded(images, runtime.device)
    decoder = finder.tensor_decoder(threshold)
    fitted: dict[int, Size] = {}
    by_shape = defaultdict(list)
    for index in wanted:
        fitted[index], padded = letterbox_sizes(images[index], *finder.input_shape)
        by_shape[padded].append(index)
    found = {}
    for (padded_width, padded_height), same_shape in by_shape.items():
        for start in range(0, len(same_shape), runtime.batch_size):
            batch = same_shape[start : start + runtime.batch_size]
            source_sizes = source.sizes[batch]
            fitted_sizes = np.array([fitted[index] for index in batch])
            x = _letterbox_coordinates(source_sizes[:, :1], fitted_sizes[:, :1], padded_width)
            y = _letterbox_coordinates(source_sizes[:, 1:], fitted_sizes[:, 1:], padded_height)
            with runtime.running(source.sample(batch, x, y)) as outputs:
                results = outputs if decoder is None else decoder.to(runtime.device)(*outputs)
                arrays = [result.cpu().numpy() for result in results]
            for index, *picture_arrays in zip(batch, *arrays, strict=True):
                if decoder is None:
                    poses = finder.decode(picture_arrays, threshold)
                else:
                    poses = _without_padding(finder.spec.skeleton, picture_arrays)
                found[index] = poses.transformed(invert(resize_matrix(source.sizes[index], fitted[index])))
    return found


def _without_padding(skeleton: Skeleton, fields: Sequence[Array]) -> Poses:
    """Turn one picture's share of a `TensorPoses` into `Poses`. Padding rows have a negative score."""
    _, _, score, _ = fields
    real = score >= 0
    return Poses(skeleton, *(field[real].astype(float) for field in fields))


def _letterbox_coordinates(source_length: Array, fitted_length: Array, padded_length: int) -> Array:
    """Return the source coordinate of each pixel along one axis of a letterboxed picture."""
    pixels = np.arange(padded_length)
    coordinates = ((pixels + 0.5) * source_length / fitted_length - 0.5).clip(0, source_length - 1)
    return np.where(pixels < fitted_length, coordinates, _OUTSIDE)


def locate(
    refiner: Refiner, images: Sequence[Pixels], pictures: Sequence[int], matrices: Sequence[Array]
) -> tuple[Array, Array]:
    """Run a refiner on N crops, and return keypoints in the crops' pixels (N, K, 2) and confidences (N, K).

    Each crop has the index of its image in `pictures`, and a matrix, which must not rotate.
    """
    runtime: Any = refiner.runtime
    source = _uploaded(images, runtime.device)
    decoder = refiner.tensor_decoder()
    assert decoder is not None
    decoder.to(runtime.device)
    width, height = refiner.spec.size
    to_image = np.array([invert(matrix) for matrix in matrices])
    found = []
    for start in range(0, len(matrices), runtime.batch_size):
        batch = slice(start, start + runtime.batch_size)
        # Without rotation, each axis has only a scale and a shift.
        x = to_image[batch, 0, 0, None] * np.arange(width) + to_image[batch, 0, 2:]
        y = to_image[batch, 1, 1, None] * np.arange(height) + to_image[batch, 1, 2:]
        crops = source.sample(pictures[batch], x, y)
        with runtime.running(with_mirrored(refiner, crops)) as outputs:
            found.append(decoder(without_mirrored(refiner, outputs[0])))
    xy, confidence = (torch.cat(parts).cpu().numpy().astype(float) for parts in zip(*found, strict=True))
    return xy, confidence


def with_mirrored(refiner: Refiner, crops: Tensor) -> Tensor:
    """Append the mirrored crops to the batch, if the refiner uses the flip test."""
    return torch.cat([crops, crops.flip(2)]) if refiner.flips else crops


def without_mirrored(refiner: Refiner, heatmaps: Tensor) -> Tensor:
    """Undo `with_mirrored`: average each crop's heatmaps with those of its mirror image, flipped back."""
    if not refiner.flips:
        return heatmaps
    plain, mirrored = heatmaps.chunk(2)
    return (plain + mirrored[:, refiner.spec.skeleton.flip_index.tolist()].flip(3)) / 2
