"""Measures a split's photos, and moves their labels into upright pixels."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from posekit.core.arrays import Array
from posekit.core.errors import PosekitError
from posekit.datasets.cache import remembered
from posekit.datasets.reading import Reading
from posekit.media.photos import FIRST_TRANSPOSED_ORIENTATION, photo_size

_REVERSING = ((2, 3, 6, 7), (3, 4, 7, 8))
"""The EXIF orientations that reverse x, and those that reverse y, after any transposing."""


def measure(reading: Reading, files: list[str], present: Array, stated: Array) -> tuple[Array, Array]:
    """Returns the photos' upright sizes, (N, 2), and EXIF orientations, (N,), reading those `present`.

    A photo that can't be opened has the orientation 0, and its `stated` size if the reading needs no photos.
    """
    headers = np.zeros((len(files), 3), np.int64)
    headers[present] = remembered(_headers, [files[photo] for photo in np.flatnonzero(present).tolist()])
    unread = headers[:, 0] == 0
    if reading.needs_photos:
        for photo in np.flatnonzero(present & unread):
            with reading.noting_faults(Path(files[photo])):
                headers[photo] = photo_size(files[photo])
    else:
        headers[unread, :2] = stated[unread]
    return headers[:, :2], headers[:, 2]


def _headers(files: Sequence[str]) -> Array:
    """Reads each photo's width, height and orientation, (N, 3), or zeros if it can't be opened."""
    headers = np.zeros((len(files), 3), np.int64)
    for photo, file in enumerate(files):
        with suppress(PosekitError):
            headers[photo] = photo_size(file)
    return headers


def compare_sizes(stated: Array, sizes: Array, orientations: Array) -> tuple[Array, Array]:
    """Returns the EXIF orientation that each photo's labels still need, and which photos were resized.

    Some tools label the upright photo, and others its stored pixels. The `stated` size shows which.
    """
    stored = np.where(orientations[:, None] >= FIRST_TRANSPOSED_ORIENTATION, sizes[:, ::-1], sizes)
    as_upright = (np.abs(stated - sizes) <= 1).all(axis=1)
    as_stored = (np.abs(stated - stored) <= 1).all(axis=1)
    resized = (stated > 0).all(axis=1) & (orientations > 0) & ~as_upright & ~as_stored
    # Sizes can't tell for a square or upside-down photo, but one tool treats all its photos alike.
    ignored_exif = (as_stored & ~as_upright).any() and not (as_upright & ~as_stored).any()
    needs_turning = as_stored & (~as_upright | ignored_exif)
    return np.where(needs_turning, orientations, 1), resized


def to_upright_pixels(points: Array, sizes: Array, orientations: Array, relative: bool) -> None:
    """Moves (P, n, 2) points from stored to upright pixels, in place.

    `sizes` are the upright sizes of their photos. `relative` points are shares of those, and become pixels.
    """
    transposed = orientations >= FIRST_TRANSPOSED_ORIENTATION
    points[transposed] = points[transposed, :, ::-1]
    if relative:
        points *= sizes[:, None]
    for axis, reversing in enumerate(_REVERSING):
        subjects = np.isin(orientations, reversing)
        points[subjects, :, axis] = sizes[subjects, axis, None] - 1 - points[subjects, :, axis]
