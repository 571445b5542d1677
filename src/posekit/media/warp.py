"""Resampling pictures, in the pixel convention of `core.geometry`."""

import math

import cv2
import numpy as np

from posekit.core.arrays import Array, Pixels
from posekit.core.geometry import Size, resize_matrix

PADDING = (124, 116, 104)
"""ImageNet's mean colour, which a network sees as zero."""


def warp(image: Pixels, matrix: Array, size: Size, out: Array | None = None) -> Array:
    """Apply a 2x3 matrix to a picture, giving one of `size`. What lies outside is filled with PADDING."""
    return cv2.warpAffine(image, matrix, size, out, flags=cv2.INTER_LINEAR, borderValue=PADDING)


def letterbox_sizes(image: Pixels, side: int, multiple: int) -> tuple[Size, Size]:
    """Give the sizes that `letterbox` produces: after resizing, and after padding."""
    zoom = side / max(image.shape[:2])
    width = max(1, round(image.shape[1] * zoom))
    height = max(1, round(image.shape[0] * zoom))
    return (width, height), (_round_up(width, multiple), _round_up(height, multiple))


def _round_up(length: int, multiple: int) -> int:
    return math.ceil(length / multiple) * multiple


def letterbox(image: Pixels, side: int, multiple: int) -> tuple[Array, Array]:
    """Resize a picture to a longer side of `side`, and pad it on the right and below to a `multiple`.

    Returns the new picture, and the matrix that maps the original's pixels to it.
    """
    height, width = image.shape[:2]
    size, padded = letterbox_sizes(image, side, multiple)
    fitted: Array = image if size == (width, height) else cv2.resize(image, size)
    right, below = padded[0] - size[0], padded[1] - size[1]
    if right or below:
        fitted = cv2.copyMakeBorder(fitted, 0, below, 0, right, cv2.BORDER_CONSTANT, value=PADDING)
    return np.ascontiguousarray(fitted), resize_matrix((width, height), size)
