"""Training samples for a top-down model (a refiner): crops with one person in the middle of each."""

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
"""A person's box is enlarged by this factor before it is fitted into the crop, as at test time."""
HALF_BODY_JOINTS = 8
"""Only a person with more labelled joints than this has halves worth cropping."""
UPPER_HALF_CHANCE = 0.7
EMPTY_BOX_TRIES = 8


class Crops(Samples):
    """Makes one crop for each labelled person in an epoch."""

    unused_augmentations = frozenset({"person_size", "mosaic", "crop"})

    def items_of(self, source: int) -> Array:
        return np.flatnonzero(self.posed[source])

    def largest_zooms(self, split: Split) -> Array:
        crop_sizes = np.maximum(box_sizes(split.crop_boxes[split.posed]), 1.0)
        person_zooms = (np.array(self.size) / crop_sizes).min(-1)
        zooms = max(self.size) / split.sizes.max(1)
        np.maximum.at(zooms, split.photo_of_person[split.posed], person_zooms)
        return zooms * self.options.zoom[1]

    @cached_property
    def photo_of_person(self) -> list[Array]:
        return [split.photo_of_person for split in self.splits]

    def tiles(self, number: int, rng: random.Random) -> Iterator[Tile]:
        source, person = self.item(number)
        split = self.splits[source]
        photo = int(self.photo_of_person[source][person])
        box = split.crop_boxes[person]
        people = slice(person, person + 1)
        is_close_up = False
        empty_box = _empty_box(split, photo, rng) if rng.random() < self.options.empty else None
        if empty_box is not None:
            box = empty_box
            people = slice(person, person)  # nobody
        elif happens(self.options.close_up, rng) and _is_standing(split, person):
            box = _head_and_shoulders(split, person, rng)
            is_close_up = True
        elif rng.random() < self.options.half_body:
            box = _half_body(split, person, rng)

        degrees = None if is_close_up else self.options.draw_any_angle(rng)
        zoom = self._fitting_zoom(box, degrees) * self.options.draw_zoom(rng)
        centre = box_centres(box).tolist()
        matrix = self.options.draw_matrix(rng, centre, zoom, self.size, self.skeleton, degrees)
        width, height = self.size
        if is_close_up:
            # The tile ends where the box does, and the rest of the crop is padding.
            box_bottom = (height + zoom * (box[3] - box[1])) / 2
            height = min(height, MASK_STRIDE * round(box_bottom / MASK_STRIDE))
        yield Tile(source, photo, people, (0, 0, width, height), matrix)

    def _fitting_zoom(self, box: Array, degrees: float | None) -> float:
        """Return the zoom at which the box, once rotated by `degrees`, fits the crop.

        In prediction, the box of a person who is lying down or upside down fits the crop too.
        """
        if degrees is not None:
            box = transform_boxes(crop_matrix((0, 0), 1.0, self.size, degrees), box)
        return zoom_to_fit(box, self.size, MARGIN)

    def labels(self, layout: BatchLayout, people: People, trusted: Array) -> People:
        batch = people.padded(shape=(layout.count, 1), places=(layout.picture_of_person, 0), kept=slice(None))
        shows_nobody = np.bincount(layout.picture_of_person, minlength=layout.count) == 0
        batch.state[shows_nobody] = ABSENT
        return batch


def _is_standing(split: Split, person: int) -> bool:
    width, height = box_sizes(split.boxes[person])
    return bool(height > 1.5 * width)


def _head_and_shoulders(split: Split, person: int, rng: random.Random) -> Array:
    """Return the top quarter to half of the person's box."""
    left, top, right, bottom = split.boxes[person].tolist()
    return np.array([left, top, right, top + rng.uniform(0.25, 0.5) * (bottom - top)])


def _half_body(split: Split, person: int, rng: random.Random) -> Array:
    """Return a box around the person's upper or lower joints.

    The joints are divided by their height in the photo, which needs no knowledge of the skeleton.
    """
    xy = split.xy[person]
    labelled = split.visibility[person] > 0
    if labelled.sum() <= HALF_BODY_JOINTS:
        return split.crop_boxes[person]
    y = xy[:, 1]
    if rng.random() < UPPER_HALF_CHANCE:
        in_half = y <= np.quantile(y[labelled], 0.65)
    else:
        in_half = y >= np.quantile(y[labelled], 0.5)
    box = bounding_boxes(xy, labelled & in_half)
    # The box gets a margin, and a minimum size in case the joints lie close together.
    size = np.maximum(1.3 * box_sizes(box), 0.3 * box_sizes(split.boxes[person]))
    return boxes_from(box_centres(box), size)


def _empty_box(split: Split, photo: int, rng: random.Random) -> Array | None:
    """Return a random box in the photo that overlaps nobody, or None if a few tries find none."""
    if not split.everyone_labelled:  # any box might hold an unlabelled person
        return None
    photo_size = split.sizes[photo]
    draws = np.array([rng.random() for _ in range(3 * EMPTY_BOX_TRIES)]).reshape(EMPTY_BOX_TRIES, 3)
    heights = (0.1 + 0.4 * draws[:, :1]) * photo_size.min()
    sizes = heights * np.array([0.75, 1.0])  # 3:4, like a crop of a person
    boxes = boxes_from(sizes / 2 + draws[:, 1:] * (photo_size - sizes), sizes)
    people = split.boxes[split.people(photo)]
    overlaps = ((boxes[:, None, :2] < people[:, 2:]) & (boxes[:, None, 2:] > people[:, :2])).all(-1)
    occupied = overlaps.any(-1)
    return None if occupied.all() else boxes[occupied.argmin()]
