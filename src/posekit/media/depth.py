"""From 16-bit and float pixels to 8 bits, alike for photos and video."""

import warnings

import numpy as np

from posekit.core.arrays import Array

_WHITES = (1, 255, 1023, 4095, 65535)
"""Laboratory cameras fill only 10 or 12 of a file's 16 bits, and the file doesn't say so."""
_HOT_PIXELS = 1e-3
"""This share of a picture may lie above white, so that a few hot pixels don't darken it."""


def white_level(pixels: Array) -> float:
    """Give the first usual range that holds the picture."""
    allowed = _HOT_PIXELS * pixels.size
    fitting = (white for white in _WHITES if np.count_nonzero(pixels > white) <= allowed)
    return next(fitting, None) or float(pixels[np.isfinite(pixels)].max(initial=1))


def eight_bits(pixels: Array, white: float) -> Array:
    if white in (255, 1023, 4095) and pixels.dtype.kind != "f":
        # The text is the same for every file, so that it is shown once for each range.
        warnings.warn(
            f"Some 16-bit pictures hold only values up to {white}, which is taken as white.", stacklevel=1
        )
    scaled = np.nan_to_num(pixels.astype(np.float32), posinf=0) * (255 / white)
    return np.rint(scaled.clip(0, 255)).astype(np.uint8)
