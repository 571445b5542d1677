"""An endless stream of training samples, in which sample n depends on the seed and n alone."""

import random
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import ClassVar

import numpy as np

from posekit.core.arrays import Array
from posekit.core.geometry import Size
from posekit.datasets.dataset import Split
from posekit.media.warp import PADDING
from posekit.sampling.augmentation import Augmentation
from posekit.sampling.colour import Recolour
from posekit.sampling.people import People, PeopleTable
from posekit.sampling.photos import TrainingPhotos
from posekit.sampling.sample import MASK_STRIDE, Sample
from posekit.sampling.tiles import BatchLayout, Tile


class Samples:
    """An item is a photo for a finder and a person for a refiner. An epoch shows each `repeats` times."""

    unused_augmentations: ClassVar[frozenset[str]] = frozenset()

    def __init__(
        self,
        splits: Sequence[Split],
        repeats: Sequence[int],
        size: Size,
        options: Augmentation,
        seed: int,
        fixed_size: bool = False,
    ) -> None:
        self.splits, self.size, self.options, self.seed = splits, size, options, seed
        self.fixed_size = fixed_size
        self.skeleton = splits[0].skeleton
        self.posed = [split.posed for split in splits]
        items = [np.tile(self.items_of(source), times) for source, times in enumerate(repeats)]
        self.items = np.concatenate(items)
        self.sources = np.repeat(np.arange(len(splits)), [len(own) for own in items])
        self.photos = [TrainingPhotos(split, self.largest_zooms(split)) for split in splits]
        self.people = PeopleTable(splits)
        self.recolour = Recolour(options)

    def items_of(self, source: int) -> Array:
        raise NotImplementedError

    def largest_zooms(self, split: Split) -> Array:
        raise NotImplementedError

    @property
    def picture(self) -> Size:
        return self.size

    def tiles(self, number: int, rng: random.Random) -> Iterator[Tile]:
        """Give tiles that cover the picture of sample `number`, from its top down to any height."""
        raise NotImplementedError

    def labels(self, layout: BatchLayout, people: People, trusted: Array) -> People:
        """Give the `people` of the layout their rows in the batch, and clear `trusted` where it is not."""
        raise NotImplementedError

    def item(self, number: int) -> tuple[int, int]:
        """The data set and the item that sample `number` is made from."""
        epoch, position = divmod(number, len(self.items))
        chosen = _order(self.seed, epoch, len(self.items)).item(position)
        return self.sources.item(chosen), self.items.item(chosen)

    def batch(self, numbers: Sequence[int]) -> Sample[Array]:
        width, height = self.picture
        images = np.empty((len(numbers), height, width, 3), np.uint8)
        pictures = [self._draw(number, image) for number, image in zip(numbers, images, strict=True)]
        layout = BatchLayout(pictures, self.people.first_row)
        owners = layout.tile_of_person
        people = self.people.in_view(layout.rows, layout.matrices[owners], layout.views[owners] - 0.5)
        trusted = np.ones((len(numbers), height // MASK_STRIDE, width // MASK_STRIDE), np.uint8)
        return Sample(images, *self.labels(layout, people, trusted), trusted)

    def _draw(self, number: int, image: Array) -> list[Tile]:
        rng = random.Random(f"{self.seed} {number}")  # single draws cost a tenth of NumPy's
        tiles = list(self.tiles(number, rng))
        for source, photo, _, (left, top, width, height), matrix in tiles:
            self.photos[source].warp(photo, matrix, image[top : top + height, left : left + width])
        covered = max(top + height for _, top, _, height in (tile.region for tile in tiles))
        self.recolour(image[:covered], rng)
        image[covered:] = PADDING
        return tiles


@lru_cache(maxsize=2)
def _order(seed: int, epoch: int, items: int) -> Array:
    return np.random.default_rng([seed, 0, epoch]).permutation(items)
