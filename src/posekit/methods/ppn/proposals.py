"""From one picture's scored maps to a short, padded list of proposals for each target."""

import warnings
from typing import NamedTuple

import numpy as np

from posekit.core.arrays import Array


class Proposals(NamedTuple):
    """(T, M) each, best first. Padding has score 0."""

    scores: Array
    cells: Array
    """Row x width + column."""


def propose(scores: Array, threshold: float, most: int, reported: float) -> Proposals:
    """The cells of (T, H, W) above `threshold`. Warns if the cap drops one that scores `reported`."""
    found = np.flatnonzero(scores > threshold)
    values = scores.ravel()[found]
    targets, cells = np.divmod(found, scores[0].size)
    order = np.argsort(
        np.subtract(2 * targets, values, dtype=np.float64), kind="stable"
    )  # by target, then score
    counts = np.bincount(targets, minlength=len(scores))
    slots = np.arange(len(found)) - (counts.cumsum() - counts)[targets]
    shape = (len(scores), max(1, counts.max()))
    padded = Proposals(np.zeros(shape, np.float32), np.zeros(shape, np.intp))
    padded.scores[targets, slots], padded.cells[targets, slots] = values[order], cells[order]
    if shape[1] > most and padded.scores[:, most].max() >= reported:
        warnings.warn(f"A picture has over {most} proposals of one part. Raise max_proposals.", stacklevel=2)
    return Proposals(padded.scores[:, :most], padded.cells[:, :most])


def at_proposals(field: Array, cells: Array) -> Array:
    """A field of (2 T, H, W), x then y, at each target's own cells: (2, T, M)."""
    return field.reshape(2, -1).take(cells + np.arange(len(cells))[:, None] * field[0].size, axis=1)


def cell_middles(cells: Array, width: int) -> Array:
    """(2, ...) as x, y, in cells."""
    rows, columns = np.divmod(cells, width)
    return np.array([columns, rows], np.float32) + 0.5


def to_pixels(points: Array, stride: int) -> Array:
    """From (2, ...) in cells to (..., 2) in pixels."""
    return points.transpose(*range(1, points.ndim), 0).astype(np.float64, order="C") * stride - 0.5
