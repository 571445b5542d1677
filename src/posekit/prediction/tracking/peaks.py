"""Finds candidate positions for each left-right pair of keypoints, among which `limb_paths` chooses."""

from typing import NamedTuple

import cv2
import numpy as np

from posekit.core.arrays import Array
from posekit.core.geometry import Size
from posekit.core.poses import Poses
from posekit.core.skeleton import Skeleton

PEAKS = 3
"""The candidates of a pair: the left heatmap's best peak, the right one's, and the best other peak."""
_SAME_PEAK_OFFSETS = np.arange(-2, 3)
"""Heatmap cells at these offsets from a peak, along each axis, count as part of it."""
_NEIGHBOURHOOD = np.ones((3, 3), np.uint8)
"""A peak is a cell that is the highest in this window."""


class Peaks(NamedTuple):
    """The candidate positions for each of a person's P left-right pairs of keypoints.

    For several people, both arrays have one more axis in front.
    """

    xy: Array
    """The positions, (P, PEAKS, 2)."""
    confidence: Array
    """The left and the right keypoint's confidence at each position, (P, 2, PEAKS)."""


def pairs_of(skeleton: Skeleton) -> Array:
    """Return the keypoint indices of the skeleton's flip pairs, (P, 2)."""
    return np.array(skeleton.flip_pairs, int).reshape(-1, 2)


def peaks_of_poses(poses: Poses) -> list[Peaks]:
    """Return each person's peaks where there are no heatmaps, so a pair's only peaks are its two keypoints.

    The third peak is a placeholder with a confidence of 0.
    """
    pairs = pairs_of(poses.skeleton)
    xy = poses.xy[:, pairs[:, [0, 1, 0]]]
    confidence = poses.confidence[:, pairs, None] * np.eye(2, PEAKS)
    return list(map(Peaks, xy, confidence, strict=True))


def peaks_of_heatmaps(heatmaps: Array, xy: Array, confidence: Array, pairs: Array, crop: Size) -> Peaks:
    """Return the peaks of N people: each pair's two decoded keypoints, and the best other peak.

    `xy` (N, K, 2) and `confidence` (N, K) were decoded from `heatmaps` (N, K, H, W). All positions are in
    the pixels of the crops, whose size is `crop`.
    """
    people, _, height, width = heatmaps.shape
    if not len(pairs):
        return Peaks(np.zeros((people, 0, PEAKS, 2)), np.zeros((people, 0, 2, PEAKS)))
    # From here on, the first axis runs over every pair of every person.
    maps = heatmaps[:, pairs].reshape(-1, 2, height, width)
    pair_index = np.arange(len(maps))
    stride = crop[0] / width
    decoded_xy = xy[:, pairs].reshape(-1, 2, 2)
    decoded_cells = ((decoded_xy + 0.5) / stride).astype(int).clip(0, (width - 1, height - 1))

    both_sides = maps[:, 0] + maps[:, 1]
    third_cell, has_third = _best_other_peak(both_sides, decoded_cells, pair_index)
    third_xy = (_subpixel_position(both_sides, third_cell) + 0.5) * stride - 0.5
    peak_xy = np.concatenate([decoded_xy, third_xy[:, None]], axis=1)

    cells = np.concatenate([decoded_cells, third_cell[:, None]], axis=1)
    peak_confidence = maps[pair_index[:, None], :, cells[..., 1], cells[..., 0]].transpose(0, 2, 1).clip(0, 1)
    peak_confidence[:, :, 2] *= has_third
    # At its own peak, each keypoint keeps the confidence that the decoder gave it.
    peak_confidence[:, [0, 1], [0, 1]] = confidence[:, pairs].reshape(-1, 2)
    return Peaks(peak_xy.reshape(people, -1, PEAKS, 2), peak_confidence.reshape(people, -1, 2, PEAKS))


def _best_other_peak(maps: Array, known_cells: Array, map_index: Array) -> tuple[Array, Array]:
    """Find the highest local maximum of each of M maps, away from its two `known_cells`, (M, 2, 2).

    Returns its cell as x and y, (M, 2), and whether there is one, (M, 1). `map_index` is `arange(M)`.
    """
    _, height, width = maps.shape
    stacked = maps.reshape(-1, width)  # one tall picture, so that a single call dilates every map
    is_maximum = stacked == cv2.dilate(stacked, _NEIGHBOURHOOD)
    maxima = (stacked * is_maximum).reshape(maps.shape)
    near_known = (known_cells[:, :, None] + _SAME_PEAK_OFFSETS[:, None]).clip(0, (width - 1, height - 1))
    maxima[map_index[:, None, None, None], near_known[:, :, :, None, 1], near_known[:, :, None, :, 0]] = 0
    row, column = np.divmod(maxima.reshape(len(maps), -1).argmax(axis=1), width)
    return np.stack([column, row], axis=-1), maxima[map_index, row, column, None] > 0


def _subpixel_position(maps: Array, cells: Array) -> Array:
    """Refine one cell of each map to the top of the parabola through it and its neighbours, on each axis."""
    steps = np.array([[0, 0], [-1, 0], [0, -1], [1, 0], [0, 1]])
    near = (cells[:, None] + steps).clip(0, (maps.shape[2] - 1, maps.shape[1] - 1))
    values = maps[np.arange(len(maps))[:, None], near[..., 1], near[..., 0]]
    middle = values[:, :1]
    before = values[:, 1:3]
    after = values[:, 3:]
    curvature = 2 * middle - before - after
    return cells + ((after - before) / np.maximum(2 * curvature, 1e-6)).clip(-0.5, 0.5)
