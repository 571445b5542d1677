"""From heatmaps to the positions of their peaks. NumPy only."""

from functools import cache

import cv2
import numpy as np

from posekit.core.arrays import Array

HEATMAP_STRIDE = 4
_NEAR = np.arange(-1, 2)


def locate_peaks(maps: Array, blur: int, subpixel: str) -> tuple[Array, Array]:
    """Turn maps (N, K, H, W) into positions in cells (N, K, 2) and confidences (N, K).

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
    return (cells + 0.5) * HEATMAP_STRIDE - 0.5


@cache
def blur_matrix(cells: int, kernel: int) -> Array:
    """The Gaussian filter along one axis. Two matrix products blur a whole batch of small maps at once."""
    taps = cv2.getGaussianKernel(kernel, 0).ravel()
    matrix = sum(tap * np.eye(cells, k=at - kernel // 2) for at, tap in enumerate(taps))
    return (matrix / np.sum(matrix, axis=1, keepdims=True)).astype(np.float32)


def _peaks(maps: Array) -> Array:
    rows, columns = np.divmod(maps.reshape(len(maps), -1).argmax(axis=1), maps.shape[2])
    return np.column_stack([columns, rows])


def _quarter(maps: Array, peaks: Array) -> Array:
    """A quarter of a cell from the highest response towards the second highest. Overwrites the peaks."""
    maps[np.arange(len(maps)), peaks[:, 1], peaks[:, 0]] = -np.inf
    towards = _peaks(maps) - peaks
    return peaks + 0.25 * towards / np.maximum(np.linalg.norm(towards, axis=1, keepdims=True), 1)


def _dark(maps: Array, peaks: Array) -> Array:
    """DARK: the top of the quadratic through the log of the 3x3 cells at the peak, exact for a Gaussian."""
    centres = peaks.clip(1, (maps.shape[2] - 2, maps.shape[1] - 2))
    x, y = centres.T[..., None, None]
    near = maps[np.arange(len(maps))[:, None, None], y + _NEAR[:, None], x + _NEAR]
    log = np.log(near.clip(1e-10, None), dtype=np.float64)
    dx, dy = (log[:, 1, 2] - log[:, 1, 0]) / 2, (log[:, 2, 1] - log[:, 0, 1]) / 2
    dxx = log[:, 1, 2] - 2 * log[:, 1, 1] + log[:, 1, 0]
    dyy = log[:, 2, 1] - 2 * log[:, 1, 1] + log[:, 0, 1]
    dxy = (log[:, 2, 2] - log[:, 2, 0] - log[:, 0, 2] + log[:, 0, 0]) / 4
    determinant = dxx * dyy - dxy * dxy
    has_top = (dxx < 0) & (determinant > 1e-12)
    step = np.column_stack([dxy * dy - dyy * dx, dxy * dx - dxx * dy])
    tops = centres + step / np.where(has_top, determinant, 1.0)[:, None]
    # Along a ridge the quadratic's top can lie far from any evidence.
    return np.where(has_top[:, None], tops.clip(peaks - 1, peaks + 1), peaks)
