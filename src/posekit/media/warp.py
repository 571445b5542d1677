"""Resampling pictures, in the pixel convention of `core.geometry`."""

import cv2
import numpy as np

from posekit.core.arrays import Array, Pixels
from posekit.core.geometry import Size, resize_matrix

PADDING = (124, 116, 104)
"""ImageNet's mean colour, which a network sees as zero."""


def warp(image: Pixels, matrix: Array, size: Size, out: Array | None = None) -> Array:
    return cv2.warpAffine(image, matrix, size, out, flags=cv2.INTER_LINEAR, borderValue=PADDING)


def letterbox_sizes(image: Pixels, side: int, multiple: int) -> tuple[Size, Size]:
    """Give the size with a longer side of `side`, and that size rounded up to a multiple."""
    zoom = side / max(image.shape[:2])
    width, height = max(1, round(image.shape[1] * zoom)), max(1, round(image.shape[0] * zoom))
    return (width, height), (width + -width % multiple, height + -height % multiple)


def letterbox(image: Pixels, side: int, multiple: int) -> tuple[Array, Array]:
    """Resize to a longer side of `side`, and pad right and below to a multiple. Also gives the matrix."""
    height, width = image.shape[:2]
    size, padded = letterbox_sizes(image, side, multiple)
    fitted: Array = image if size == (width, height) else cv2.resize(image, size)
    right, below = padded[0] - size[0], padded[1] - size[1]
    if right or below:
        fitted = cv2.copyMakeBorder(fitted, 0, below, 0, right, cv2.BORDER_CONSTANT, value=PADDING)
    return np.ascontiguousarray(fitted), resize_matrix((width, height), size)
