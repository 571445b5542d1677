"""Samples for a finder: whole scenes, alone or packed into a mosaic."""

import math
import random
from collections.abc import Iterator
from functools import cached_property
from itertools import compress

import numpy as np

from posekit.core.arrays import Array
from posekit.core.geometry import SIZE_MULTIPLE, Size, box_centres, box_sizes, transform_boxes
from posekit.datasets.dataset import MPII_HEIGHT_PER_HEAD_SIZE, Split
from posekit.sampling.people import People
from posekit.sampling.photos import RECENT
from posekit.sampling.sample import LABELLED, MASK_STRIDE
from posekit.sampling.samples import Samples
from posekit.sampling.tiles import BatchLayout, Region, Tile

LARGEST_ZOOM = 3.0
"""Past this, a small person blown up to a chosen size is only a blur."""
FITTING_PHOTOS, FITTING_PEOPLE = 0.75, 0.9
"""The shares that a training picture is wide and high enough for. The others are cropped."""
SMALLEST_TILE = 64


class Scenes(Samples):
    unused_augmentations = frozenset({"half_body", "close_up"})

    def items_of(self, source: int) -> Array:
        return np.arange(len(self.splits[source]))

    def largest_zooms(self, split: Split) -> Array:
        zooms = max(self.size) / split.sizes.max(1)
        if self.options.person_size:
            posed = split.posed
            needed = self.options.person_size / _anchors(split)[posed, 2]
            np.maximum.at(zooms, split.photo_of_person[posed], needed)
        return zooms * self.options.zoom[1]

    @cached_property
    def picture(self) -> Size:
        """Whole photos get the shape that most of them fit, as in prediction, so no step goes on padding."""
        options, side = self.options, max(self.size)
        if self.fixed_size:
            return side, side
        if options.crop or options.person_size or options.mosaic:
            return (options.crop or side,) * 2
        photos = np.concatenate([split.sizes / split.sizes.max(1, keepdims=True) for split in self.splits])
        people = np.concatenate([_box_shares(split) for split in self.splits])
        share = np.maximum(np.quantile(photos, FITTING_PHOTOS, 0), np.quantile(people, FITTING_PEOPLE, 0))
        multiples = np.ceil(np.round(side * share.clip(max=1)) / SIZE_MULTIPLE).clip(min=1)
        width, height = (SIZE_MULTIPLE * multiples).astype(int).tolist()
        return width, height

    @cached_property
    def anchors(self) -> list[Array]:
        return [_anchors(split) for split in self.splits]

    @cached_property
    def rows(self) -> int:
        """Room for the fullest photo, and for a mosaic's further ones. Anyone beyond is masked."""
        fullest = max(int(split.posed_counts.max(initial=0)) for split in self.splits)
        return fullest + (8 if self.options.mosaic else 0)

    def tiles(self, number: int, rng: random.Random) -> Iterator[Tile]:
        """Plain floats throughout, since NumPy's overhead on pairs would cost more than the warps."""
        source, photo = self.item(number)
        mosaic = rng.random() < self.options.mosaic
        free: list[Region] = [(0, 0, *self.picture)]
        room = math.inf
        while True:
            region, photo_size = free.pop(), self.splits[source].sizes[photo].tolist()
            centre, zoom = self._frame(source, photo, photo_size, rng, room)
            if mosaic:
                region = _take_room(region, [side * zoom for side in photo_size], free, rng)
            if mosaic or self.options.person_size is None:
                centre = [
                    _slid(centre[axis], region[2 + axis] / zoom, photo_size[axis], rng) for axis in (0, 1)
                ]
            degrees = self.options.draw_any_angle(rng)
            matrix = self.options.draw_matrix(rng, centre, zoom, region[2:], self.skeleton, degrees)
            yield Tile(source, photo, self.splits[source].people(photo), region, matrix)
            if not free:
                return
            # A run of samples shares its photos, so that each is decoded once and not for every tile.
            source, photo = self.item(number - number % RECENT + rng.randrange(RECENT))
            room = min(free[-1][2:])

    def _frame(
        self, source: int, photo: int, photo_size: list[int], rng: random.Random, room: float
    ) -> tuple[list[float], float]:
        """Where to look and how close. A later tile of a mosaic keeps its person within its `room`."""
        split, options = self.splits[source], self.options
        people = split.people(photo)
        posed = list(compress(range(people.start, people.stop), self.posed[source][people].tolist()))
        zoom, fitted = options.draw_zoom(rng), max(self.size) / max(photo_size)
        if not posed or (split.everyone_labelled and rng.random() < options.empty):
            return [rng.random() * side for side in photo_size], min(zoom * fitted, max(fitted, LARGEST_ZOOM))
        x, y, height, box_height = self.anchors[source][rng.choice(posed)].tolist()
        zoom = (
            min(zoom * options.person_size / height, LARGEST_ZOOM) if options.person_size else zoom * fitted
        )
        zoom = min(zoom, 1.2 * room / height)
        if split.centres is None:  # real close-ups lose the legs before the head
            y -= max(box_height - min(room, self.picture[1]) / zoom, 0) * rng.uniform(0.2, 0.7)
        return [x, y], zoom

    def labels(self, layout: BatchLayout, people: People, trusted: Array) -> People:
        table, rows, pictures = self.people, layout.rows, layout.picture_of_person
        # A hand at the edge of a crop is too little to call a person, but it is no background either.
        kept = table.posed[rows] & (4 * (people.state == LABELLED).sum(1) > table.joint_counts[rows])
        before = kept.cumsum() - kept
        places = before - before[np.searchsorted(pictures, pictures)]
        kept &= places < self.rows
        self._mask_bystanders(layout, people.boxes[kept], layout.tile_of_person[kept], trusted)
        for picture, box in zip(pictures[~kept].tolist(), people.boxes[~kept].tolist(), strict=True):
            _paint(trusted[picture], box, 0, 0.0, [0, 0, *self.picture])
        return people.padded((layout.count, self.rows), (pictures[kept], places[kept]), kept)

    def _mask_bystanders(self, layout: BatchLayout, boxes: Array, owners: Array, trusted: Array) -> None:
        """Where not everyone has a label, a photo is trusted only around those who do."""
        for number, tile in enumerate(layout.tiles):
            split = self.splits[tile.source]
            if not split.everyone_labelled:
                mask, view = trusted[layout.picture_of_tile[number]], layout.views[number].tolist()
                whole = transform_boxes(layout.matrices[number], np.array([0, 0, *split.sizes[tile.photo]]))
                _paint(mask, whole.tolist(), 0, 0.1, view)
                for box in boxes[owners == number].tolist():
                    _paint(mask, box, 1, 0.15, view)


def _anchors(split: Split) -> Array:
    """Each person's centre, height and box height. MPII's height is what they would have standing."""
    centres, sides = box_centres(split.boxes), box_sizes(split.boxes)
    heights = sides.max(1)
    if split.centres is not None and split.head_sizes is not None:
        centres = np.where(np.isfinite(split.centres), split.centres, centres)
        heights = np.where(split.head_sizes > 0, MPII_HEIGHT_PER_HEAD_SIZE * split.head_sizes, heights)
    return np.column_stack([centres, np.maximum(heights, 1.0), sides[:, 1]])


def _box_shares(split: Split) -> Array:
    """Each person's width and height, as shares of their photo's longer side."""
    return (box_sizes(split.boxes) / split.sizes.max(1)[split.photo_of_person, None])[split.posed]


def _slid(centre: float, view: float, photo: int, rng: random.Random) -> float:
    """Along one axis, slide the view until the photo fills it. A smaller photo lands anywhere inside it."""
    middle, slack = (photo - 1) / 2, abs(view - photo) / 2
    return middle + (rng.uniform(-slack, slack) if view > photo else min(max(centre - middle, -slack), slack))


def _take_room(region: Region, wanted: list[float], free: list[Region], rng: random.Random) -> Region:
    """Cut a tile of about the `wanted` size from a random corner of `region`, and free the rest."""
    tile = list(region)
    for axis in (0, 1) if rng.random() < 0.5 else (1, 0):
        length = max(SMALLEST_TILE, round(wanted[axis] / MASK_STRIDE) * MASK_STRIDE)
        if tile[2 + axis] - length >= SMALLEST_TILE:
            rest = tile.copy()
            rest[2 + axis], tile[2 + axis] = tile[2 + axis] - length, length
            first, second = (tile, rest) if rng.random() < 0.5 else (rest, tile)
            second[axis] += first[2 + axis]
            free.append((rest[0], rest[1], rest[2], rest[3]))
    return tile[0], tile[1], tile[2], tile[3]


def _paint(mask: Array, box: list[float], value: int, margin: float, view: list[int]) -> None:
    """Set the cells that the box, grown by `margin`, touches within `view`."""
    width, height = box[2] - box[0], box[3] - box[1]
    if width > 0 and height > 0:
        extra = margin * max(width, height)
        left, top = (math.floor(max(box[at] + 0.5 - extra, view[at]) / MASK_STRIDE) for at in (0, 1))
        right, bottom = (math.ceil(min(box[at] + 0.5 + extra, view[at]) / MASK_STRIDE) for at in (2, 3))
        mask[top : max(top, bottom), left : max(left, right)] = value
