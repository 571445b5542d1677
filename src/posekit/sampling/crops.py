"""Samples for a refiner: one person in the middle of each."""

import random
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from posekit.core.arrays import Array
from posekit.core.geometry import (
    bounding_boxes,
    box_centres,
    box_sizes,
    boxes_from,
    crop_matrix,
    transform_boxes,
    zoom_to_fit,
)
from posekit.datasets.dataset import Split
from posekit.sampling.augmentation import happens
from posekit.sampling.people import People
from posekit.sampling.sample import ABSENT, MASK_STRIDE
from posekit.sampling.samples import Samples
from posekit.sampling.tiles import BatchLayout, Tile

MARGIN = 1.25
"""Round the box, as at test time."""
HALF_BODY_JOINTS = 8
"""Only a person with more labelled joints than this has halves worth cropping."""


class Crops(Samples):
    unused_augmentations = frozenset({"person_size", "mosaic", "crop"})

    def items_of(self, source: int) -> Array:
        return np.flatnonzero(self.posed[source])

    def largest_zooms(self, split: Split) -> Array:
        needed = (np.array(self.size) / np.maximum(box_sizes(split.crop_boxes[split.posed]), 1.0)).min(-1)
        zooms = max(self.size) / split.sizes.max(1)
        np.maximum.at(zooms, split.photo_of_person[split.posed], needed)
        return zooms * self.options.zoom[1]

    @cached_property
    def photo_of_person(self) -> list[Array]:
        return [split.photo_of_person for split in self.splits]

    def tiles(self, number: int, rng: random.Random) -> Iterator[Tile]:
        source, item = self.item(number)
        split, photo = self.splits[source], int(self.photo_of_person[source][item])
        empty = _empty_box(split, photo, rng) if rng.random() < self.options.empty else None
        box = split.crop_boxes[item] if empty is None else empty
        is_close_up = empty is None and happens(self.options.close_up, rng) and _stands(split, item)
        if is_close_up:
            box = _top_part(split, item, rng)
        elif empty is None and rng.random() < self.options.half_body:
            box = _half_body(split, item, rng)
        degrees = None if is_close_up else self.options.draw_any_angle(rng)
        # In prediction, the box of a person who lies or is upside down fits the crop too.
        fitted = (
            box if degrees is None else transform_boxes(crop_matrix((0, 0), 1.0, self.size, degrees), box)
        )
        zoom = zoom_to_fit(fitted, self.size, MARGIN) * self.options.draw_zoom(rng)
        centre, (width, height) = box_centres(box).tolist(), self.size
        matrix = self.options.draw_matrix(rng, centre, zoom, self.size, self.skeleton, degrees)
        if is_close_up:
            height = min(height, MASK_STRIDE * round((height + zoom * (box[3] - box[1])) / 2 / MASK_STRIDE))
        yield Tile(source, photo, slice(item, item + (empty is None)), (0, 0, width, height), matrix)

    def labels(self, layout: BatchLayout, people: People, trusted: Array) -> People:
        batch = people.padded((layout.count, 1), (layout.picture_of_person, 0), slice(None))
        batch.state[np.bincount(layout.picture_of_person, minlength=layout.count) == 0] = ABSENT
        return batch


def _stands(split: Split, person: int) -> bool:
    width, height = box_sizes(split.boxes[person])
    return bool(height > 1.5 * width)


def _top_part(split: Split, person: int, rng: random.Random) -> Array:
    left, top, right, bottom = split.boxes[person].tolist()
    return np.array([left, top, right, top + rng.uniform(0.25, 0.5) * (bottom - top)])


def _half_body(split: Split, person: int, rng: random.Random) -> Array:
    """The box of the joints above or below the median one, which needs no knowledge of the skeleton."""
    xy, labelled = split.xy[person], split.visibility[person] > 0
    if labelled.sum() <= HALF_BODY_JOINTS:
        return split.crop_boxes[person]
    upper = rng.random() < 0.7
    cut = np.quantile(xy[labelled, 1], 0.65 if upper else 0.5)
    box = bounding_boxes(xy, labelled & (xy[:, 1] <= cut if upper else xy[:, 1] >= cut))
    return boxes_from(
        box_centres(box), np.maximum(1.3 * box_sizes(box), 0.3 * box_sizes(split.boxes[person]))
    )


def _empty_box(split: Split, photo: int, rng: random.Random) -> Array | None:
    """A box in the photo that touches nobody, if a few tries find one."""
    if not split.everyone_labelled:
        return None
    draws = np.array([rng.random() for _ in range(24)]).reshape(8, 3)
    sizes = (0.1 + 0.4 * draws[:, :1]) * split.sizes[photo].min() * np.array([0.75, 1.0])
    boxes = boxes_from(sizes / 2 + draws[:, 1:] * (split.sizes[photo] - sizes), sizes)
    people = split.boxes[split.people(photo)]
    touch = ((boxes[:, None, :2] < people[:, 2:]) & (boxes[:, None, 2:] > people[:, :2])).all(-1).any(-1)
    return None if touch.all() else boxes[touch.argmin()]
