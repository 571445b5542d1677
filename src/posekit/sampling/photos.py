"""A split's photos, no larger than training needs, and kept decoded where they fit in memory."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from posekit.core.arrays import Array
from posekit.core.geometry import invert, resize_matrix
from posekit.datasets.dataset import Split
from posekit.media.photos import read_photo
from posekit.media.warp import warp

RECENT, RECENT_BYTES = 16, 200_000_000
"""Of photos that are read from files, this many stay decoded, as far as they fit in this."""


class TrainingPhotos:
    def __init__(self, split: Split, largest_zoom: Array) -> None:
        """`largest_zoom` is, for each photo, the most that it is ever magnified."""
        self.split = split
        reduction = np.where(largest_zoom < 0.5, largest_zoom, 1.0)
        self.sizes = np.maximum((split.sizes * reduction[:, None]).round().astype(np.int64), 1)
        self.starts = np.concatenate([[0], (3 * self.sizes.prod(1)).cumsum()])
        self.memory: Array | None = None
        self._recent: dict[int, Array] = {}
        self._room = min(RECENT, RECENT_BYTES // int(np.diff(self.starts).max(initial=1)))

    @property
    def decoded_bytes(self) -> int:
        return int(self.starts[-1])

    def keep_in_memory(self) -> None:
        """One flat array, which forked workers share."""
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
        if len(self._recent) > self._room:
            del self._recent[next(iter(self._recent))]
        return image

    def _decode(self, photo: int) -> Array:
        return read_photo(self.split.files[photo], tuple(self.sizes[photo].tolist()))

    def warp(self, photo: int, matrix: Array, out: Array) -> None:
        """`matrix` starts from the full photo's pixels."""
        full, kept = self.split.sizes[photo].tolist(), self.sizes[photo].tolist()
        if full != kept:
            matrix = matrix @ np.vstack([invert(resize_matrix(full, kept)), [0, 0, 1]])
        warp(self._read(photo), matrix, (out.shape[1], out.shape[0]), out)
