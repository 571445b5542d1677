"""What a person looks like: the colour of each limb, which tells who has come out from behind whom."""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from posekit.core.arrays import Array, Pixels
from posekit.core.poses import Poses
from posekit.core.skeleton import Skeleton

_ALONG = np.linspace(0.1, 0.9, 6)
"""Where each edge is sampled."""
_LIGHTNESS_WEIGHT = 0.5
"""Shadows change a colour's lightness more than its hue."""
_TOLERANCE = 10.0
"""In CIELAB units."""


class Appearance(NamedTuple):
    """Of E kinds of limb. A left limb and its right one are one kind, since networks mistake them."""

    colours: Array
    """(..., E, 3)."""
    weights: Array
    """(..., E)."""


def appearances(image: Pixels, poses: Poses) -> Appearance:
    edges, kinds = _edges_and_kinds(poses.skeleton)
    ends = poses.xy[:, edges]
    points = ends[:, :, :1] + _ALONG[:, None] * (ends[:, :, 1:] - ends[:, :, :1])
    pixels = (points + 0.5).astype(int).clip(0, (image.shape[1] - 1, image.shape[0] - 1))
    samples = image[pixels[..., 1], pixels[..., 0]]
    lab = cv2.cvtColor(samples.reshape(1, -1, 3), cv2.COLOR_RGB2LAB).reshape(samples.shape)
    colours = lab.mean(axis=2) * (_LIGHTNESS_WEIGHT * 100 / 255, 1, 1)
    shares = kinds * poses.confidence[:, edges].prod(axis=-1)[:, None]
    weights = shares.sum(axis=-1)
    return Appearance(shares @ colours / np.maximum(weights, 1e-9)[..., None], weights)


def likeness(first: Appearance, second: Appearance) -> Array:
    """Compare every pair, (N, M), from 0 to 1. Without a limb in common the answer is 0.5."""
    squared = ((first.colours[:, None] - second.colours) ** 2).sum(axis=-1)
    weights = np.minimum(first.weights, 1)[:, None] * second.weights
    return ((weights / (1 + squared / _TOLERANCE**2)).sum(axis=-1) + 0.05) / (weights.sum(axis=-1) + 0.1)


def blended(old: Appearance, new: Appearance, kept: float) -> Appearance:
    """Average two appearances, after the old one's weights have faded to the share `kept`."""
    weights = kept * old.weights + new.weights
    share = new.weights / np.maximum(weights, 1e-9)
    return Appearance(old.colours + share[..., None] * (new.colours - old.colours), weights)


@cache
def _edges_and_kinds(skeleton: Skeleton) -> tuple[Array, Array]:
    """Give the edges (n, 2), and which of them are of each kind (E, n). Without edges, joints serve."""
    edges = np.array(skeleton.edges or [(joint, joint) for joint in range(len(skeleton))])
    unsided = np.sort(np.minimum(edges, skeleton.flip_index[edges]), axis=1)
    kinds, kind_of_edge = np.unique(unsided, axis=0, return_inverse=True)
    return edges, (np.arange(len(kinds))[:, None] == kind_of_edge.ravel()).astype(float)
