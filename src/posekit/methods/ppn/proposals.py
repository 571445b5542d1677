"""Turns one picture's score maps into a short, padded list of proposals for each target."""

import warnings
from typing import NamedTuple

import numpy as np

from posekit.core.arrays import Array
from posekit.core.words import counted


class Proposals(NamedTuple):
    """Each target's candidate cells, best first. Both arrays are (T, M), and padding has the score 0."""

    scores: Array
    cells: Array
    """Each proposal's index in the flattened grid: row * width + column."""


def propose(scores: Array, threshold: float, most: int, reported: float) -> Proposals:
    """List the cells of `scores` (T, H, W) that exceed `threshold`, keeping the best `most` of each target.

    It warns if that limit drops a proposal that scores `reported` or more, which a user would have seen.
    """
    found = np.flatnonzero(scores > threshold)
    values = scores.ravel()[found]
    targets, cells = np.divmod(found, scores[0].size)
    # Scores are at most 1, so this one key sorts by target, and then by falling score.
    sort_key = np.subtract(2 * targets, values, dtype=np.float64)
    order = np.argsort(sort_key, kind="stable")
    counts = np.bincount(targets, minlength=len(scores))
    starts = counts.cumsum() - counts
    slots = np.arange(len(found)) - starts[targets]
    shape = (len(scores), max(1, int(counts.max())))
    padded = Proposals(np.zeros(shape, np.float32), np.zeros(shape, np.intp))
    padded.scores[targets, slots] = values[order]
    padded.cells[targets, slots] = cells[order]
    if shape[1] > most and padded.scores[:, most].max() >= reported:
        warnings.warn(
            f"A picture has over {counted(most, 'proposal')} of one part, so some people may be missed. "
            "Raise model.decoding.max_proposals.",
            stacklevel=2,
        )
    return Proposals(padded.scores[:, :most], padded.cells[:, :most])


def at_proposals(field: Array, cells: Array) -> Array:
    """Read a field of x's and then y's, (2 T, H, W), at each target's `cells` (T, M), as (2, T, M)."""
    return field.reshape(2, -1).take(cells + np.arange(len(cells))[:, None] * field[0].size, axis=1)


def cell_middles(cells: Array, width: int) -> Array:
    """Convert indices into the flattened grid to the x and y of those cells' middles, (2, ...), in cells."""
    rows, columns = np.divmod(cells, width)
    return np.array([columns, rows], np.float32) + 0.5


def to_pixels(points: Array, stride: int) -> Array:
    """Convert points from (2, ...) in cells to (..., 2) in pixels."""
    return points.transpose(*range(1, points.ndim), 0).astype(np.float64, order="C") * stride - 0.5
