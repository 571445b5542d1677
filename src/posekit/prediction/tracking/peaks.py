"""The places where a network saw the joints of each left-right pair, for time to choose among."""

from typing import NamedTuple

import cv2
import numpy as np

from posekit.core.arrays import Array
from posekit.core.geometry import Size
from posekit.core.poses import Poses
from posekit.core.skeleton import Skeleton

PEAKS = 3
"""The left joint's best peak, the right joint's, and the best other peak of either."""
_SAME_PEAK = np.arange(-2, 3)
"""Cells around a peak that belong to it."""
_NEIGHBOURS = np.ones((3, 3), np.uint8)


class Peaks(NamedTuple):
    """Of P flip pairs. For several people, both arrays have one more axis in front."""

    xy: Array
    """(P, PEAKS, 2)."""
    strength: Array
    """(P, 2, PEAKS): the left joint's and the right joint's confidence at each peak."""


def pairs_of(skeleton: Skeleton) -> Array:
    return np.array(skeleton.flip_pairs, int).reshape(-1, 2)


def peaks_of_poses(poses: Poses) -> list[Peaks]:
    """Without heatmaps, a pair's only peaks are its two joints."""
    pairs = pairs_of(poses.skeleton)
    strength = poses.confidence[:, pairs, None] * np.eye(2, PEAKS)
    return list(map(Peaks, poses.xy[:, pairs[:, [0, 1, 0]]], strength))


def peaks_of_heatmaps(heatmaps: Array, xy: Array, confidence: Array, pairs: Array, crop: Size) -> Peaks:
    """Add a third peak to the joints `xy` that were decoded from `heatmaps`, all in the crops' pixels."""
    people, _, height, width = heatmaps.shape
    if not len(pairs):
        return Peaks(np.zeros((people, 0, PEAKS, 2)), np.zeros((people, 0, 2, PEAKS)))
    maps = heatmaps[:, pairs].reshape(-1, 2, height, width)
    each, stride, last = np.arange(len(maps)), crop[0] / width, (width - 1, height - 1)
    best = xy[:, pairs].reshape(-1, 2, 2)
    cells = ((best + 0.5) / stride).astype(int).clip(0, last)

    either = maps[:, 0] + maps[:, 1]
    stacked = either.reshape(-1, width)
    others = (stacked * (stacked == cv2.dilate(stacked, _NEIGHBOURS))).reshape(either.shape)
    around = (cells[:, :, None] + _SAME_PEAK[:, None]).clip(0, last)
    others[each[:, None, None, None], around[:, :, :, None, 1], around[:, :, None, :, 0]] = 0
    row, column = np.divmod(others.reshape(len(maps), -1).argmax(axis=1), width)
    third = np.stack([column, row], axis=-1)

    cells = np.concatenate([cells, third[:, None]], axis=1)
    strength = maps[each[:, None], :, cells[..., 1], cells[..., 0]].transpose(0, 2, 1).clip(0, 1)
    strength[:, :, 2] *= others[each, row, column, None] > 0
    strength[:, [0, 1], [0, 1]] = confidence[:, pairs].reshape(-1, 2)
    places = np.concatenate([best, ((_summit(either, third) + 0.5) * stride - 0.5)[:, None]], axis=1)
    return Peaks(places.reshape(people, -1, PEAKS, 2), strength.reshape(people, -1, 2, PEAKS))


def _summit(maps: Array, cells: Array) -> Array:
    """Give the top of the parabola through each cell and its two neighbours, along each axis."""
    steps = np.array([[0, 0], [-1, 0], [0, -1], [1, 0], [0, 1]])
    near = (cells[:, None] + steps).clip(0, (maps.shape[2] - 1, maps.shape[1] - 1))
    values = maps[np.arange(len(maps))[:, None], near[..., 1], near[..., 0]]
    middle, before, after = values[:, :1], values[:, 1:3], values[:, 3:]
    return cells + ((after - before) / np.maximum(2 * (2 * middle - before - after), 1e-6)).clip(-0.5, 0.5)
