"""Samples for PPN: whole scenes, alone or packed into a mosaic."""

import math
from functools import cached_property

import numpy as np

from posekit.core.arrays import Array
from posekit.core.geometry import Size, box_centres, box_sizes, transform_boxes
from posekit.datasets.dataset import Split
from posekit.sampling.sample import LABELLED, MASK_STRIDE, Sample
from posekit.sampling.samples import People, Samples, padded, people_in_view

LARGEST_ZOOM = 3.0
"""Past this, a small person blown up to a chosen size is only a blur."""
SMALLEST_TILE = 64
MPII_HEIGHT_PER_HEAD_SIZE = 8.0

Region = tuple[int, int, int, int]
"""Left, top, width and height, all multiples of the mask's stride."""


class Scenes(Samples):
    def items_of(self, source: int) -> Array:
        return np.arange(len(self.splits[source]))

    def largest_zooms(self, split: Split) -> Array:
        zooms = max(self.size) / split.sizes.max(1)
        if self.options.person_size:
            posed = split.posed
            needed = self.options.person_size / _heights(split, posed)
            np.maximum.at(zooms, split.photo_of_person[posed], needed)
        return zooms * self.options.zoom[1]

    @property
    def side(self) -> int:
        return self.options.crop or max(self.size)

    @cached_property
    def rows(self) -> int:
        """Room for the fullest photo, and for a mosaic's further ones. Anyone beyond is masked."""
        fullest = max(
            int(np.bincount(split.photo_of_person[split.posed], minlength=1).max()) for split in self.splits
        )
        return fullest + (8 if self.options.mosaic else 0)

    def compose(self, source: int, item: int, rng: np.random.Generator) -> Sample[Array]:
        side = self.side
        image = np.empty((side, side, 3), np.uint8)
        trusted = np.ones((side // MASK_STRIDE, side // MASK_STRIDE), np.uint8)
        mosaic = rng.random() < self.options.mosaic
        free: list[Region] = [(0, 0, side, side)]
        tiles: list[People] = []
        while free:
            region = free.pop()
            if tiles:
                chosen = rng.integers(len(self.items))
                source, item = int(self.sources[chosen]), int(self.items[chosen])
            split = self.splits[source]
            centre, zoom = self._frame(source, item, rng, room=min(region[2:]) if tiles else math.inf)
            if mosaic:
                region = _take_room(region, split.sizes[item] * zoom, free, rng)
            left, top, width, height = region
            if self.options.person_size is None or mosaic:
                centre = _slid(centre, np.array([width, height]) / zoom, split.sizes[item], rng)
            matrix = self.options.draw_matrix(rng, centre, zoom, (width, height), self.skeleton)
            image[top : top + height, left : left + width] = self.photos[source].warp(
                item, matrix, (width, height)
            )
            mask = trusted[top // MASK_STRIDE :, left // MASK_STRIDE :][
                : height // MASK_STRIDE, : width // MASK_STRIDE
            ]
            room = self.rows - sum(len(tile.xy) for tile in tiles)
            people = self._label(source, item, matrix, (width, height), mask, room)
            tiles.append(people._replace(xy=people.xy + region[:2], boxes=people.boxes + region[:2] * 2))
        everyone = People(*(np.concatenate(field) for field in zip(*tiles, strict=True)))
        return Sample(image, *padded(everyone, self.rows), trusted)

    def _frame(self, source: int, photo: int, rng: np.random.Generator, room: float) -> tuple[Array, float]:
        """Where to look and how close. A later tile of a mosaic keeps its person within its `room`."""
        split, options = self.splits[source], self.options
        people = split.people(photo)
        posed = people.start + np.flatnonzero(self.posed[source][people])
        zoom = options.draw_zoom(rng)
        fitted = max(self.size) / split.sizes[photo].max()
        if not len(posed) or (split.everyone_labelled and rng.random() < options.empty):
            return rng.random(2) * split.sizes[photo], min(zoom * fitted, max(fitted, LARGEST_ZOOM))
        person = posed[rng.integers(len(posed))]
        centre = box_centres(split.boxes[person]) if split.centres is None else split.centres[person]
        height = float(_heights(split, person))
        zoom = (
            min(zoom * options.person_size / height, LARGEST_ZOOM) if options.person_size else zoom * fitted
        )
        zoom = min(zoom, 1.2 * room / height)
        if split.centres is None:  # real close-ups lose the legs before the head
            excess = box_sizes(split.boxes[person])[1] - min(room, self.side) / zoom
            centre = centre - [0, max(excess, 0) * rng.uniform(0.2, 0.7)]
        return centre, zoom

    def _label(self, source: int, photo: int, matrix: Array, size: Size, mask: Array, room: int) -> People:
        """The tile's people. Clears `mask` wherever someone without a label may be."""
        split = self.splits[source]
        own = split.people(photo)
        people = people_in_view(split, own, matrix, size)
        in_view = (people.state == LABELLED).sum(1)
        # A hand at the edge of a crop is too little to call a person, but it is no background either.
        kept = self.posed[source][own] & (4 * in_view > (split.visibility[own] > 0).sum(1))
        kept &= kept.cumsum() <= room
        if not split.everyone_labelled:
            _paint(mask, transform_boxes(matrix, np.array([[0, 0, *split.sizes[photo]]])), 0, margin=0.1)
            _paint(mask, people.boxes[kept], 1, margin=0.15)
        _paint(mask, people.boxes[~kept], 0, margin=0.0)
        return People(*(field[kept] for field in people))


def _heights(split: Split, people: Array) -> Array:
    """MPII's scale is the height that the person would have standing; elsewhere, the box's longer side."""
    if split.head_sizes is not None:
        return np.maximum(MPII_HEIGHT_PER_HEAD_SIZE * split.head_sizes[people], 1.0)
    return np.maximum(box_sizes(split.boxes[people]).max(-1), 1.0)


def _slid(centre: Array, view: Array, photo: Array, rng: np.random.Generator) -> Array:
    """Slide the view until the photo fills it. A smaller photo lands anywhere inside it."""
    slack = (view - photo) / 2
    return (photo - 1) / 2 + np.where(
        slack > 0, slack * rng.uniform(-1, 1, 2), (centre - (photo - 1) / 2).clip(slack, -slack)
    )


def _take_room(region: Region, wanted: Array, free: list[Region], rng: np.random.Generator) -> Region:
    """Cut a tile of about the `wanted` size from a random corner of `region`, and free the rest."""
    tile = list(region)
    for axis in rng.permutation(2).tolist():
        length = max(SMALLEST_TILE, round(wanted[axis] / MASK_STRIDE) * MASK_STRIDE)
        if tile[2 + axis] - length >= SMALLEST_TILE:
            rest = tile.copy()
            rest[2 + axis], tile[2 + axis] = tile[2 + axis] - length, length
            first, second = (tile, rest) if rng.random() < 0.5 else (rest, tile)
            second[axis] += first[2 + axis]
            free.append((rest[0], rest[1], rest[2], rest[3]))
    return tile[0], tile[1], tile[2], tile[3]


def _paint(mask: Array, boxes: Array, value: int, margin: float) -> None:
    for left, top, right, bottom in ((boxes + 0.5) / MASK_STRIDE).tolist():
        if right > left and bottom > top:
            extra = margin * max(right - left, bottom - top)
            rows = slice(max(0, math.floor(top - extra)), max(0, math.ceil(bottom + extra)))
            mask[rows, max(0, math.floor(left - extra)) : max(0, math.ceil(right + extra))] = value
