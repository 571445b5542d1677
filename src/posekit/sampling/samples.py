"""An endless stream of training samples, in which sample n depends on the seed and n alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from posekit.core.arrays import Array
from posekit.core.errors import PosekitError
from posekit.core.geometry import Size, mirrors, transform, transform_boxes
from posekit.datasets.dataset import Split
from posekit.sampling.augmentation import Augmentation
from posekit.sampling.colour import Recolour
from posekit.sampling.photos import TrainingPhotos
from posekit.sampling.sample import ABSENT, LABELLED, UNKNOWN, Sample


class People(NamedTuple):
    """The label fields of a `Sample`."""

    xy: Array
    state: Array
    boxes: Array
    head_sizes: Array


class Samples:
    """An item is a photo for PPN and a person for MPN. An epoch shows each `repeats` times."""

    def __init__(
        self, splits: Sequence[Split], repeats: Sequence[int], size: Size, options: Augmentation, seed: int
    ) -> None:
        self.splits, self.size, self.options, self.seed = splits, size, options, seed
        self.skeleton = splits[0].skeleton
        self.posed = [split.posed for split in splits]
        if not any(posed.any() for posed in self.posed):
            raise PosekitError("The training photos have nobody with a labelled keypoint.")
        items = [np.tile(self.items_of(source), times) for source, times in enumerate(repeats)]
        self.items = np.concatenate(items)
        self.sources = np.repeat(np.arange(len(splits)), [len(own) for own in items])
        self.photos = [TrainingPhotos(split, self.largest_zooms(split)) for split in splits]
        self.recolour = Recolour(options)
        self._epoch, self._order = -1, np.empty(0, np.intp)

    def items_of(self, source: int) -> Array:
        raise NotImplementedError

    def largest_zooms(self, split: Split) -> Array:
        raise NotImplementedError

    def compose(self, source: int, item: int, rng: np.random.Generator) -> Sample[Array]:
        raise NotImplementedError

    def __getitem__(self, number: int) -> Sample[Array]:
        epoch, position = divmod(number, len(self.items))
        if epoch != self._epoch:
            self._epoch, self._order = (
                epoch,
                np.random.default_rng([self.seed, 0, epoch]).permutation(len(self.items)),
            )
        chosen = self._order[position]
        rng = np.random.default_rng([self.seed, 1, number])
        sample = self.compose(int(self.sources[chosen]), int(self.items[chosen]), rng)
        return sample._replace(image=self.recolour(sample.image, rng))


def people_in_view(split: Split, people: slice, matrix: Array, size: Size) -> People:
    """Move labels into a picture of `size`. Mirroring swaps left and right."""
    joints = split.skeleton.flip_index if mirrors(matrix) else slice(None)
    xy = transform(matrix, split.xy[people][:, joints])
    far_edge = np.array(size) - 0.5
    seen = (split.visibility[people][:, joints] > 0) & ((xy >= -0.5) & (xy < far_edge)).all(-1)
    state = np.where(seen, LABELLED, np.where(split.known_joints[joints], ABSENT, UNKNOWN))
    boxes = transform_boxes(matrix, split.boxes[people]).reshape(-1, 2, 2).clip(-0.5, far_edge).reshape(-1, 4)
    zoom = np.hypot(matrix[0, 0], matrix[0, 1])
    heads = np.zeros(len(xy)) if split.head_sizes is None else np.nan_to_num(split.head_sizes[people]) * zoom
    return People(xy * seen[..., None], state, boxes, heads)


def padded(people: People, rows: int) -> People:
    """Exactly `rows` rows, in the types that a batch holds."""
    arrays = []
    for values, kind in zip(people, (np.float32, np.uint8, np.float32, np.float32), strict=True):
        arrays.append(np.zeros((rows, *values.shape[1:]), kind))
        arrays[-1][: len(values)] = values
    return People(*arrays)
