"""Training samples for a bottom-up model (a finder): whole scenes, alone or packed into a mosaic."""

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
# A training picture is wide and high enough for these shares of the photos and people. The rest are cropped.
FITTING_PHOTOS = 0.75
FITTING_PEOPLE = 0.9
SMALLEST_TILE = 64
MOSAIC_ROWS = 8
"""How many more people a mosaic can label than the fullest photo has."""
LEAST_SHARE_IN_VIEW = 0.25
"""A person is labelled in a picture only if more than this share of their labelled joints is in view."""


class Scenes(Samples):
    """Makes one picture for each photo in an epoch, with labels for everyone in view."""

    unused_augmentations = frozenset({"half_body", "close_up"})

    def items_of(self, source: int) -> Array:
        return np.arange(len(self.splits[source]))

    def largest_zooms(self, split: Split) -> Array:
        zooms = max(self.size) / split.sizes.max(1)
        if self.options.person_size:
            posed = split.posed
            person_zooms = self.options.person_size / _anchors(split)[posed, 2]
            np.maximum.at(zooms, split.photo_of_person[posed], person_zooms)
        return zooms * self.options.zoom[1]

    @cached_property
    def picture(self) -> Size:
        """The width and height of a training picture.

        Whole photos get a shape that most of them fit, as in prediction, so little work is spent on padding.
        """
        side = max(self.size)
        if self.fixed_size:
            return side, side
        if self.options.crop:
            return self.options.crop, self.options.crop
        if self.options.person_size or self.options.mosaic:
            return side, side
        # Widths and heights, as shares of their photo's longer side.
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
        """The most people that a sample labels. Any further ones are masked out of the loss."""
        fullest = max(int(split.posed_counts.max(initial=0)) for split in self.splits)
        return fullest + (MOSAIC_ROWS if self.options.mosaic else 0)

    def tiles(self, number: int, rng: random.Random) -> Iterator[Tile]:
        # This uses plain floats, since NumPy's overhead on pairs of numbers would cost more than the warps.
        source, photo = self.item(number)
        mosaic = rng.random() < self.options.mosaic
        free: list[Region] = [(0, 0, *self.picture)]
        room = math.inf
        while True:
            region = free.pop()
            photo_size = self.splits[source].sizes[photo].tolist()
            centre, zoom = self._frame(source, photo, photo_size, rng, room)
            if mosaic:
                region = _cut_tile(region, [side * zoom for side in photo_size], free, rng)
            tile_size = region[2:]
            if mosaic or self.options.person_size is None:
                centre = [
                    _slide_into_photo(centre[axis], tile_size[axis] / zoom, photo_size[axis], rng)
                    for axis in (0, 1)
                ]
            degrees = self.options.draw_any_angle(rng)
            matrix = self.options.draw_matrix(rng, centre, zoom, tile_size, self.skeleton, degrees)
            yield Tile(source, photo, self.splits[source].people(photo), region, matrix)
            if not free:
                return
            # Each group of RECENT consecutive samples shares its photos, so further tiles hit the cache.
            group_start = number - number % RECENT
            source, photo = self.item(group_start + rng.randrange(RECENT))
            room = min(free[-1][2:])

    def _frame(
        self, source: int, photo: int, photo_size: list[int], rng: random.Random, room: float
    ) -> tuple[list[float], float]:
        """Choose the point of the photo to centre on, usually a random person, and the zoom.

        `room` is the shorter side of a mosaic's free region, which that person should roughly fit.
        """
        split = self.splits[source]
        options = self.options
        people = split.people(photo)
        posed = list(compress(range(people.start, people.stop), self.posed[source][people].tolist()))
        zoom = options.draw_zoom(rng)
        fitting_zoom = max(self.size) / max(photo_size)
        if not posed or (split.everyone_labelled and rng.random() < options.empty):
            anywhere = [rng.random() * side for side in photo_size]
            return anywhere, min(zoom * fitting_zoom, max(fitting_zoom, LARGEST_ZOOM))
        x, y, height, box_height = self.anchors[source][rng.choice(posed)].tolist()
        if options.person_size:
            zoom = min(zoom * options.person_size / height, LARGEST_ZOOM)
        else:
            zoom *= fitting_zoom
        zoom = min(zoom, 1.2 * room / height)
        if split.centres is None:
            # If the person is taller than the view, aim higher: real close-ups lose the legs before the head.
            view_height = min(room, self.picture[1]) / zoom
            y -= max(box_height - view_height, 0) * rng.uniform(0.2, 0.7)
        return [x, y], zoom

    def labels(self, layout: BatchLayout, people: People, trusted: Array) -> People:
        table = self.people
        pictures = layout.picture_of_person
        # A hand at the edge of a crop is too little to call a person, but it is no background either.
        joints_in_view = (people.state == LABELLED).sum(1)
        enough_in_view = joints_in_view > LEAST_SHARE_IN_VIEW * table.joint_counts[layout.rows]
        kept = table.posed[layout.rows] & enough_in_view
        # A person's row in the sample is the number of kept people before them in their picture.
        kept_before = kept.cumsum() - kept
        sample_rows = kept_before - kept_before[np.searchsorted(pictures, pictures)]
        kept &= sample_rows < self.rows
        self._mask_bystanders(layout, people.boxes[kept], layout.tile_of_person[kept], trusted)
        for picture, box in zip(pictures[~kept].tolist(), people.boxes[~kept].tolist(), strict=True):
            _paint(trusted[picture], box, value=0, margin=0.0, view=[0, 0, *self.picture])
        return people.padded((layout.count, self.rows), (pictures[kept], sample_rows[kept]), kept)

    def _mask_bystanders(self, layout: BatchLayout, boxes: Array, tile_of_box: Array, trusted: Array) -> None:
        """In a data set that leaves some people unlabelled, trust a photo only around the labelled ones."""
        for number, tile in enumerate(layout.tiles):
            split = self.splits[tile.source]
            if not split.everyone_labelled:
                mask = trusted[layout.picture_of_tile[number]]
                view = layout.views[number].tolist()
                whole = transform_boxes(layout.matrices[number], np.array([0, 0, *split.sizes[tile.photo]]))
                _paint(mask, whole.tolist(), value=0, margin=0.1, view=view)
                for box in boxes[tile_of_box == number].tolist():
                    _paint(mask, box, value=1, margin=0.15, view=view)


def _anchors(split: Split) -> Array:
    """Return what a view is framed by: each person's centre x and y, height, and box height, (P, 4).

    The height is the box's longer side. On MPII it is what the person would measure standing.
    """
    centres = box_centres(split.boxes)
    sides = box_sizes(split.boxes)
    heights = sides.max(1)
    if split.centres is not None and split.head_sizes is not None:
        centres = np.where(np.isfinite(split.centres), split.centres, centres)
        heights = np.where(split.head_sizes > 0, MPII_HEIGHT_PER_HEAD_SIZE * split.head_sizes, heights)
    return np.column_stack([centres, np.maximum(heights, 1.0), sides[:, 1]])


def _box_shares(split: Split) -> Array:
    """Return each person's width and height, as shares of their photo's longer side."""
    return (box_sizes(split.boxes) / split.sizes.max(1)[split.photo_of_person, None])[split.posed]


def _slide_into_photo(centre: float, view_length: float, photo_length: int, rng: random.Random) -> float:
    """Move a view's centre along one axis until the photo fills the view.

    A photo that is shorter than the view lands at a random place inside it.
    """
    middle = (photo_length - 1) / 2
    slack = abs(view_length - photo_length) / 2
    if view_length > photo_length:
        return middle + rng.uniform(-slack, slack)
    return middle + min(max(centre - middle, -slack), slack)


def _cut_tile(region: Region, wanted: list[float], free: list[Region], rng: random.Random) -> Region:
    """Cut a tile of about the `wanted` size from a random corner of `region`, and add the rest to `free`."""
    tile = list(region)
    axes = (0, 1) if rng.random() < 0.5 else (1, 0)
    for axis in axes:
        side = 2 + axis  # a region holds its start along this axis at `axis`, and its length at `side`
        length = max(SMALLEST_TILE, round(wanted[axis] / MASK_STRIDE) * MASK_STRIDE)
        if tile[side] - length >= SMALLEST_TILE:
            rest = tile.copy()
            rest[side] -= length
            tile[side] = length
            if rng.random() < 0.5:
                rest[axis] += tile[side]
            else:
                tile[axis] += rest[side]
            free.append((rest[0], rest[1], rest[2], rest[3]))
    return tile[0], tile[1], tile[2], tile[3]


def _paint(mask: Array, box: list[float], value: int, margin: float, view: list[int]) -> None:
    """Set to `value` the mask's cells that lie within `view` and touch the box.

    The box is first grown by `margin` times its longer side. It and `view` are x1, y1, x2, y2 in pixels.
    """
    width = box[2] - box[0]
    height = box[3] - box[1]
    if width > 0 and height > 0:
        extra = margin * max(width, height)
        left = math.floor(max(box[0] + 0.5 - extra, view[0]) / MASK_STRIDE)
        top = math.floor(max(box[1] + 0.5 - extra, view[1]) / MASK_STRIDE)
        right = math.ceil(min(box[2] + 0.5 + extra, view[2]) / MASK_STRIDE)
        bottom = math.ceil(min(box[3] + 0.5 + extra, view[3]) / MASK_STRIDE)
        mask[top : max(top, bottom), left : max(left, right)] = value
