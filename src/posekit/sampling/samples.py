"""An endless stream of training samples, in which sample n depends on the seed and n alone."""

import random
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from posekit.core.arrays import Array
from posekit.core.geometry import Size
from posekit.datasets.dataset import Split
from posekit.sampling.augmentation import Augmentation
from posekit.sampling.colour import Recolour
from posekit.sampling.people import PeopleTable
from posekit.sampling.photos import TrainingPhotos
from posekit.sampling.sample import Sample


class Samples:
    """An item is a photo for PPN and a person for MPN. An epoch shows each `repeats` times."""

    def __init__(
        self, splits: Sequence[Split], repeats: Sequence[int], size: Size, options: Augmentation, seed: int
    ) -> None:
        self.splits, self.size, self.options, self.seed = splits, size, options, seed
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

    def compose(self, number: int, rng: random.Random) -> Sample[Array]:
        raise NotImplementedError

    def item(self, number: int) -> tuple[int, int]:
        """The data set and the item that sample `number` is made from."""
        epoch, position = divmod(number, len(self.items))
        chosen = _order(self.seed, epoch, len(self.items)).item(position)
        return self.sources.item(chosen), self.items.item(chosen)

    def __getitem__(self, number: int) -> Sample[Array]:
        rng = random.Random(f"{self.seed} {number}")  # single draws cost a tenth of NumPy's
        sample = self.compose(number, rng)
        return sample._replace(image=self.recolour(sample.image, rng))


@lru_cache(maxsize=2)
def _order(seed: int, epoch: int, items: int) -> Array:
    return np.random.default_rng([seed, 0, epoch]).permutation(items)
