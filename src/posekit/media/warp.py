"""Resampling pictures, in the pixel convention of `core.geometry`."""

import cv2
import numpy as np

from posekit.core.arrays import Array, Pixels
from posekit.core.geometry import Size, resize_matrix

PADDING = (124, 116, 104)
"""ImageNet's mean colour, which a network sees as zero."""


def warp(image: Pixels, matrix: Array, size: Size, out: Array | None = None) -> Array:
    return cv2.warpAffine(image, matrix, size, out, flags=cv2.INTER_LINEAR, borderValue=PADDING)


def letterbox(image: Pixels, side: int, multiple: int) -> tuple[Array, Array]:
    """Resize to a longer side of `side`, and pad right and below to a multiple. Also gives the matrix."""
    height, width = image.shape[:2]
    zoom = side / max(height, width)
    size = (max(1, round(width * zoom)), max(1, round(height * zoom)))
    fitted: Array = image if size == (width, height) else cv2.resize(image, size)
    right, below = -size[0] % multiple, -size[1] % multiple
    if right or below:
        fitted = cv2.copyMakeBorder(fitted, 0, below, 0, right, cv2.BORDER_CONSTANT, value=PADDING)
    return np.ascontiguousarray(fitted), resize_matrix((width, height), size)
