"""Where photos lie in training pictures."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from posekit.core.arrays import Array

Region = tuple[int, int, int, int]
"""Left, top, width and height, all multiples of the mask's stride."""


class Tile(NamedTuple):
    source: int
    photo: int
    people: slice
    """The rows of its split that label it."""
    region: Region
    matrix: Array
    """From the photo to the region's own pixels."""


class BatchLayout:
    """A batch's tiles as arrays, so that one round of array operations labels them all."""

    def __init__(self, pictures: Sequence[Sequence[Tile]], first_rows: Sequence[int]) -> None:
        """`first_rows` gives where each source starts in the table of people."""
        self.count = len(pictures)
        self.tiles = tiles = [tile for picture in pictures for tile in picture]
        self.picture_of_tile = np.repeat(np.arange(self.count), [len(picture) for picture in pictures])
        self.views = np.array([tile.region for tile in tiles])
        self.views[:, 2:] += self.views[:, :2]
        self.matrices = np.array([tile.matrix for tile in tiles])
        self.matrices[:, :, 2] += self.views[:, :2]
        spans = [range(tile.people.start, tile.people.stop) for tile in tiles]
        self.rows = np.array(
            [first_rows[tile.source] + row for tile, span in zip(tiles, spans, strict=True) for row in span],
            np.intp,
        )
        self.tile_of_person = np.repeat(np.arange(len(tiles)), [len(span) for span in spans])
        self.picture_of_person = self.picture_of_tile[self.tile_of_person]
