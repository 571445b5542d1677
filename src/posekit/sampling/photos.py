"""Reads a split's photos for training, no larger than needed, and caches them decoded."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from posekit.core.arrays import Array
from posekit.core.geometry import invert, resize_matrix
from posekit.datasets.dataset import Split
from posekit.media.photos import read_photo
from posekit.media.warp import warp

RECENT = 16
"""When photos are read from their files, this many of the most recent ones stay decoded."""
RECENT_BYTES = 200_000_000
"""Fewer stay decoded if they could take more memory than this."""


class TrainingPhotos:
    """Warps a split's photos into training pictures, from their files or from a copy in memory."""

    def __init__(self, split: Split, largest_zoom: Array) -> None:
        """`largest_zoom` is the most that each photo is ever magnified. Below 0.5, it is decoded smaller."""
        self.split = split
        reduction = np.where(largest_zoom < 0.5, largest_zoom, 1.0)
        self.sizes = np.maximum((split.sizes * reduction[:, None]).round().astype(np.int64), 1)
        photo_bytes = 3 * self.sizes.prod(1)
        self.starts = np.concatenate([[0], photo_bytes.cumsum()])
        self.memory: Array | None = None
        self._recent: dict[int, Array] = {}  # least recently used first
        self._capacity = min(RECENT, RECENT_BYTES // int(photo_bytes.max(initial=1)))

    @property
    def decoded_bytes(self) -> int:
        return int(self.starts[-1])

    def keep_in_memory(self) -> None:
        """Decode all photos now, into one flat array that forked loader workers share."""
        memory = np.empty(self.decoded_bytes, np.uint8)

        def store(photo: int) -> None:
            memory[self.starts[photo] : self.starts[photo + 1]] = self._decode(photo).ravel()

        with ThreadPoolExecutor() as pool:
            list(pool.map(store, range(len(self.split))))
        self.memory = memory

    def __getstate__(self) -> dict[str, Any]:
        # Spawned workers would each get a copy, so they read the files instead.
        return self.__dict__ | {"memory": None, "_recent": {}}

    def _read(self, photo: int) -> Array:
        if self.memory is not None:
            width, height = self.sizes[photo].tolist()
            return self.memory[self.starts[photo] : self.starts[photo + 1]].reshape(height, width, 3)
        image = self._recent.pop(photo) if photo in self._recent else self._decode(photo)
        self._recent[photo] = image
        if len(self._recent) > self._capacity:
            del self._recent[next(iter(self._recent))]
        return image

    def _decode(self, photo: int) -> Array:
        return read_photo(self.split.files[photo], tuple(self.sizes[photo].tolist()))

    def warp(self, photo: int, matrix: Array, out: Array) -> None:
        """Warp a photo into `out`. `matrix` maps the pixels of the full-size photo to those of `out`."""
        full_size = self.split.sizes[photo].tolist()
        decoded_size = self.sizes[photo].tolist()
        if full_size != decoded_size:
            matrix = matrix @ np.vstack([invert(resize_matrix(full_size, decoded_size)), [0, 0, 1]])
        warp(self._read(photo), matrix, (out.shape[1], out.shape[0]), out)
