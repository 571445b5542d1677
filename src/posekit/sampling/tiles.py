"""Describes where photos lie in training pictures."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from posekit.core.arrays import Array

Region = tuple[int, int, int, int]
"""Left, top, width and height, all multiples of `MASK_STRIDE`."""


class Tile(NamedTuple):
    """A rectangle of a training picture that shows a warped view of one photo."""

    source: int
    """The index of the photo's split."""
    photo: int
    people: slice
    """The people to label in this tile, as rows of that split."""
    region: Region
    """Where the tile lies in the picture."""
    matrix: Array
    """Maps the photo's pixels to the tile's, counted from the region's corner."""


class BatchLayout:
    """Holds a batch's tiles as arrays, so that all their labels can be transformed at once.

    For each tile, `views` has its box as x1, y1, x2, y2, and `matrices` maps its photo to the whole picture.
    For each person in any tile, `rows` has their row in the `PeopleTable`.
    """

    def __init__(self, pictures: Sequence[Sequence[Tile]], first_rows: Sequence[int]) -> None:
        """`pictures` has each picture's tiles. `first_rows` says where each source starts in the table."""
        self.count = len(pictures)
        self.tiles = tiles = [tile for picture in pictures for tile in picture]
        self.picture_of_tile = np.repeat(np.arange(self.count), [len(picture) for picture in pictures])
        self.views = np.array([tile.region for tile in tiles])
        self.views[:, 2:] += self.views[:, :2]
        self.matrices = np.array([tile.matrix for tile in tiles])
        self.matrices[:, :, 2] += self.views[:, :2]
        rows: list[int] = []
        people_counts = []
        for tile in tiles:
            first_row = first_rows[tile.source]
            rows += range(first_row + tile.people.start, first_row + tile.people.stop)
            people_counts.append(tile.people.stop - tile.people.start)
        self.rows = np.array(rows, np.intp)
        self.tile_of_person = np.repeat(np.arange(len(tiles)), people_counts)
        self.picture_of_person = self.picture_of_tile[self.tile_of_person]
