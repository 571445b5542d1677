"""Converts 16-bit and float pixels to 8 bits, in the same way for photos and video."""

import warnings

import numpy as np

from posekit.core.arrays import Array

_WHITES = (1, 255, 1023, 4095, 65535)
"""The usual values of white. Laboratory cameras fill only 10 or 12 of 16 bits, and files don't say so."""
_HOT_PIXELS = 1e-3
"""This share of a picture may lie above white, so that a few hot pixels don't darken it."""


def white_level(pixels: Array) -> float:
    """Guess which value means white: the lowest usual one that the picture stays below, or its maximum."""
    allowed = _HOT_PIXELS * pixels.size
    for white in _WHITES:
        if np.count_nonzero(pixels > white) <= allowed:
            return white
    return float(pixels[np.isfinite(pixels)].max(initial=1))


def eight_bits(pixels: Array, white: float) -> Array:
    """Scale pixels to uint8, so that the value `white` becomes 255."""
    if white in (255, 1023, 4095) and pixels.dtype.kind != "f":
        # The text is the same for every file, so that it is shown once for each range.
        warnings.warn(
            f"Some 16-bit pictures hold only values up to {white}, which is taken as white.", stacklevel=1
        )
    scaled = np.nan_to_num(pixels.astype(np.float32), posinf=0) * (255 / white)
    return np.rint(scaled.clip(0, 255)).astype(np.uint8)
