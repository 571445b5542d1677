"""An Estimator's stages on a GPU. Pictures go up once, are resized, cropped and decoded there in batches,
and only poses come back."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from posekit.core.arrays import Array, Pixels
from posekit.core.geometry import Size, invert, resize_matrix
from posekit.core.poses import Poses
from posekit.media.warp import PADDING, letterbox_sizes
from posekit.methods.runtime import Pictures

if TYPE_CHECKING:
    from posekit.methods.finder import Finder
    from posekit.methods.refiner import Refiner

_OUTSIDE = -9.0


class _Uploaded:
    """Pictures of any sizes, end to end in one tensor, so that one call samples them all."""

    def __init__(self, images: Sequence[Pixels], device: torch.device) -> None:
        self.sizes = np.array([image.shape[1::-1] for image in images]).reshape(-1, 2)
        # The first pixel is the colour of all that lies outside a picture.
        ends = np.cumsum([1, *self.sizes.prod(axis=1)])
        staged = torch.empty(int(ends[-1]), 3, dtype=torch.uint8, pin_memory=device.type == "cuda")
        pixels = staged.numpy()
        pixels[0] = PADDING
        for image, start, end in zip(images, ends, ends[1:], strict=False):
            pixels[start:end].reshape(image.shape)[:] = image
        self.starts, self.pixels = ends[:-1], staged.to(device, non_blocking=True)

    def sample(self, pictures: Sequence[int], x: Array, y: Array) -> Tensor:
        """Interpolate each picture on the grid of its row of `x` (N, W) and of `y` (N, H): (N, H, W, 3)."""
        chosen = list(pictures)
        width, height = self.sizes[chosen].T[..., None]
        columns, right_share = self._neighbours(x, width, 1, 0)
        rows, lower_share = self._neighbours(y, height, width, self.starts[chosen, None])
        across = right_share[:, None, :, None]

        def along(row: Tensor) -> Tensor:
            left, right = (
                self.pixels[(row[:, :, None] + at[:, None]).clamp_(min=0)].float() for at in columns
            )
            return left.lerp_(right, across)

        return along(rows[0]).lerp_(along(rows[1]), lower_share[:, :, None, None]).round_().byte()

    def _neighbours(self, places: Array, length: Array, step: Any, start: Any) -> tuple[Tensor, Tensor]:
        """Give the offsets of the pixels before and after each place, very negative outside the picture."""
        before = np.floor(places)
        both = np.stack([before, before + 1]).astype(np.int64)
        offsets = np.where((both >= 0) & (both < length), start + both * step, -(2**60))
        share = (places - before).astype(np.float32)
        return torch.from_numpy(offsets).to(self.pixels.device), torch.from_numpy(share).to(
            self.pixels.device
        )


def _uploaded(images: Sequence[Pixels], device: torch.device) -> _Uploaded:
    if not isinstance(images, Pictures):
        return _Uploaded(images, device)
    if images.uploaded is None:
        images.uploaded = _Uploaded(images, device)
    return images.uploaded


def find(
    finder: "Finder", images: Sequence[Pixels], wanted: Sequence[int], threshold: float
) -> dict[int, Poses]:
    """Give the poses of the `wanted` images. A method without a tensor decoder is decoded on the CPU."""
    runtime: Any = finder.runtime
    source, decoder = _uploaded(images, runtime.device), finder.tensor_decoder(threshold)
    fitted: dict[int, Size] = {}
    by_shape = defaultdict(list)
    for index in wanted:
        fitted[index], padded = letterbox_sizes(images[index], *finder.input_shape)
        by_shape[padded].append(index)
    found = {}
    for padded, alike in by_shape.items():
        for start in range(0, len(alike), runtime.batch_size):
            batch = alike[start : start + runtime.batch_size]
            own, inner = source.sizes[batch], np.array([fitted[index] for index in batch])
            x, y = (_resized(own[:, axis, None], inner[:, axis, None], padded[axis]) for axis in (0, 1))
            with runtime.running(source.sample(batch, x, y)) as outputs:
                results = outputs if decoder is None else decoder.to(runtime.device)(*outputs)
                arrays = [result.cpu().numpy() for result in results]
            for index, *rows in zip(batch, *arrays, strict=True):
                if decoder is None:
                    poses = finder.decode(rows, threshold)
                else:
                    poses = Poses(finder.spec.skeleton, *(row[rows[2] >= 0].astype(float) for row in rows))
                found[index] = poses.transformed(invert(resize_matrix(source.sizes[index], fitted[index])))
    return found


def _resized(own: Array, fitted: Array, padded: int) -> Array:
    """Give the source's coordinate of each pixel along one axis of a letterbox."""
    pixels = np.arange(padded)
    return np.where(pixels < fitted, ((pixels + 0.5) * own / fitted - 0.5).clip(0, own - 1), _OUTSIDE)


def locate(
    refiner: "Refiner", images: Sequence[Pixels], pictures: Sequence[int], matrices: Sequence[Array]
) -> tuple[Array, Array]:
    """Give the joints in the pixels of each crop, and their confidences. No crop may be turned."""
    runtime: Any = refiner.runtime
    source, decoder = _uploaded(images, runtime.device), refiner.tensor_decoder()
    assert decoder is not None
    decoder.to(runtime.device)
    backwards, found = np.array([invert(matrix) for matrix in matrices]), []
    for start in range(0, len(matrices), runtime.batch_size):
        batch = slice(start, start + runtime.batch_size)
        x, y = (
            backwards[batch, axis, axis, None] * np.arange(side) + backwards[batch, axis, 2:]
            for axis, side in enumerate(refiner.spec.size)
        )
        with runtime.running(with_mirrored(refiner, source.sample(pictures[batch], x, y))) as outputs:
            found.append(decoder(without_mirrored(refiner, outputs[0])))
    xy, confidence = (torch.cat(parts).cpu().numpy().astype(float) for parts in zip(*found, strict=True))
    return xy, confidence


def with_mirrored(refiner: "Refiner", crops: Tensor) -> Tensor:
    return torch.cat([crops, crops.flip(2)]) if refiner.flips else crops


def without_mirrored(refiner: "Refiner", heatmaps: Tensor) -> Tensor:
    if not refiner.flips:
        return heatmaps
    plain, mirrored = heatmaps.chunk(2)
    return (plain + mirrored[:, refiner.spec.skeleton.flip_index.tolist()].flip(3)) / 2
