"""Affine geometry, and posekit's one pixel convention.

x runs right and y down, and **the centre of the top-left pixel is (0, 0)**, so a picture spans
-0.5 to width - 0.5. Readers and writers of 1-based files convert; nothing else does.
A transform is a 2x3 matrix; it mirrors when its determinant is negative.
"""

import math
from collections.abc import Sequence

import numpy as np

from posekit.core.arrays import Array

Size = tuple[int, int]
"""Width and height in pixels."""
SIZE_MULTIPLE = 32
"""The width and height of a network's input are multiples of this, unless its method says otherwise."""


def transform(matrix: Array, points: Array) -> Array:
    """Apply a 2x3 matrix to points of shape (..., 2)."""
    return points @ matrix[:, :2].T + matrix[:, 2]


def determinant(matrix: Array) -> float:
    return float(matrix[0, 0] * matrix[1, 1] - matrix[0, 1] * matrix[1, 0])


def mirrors(matrix: Array) -> bool:
    return determinant(matrix) < 0


def invert(matrix: Array) -> Array:
    (a, b, x), (c, d, y) = matrix.tolist()
    return np.array([[d, -b, b * y - d * x], [-c, a, c * x - a * y]]) / determinant(matrix)


def crop_matrix(
    centre: Array | Sequence[float], zoom: float, size: Size, degrees: float = 0.0, mirror: bool = False
) -> Array:
    """Give the matrix that zooms, rotates and mirrors about `centre`, and centres it in a crop of `size`."""
    cos = zoom * math.cos(math.radians(degrees))
    sin = zoom * math.sin(math.radians(degrees))
    sign = -1.0 if mirror else 1.0
    x, y = centre
    width, height = size
    shift_x = (width - 1) / 2 - sign * (cos * x - sin * y)
    shift_y = (height - 1) / 2 - sin * x - cos * y
    return np.array([[sign * cos, -sign * sin, shift_x], [sin, cos, shift_y]])


def resize_matrix(source: Size, target: Size) -> Array:
    """Give the matrix of a plain resize, which aligns the pictures' outer edges and not pixel centres."""
    zoom_x = target[0] / source[0]
    zoom_y = target[1] / source[1]
    return np.array([[zoom_x, 0.0, (zoom_x - 1) / 2], [0.0, zoom_y, (zoom_y - 1) / 2]])


def box_centres(boxes: Array) -> Array:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def box_sizes(boxes: Array) -> Array:
    return boxes[..., 2:] - boxes[..., :2]


def boxes_from(centres: Array, sizes: Array) -> Array:
    """Make boxes from their centres and sizes. A box is always x1, y1, x2, y2."""
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=-1)


def box_overlaps(first: Array, second: Array) -> Array:
    """Give the intersection over union (IoU) of every pair of boxes, (N, M)."""
    low = np.maximum(first[:, None, :2], second[:, :2])
    high = np.minimum(first[:, None, 2:], second[:, 2:])
    shared = (high - low).clip(min=0).prod(axis=-1)
    union = box_sizes(first).prod(axis=-1)[:, None] + box_sizes(second).prod(axis=-1) - shared
    return shared / np.maximum(union, 1e-9)


def zoom_to_fit(box: Array, size: Size, margin: float = 1.0) -> float:
    """Give the zoom at which `box`, scaled by `margin`, just fits in a picture of `size`."""
    needed = np.maximum(box_sizes(box), 1.0) * margin
    return float((np.asarray(size) / needed).min())


def transform_boxes(matrix: Array, boxes: Array) -> Array:
    """Apply a 2x3 matrix to boxes. `matrix` may also hold one matrix for each box.

    The result bounds the ellipse inscribed in the box, since bounding its corners would inflate the box of a
    rotated person.
    """
    linear = matrix[..., :2]
    centres = (linear @ box_centres(boxes)[..., None])[..., 0] + matrix[..., 2]
    sizes = np.sqrt((linear * linear) @ box_sizes(boxes)[..., None] ** 2)[..., 0]
    return boxes_from(centres, sizes)


def bounding_boxes(xy: Array, valid: Array) -> Array:
    """Give the tight box around each person's valid joints, (N, 4), or zeros if they have none."""
    low = np.where(valid[..., None], xy, np.inf).min(axis=-2)
    high = np.where(valid[..., None], xy, -np.inf).max(axis=-2)
    return np.where(valid.any(axis=-1, keepdims=True), np.concatenate([low, high], axis=-1), 0.0)
