"""Locates the peaks of heatmaps with sub-pixel precision, without torch. A cell is a heatmap's pixel."""

from functools import cache

import cv2
import numpy as np

from posekit.core.arrays import Array

HEATMAP_STRIDE = 4
"""The side of a heatmap cell, in the crop's pixels."""
_NEIGHBOUR_STEPS = np.arange(-1, 2)


def locate_peaks(maps: Array, blur: int, subpixel: str) -> tuple[Array, Array]:
    """Turn heatmaps (N, K, H, W) into positions in cells (N, K, 2) and confidences (N, K).

    `blur` is the width of a Gaussian filter, and `subpixel` is "dark" or "quarter".
    """
    people, joints, height, width = maps.shape
    maps = maps.reshape(-1, height, width)
    smooth = blur_matrix(height, blur) @ maps @ blur_matrix(width, blur).T
    peaks = _peaks(smooth)
    confidence = maps[np.arange(len(maps)), peaks[:, 1], peaks[:, 0]].clip(0, 1)
    cells = _dark(smooth, peaks) if subpixel == "dark" else _quarter(smooth, peaks)
    return cells.reshape(people, joints, 2), np.nan_to_num(confidence).reshape(people, joints)


def cells_to_pixels(cells: Array) -> Array:
    """Convert positions in a heatmap to positions in its crop. Their outer edges coincide."""
    return (cells + 0.5) * HEATMAP_STRIDE - 0.5


@cache
def blur_matrix(cells: int, kernel: int) -> Array:
    """Return a Gaussian filter along one axis as a (cells, cells) matrix.

    Two matrix products then blur a whole batch of small heatmaps at once.
    """
    taps = cv2.getGaussianKernel(kernel, 0).ravel()
    matrix = sum(tap * np.eye(cells, k=index - kernel // 2) for index, tap in enumerate(taps))
    return (matrix / np.sum(matrix, axis=1, keepdims=True)).astype(np.float32)


def _peaks(maps: Array) -> Array:
    """Return the x and y of each map's highest cell, (N, 2)."""
    rows, columns = np.divmod(maps.reshape(len(maps), -1).argmax(axis=1), maps.shape[2])
    return np.column_stack([columns, rows])


def _quarter(maps: Array, peaks: Array) -> Array:
    """Shift each peak a quarter of a cell towards the second-highest response. This alters `maps`."""
    maps[np.arange(len(maps)), peaks[:, 1], peaks[:, 0]] = -np.inf
    towards = _peaks(maps) - peaks
    return peaks + 0.25 * towards / np.maximum(np.linalg.norm(towards, axis=1, keepdims=True), 1)


def _dark(maps: Array, peaks: Array) -> Array:
    """Refine each peak by DARK: fit a quadratic to the log of the 3x3 cells there, and take its maximum.

    The result is exact for a Gaussian.
    """
    centres = peaks.clip(1, (maps.shape[2] - 2, maps.shape[1] - 2))  # so that all nine cells exist
    x, y = centres.T[..., None, None]
    patches = maps[np.arange(len(maps))[:, None, None], y + _NEIGHBOUR_STEPS[:, None], x + _NEIGHBOUR_STEPS]
    log = np.log(patches.clip(1e-10, None), dtype=np.float64)
    dx = (log[:, 1, 2] - log[:, 1, 0]) / 2
    dy = (log[:, 2, 1] - log[:, 0, 1]) / 2
    dxx = log[:, 1, 2] - 2 * log[:, 1, 1] + log[:, 1, 0]
    dyy = log[:, 2, 1] - 2 * log[:, 1, 1] + log[:, 0, 1]
    dxy = (log[:, 2, 2] - log[:, 2, 0] - log[:, 0, 2] + log[:, 0, 0]) / 4
    determinant = dxx * dyy - dxy * dxy
    has_maximum = (dxx < 0) & (determinant > 1e-12)
    # One Newton step, with the 2x2 Hessian's inverse written out.
    step = np.column_stack([dxy * dy - dyy * dx, dxy * dx - dxx * dy])
    maxima = centres + step / np.where(has_maximum, determinant, 1.0)[:, None]
    # Along a ridge the quadratic's maximum can lie far from any evidence, so it is kept within one cell.
    return np.where(has_maximum[:, None], maxima.clip(peaks - 1, peaks + 1), peaks)
