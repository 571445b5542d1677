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
    """Makes batches of augmented samples from one or more splits. A subclass decides what a picture shows.

    Each sample is made from an *item*, which is a photo for a finder and a person for a refiner. An epoch
    shows each item of a split as many times as that split's entry in `repeats` says.
    """

    unused_augmentations: ClassVar[frozenset[str]] = frozenset()
    """The augmentation options that have no effect on this kind of sample."""

    def __init__(
        self,
        splits: Sequence[Split],
        repeats: Sequence[int],
        size: Size,
        options: Augmentation,
        seed: int,
        fixed_size: bool = False,
    ) -> None:
        self.splits = splits
        self.size = size
        self.options = options
        self.seed = seed
        self.fixed_size = fixed_size
        self.skeleton = splits[0].skeleton
        self.posed = [split.posed for split in splits]
        items = [np.tile(self.items_of(source), times) for source, times in enumerate(repeats)]
        self.items = np.concatenate(items)
        self.sources = np.repeat(np.arange(len(splits)), [len(of_source) for of_source in items])
        self.photos = [TrainingPhotos(split, self.largest_zooms(split)) for split in splits]
        self.people = PeopleTable(splits)
        self.recolour = Recolour(options)

    def items_of(self, source: int) -> Array:
        """Return the indices of one split's items."""
        raise NotImplementedError

    def largest_zooms(self, split: Split) -> Array:
        """Return the most that each photo can be magnified, which decides how large it must be decoded."""
        raise NotImplementedError

    @property
    def picture(self) -> Size:
        """The width and height of a training picture."""
        return self.size

    def tiles(self, number: int, rng: random.Random) -> Iterator[Tile]:
        """Yield the tiles of sample `number`.

        They must cover its picture from the top down to some height. Anything below that becomes padding.
        """
        raise NotImplementedError

    def labels(self, layout: BatchLayout, people: People, trusted: Array) -> People:
        """Arrange the layout's `people` as a padded batch, and zero `trusted` where labels may be missing."""
        raise NotImplementedError

    def item(self, number: int) -> tuple[int, int]:
        """Return the source and the item that sample `number` is made from."""
        epoch, position = divmod(number, len(self.items))
        chosen = _order(self.seed, epoch, len(self.items)).item(position)
        return self.sources.item(chosen), self.items.item(chosen)

    def batch(self, numbers: Sequence[int]) -> Sample[Array]:
        """Make the samples with these numbers."""
        width, height = self.picture
        images = np.empty((len(numbers), height, width, 3), np.uint8)
        pictures = [self._draw(number, image) for number, image in zip(numbers, images, strict=True)]
        layout = BatchLayout(pictures, self.people.first_row)
        tiles = layout.tile_of_person
        views = layout.views[tiles] - 0.5  # a pixel's edges lie half a pixel from its coordinate
        people = self.people.in_view(layout.rows, layout.matrices[tiles], views)
        trusted = np.ones((len(numbers), height // MASK_STRIDE, width // MASK_STRIDE), np.uint8)
        return Sample(images, *self.labels(layout, people, trusted), trusted)

    def _draw(self, number: int, image: Array) -> list[Tile]:
        """Draw the picture of sample `number` into `image`, and return its tiles."""
        rng = random.Random(f"{self.seed} {number}")  # a single draw costs a tenth of what NumPy's does
        tiles = list(self.tiles(number, rng))
        covered = 0
        for tile in tiles:
            left, top, width, height = tile.region
            region = image[top : top + height, left : left + width]
            self.photos[tile.source].warp(tile.photo, tile.matrix, region)
            covered = max(covered, top + height)
        self.recolour(image[:covered], rng)
        image[covered:] = PADDING
        return tiles


@lru_cache(maxsize=2)
def _order(seed: int, epoch: int, items: int) -> Array:
    """Return the shuffled order in which an epoch shows the items."""
    return np.random.default_rng([seed, 0, epoch]).permutation(items)
