"""Describes a person by the colour of each limb, to re-identify them after an occlusion."""

from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from posekit.core.arrays import Array, Pixels
from posekit.core.poses import Poses
from posekit.core.skeleton import Skeleton

_SAMPLE_POSITIONS = np.linspace(0.1, 0.9, 6)
"""Where the colour is sampled along each edge of the skeleton, as shares of its length."""
_LIGHTNESS_WEIGHT = 0.5
"""Lightness counts for less than hue, because shadows change it more."""
_LAB_SCALE = (_LIGHTNESS_WEIGHT * 100 / 255, 1, 1)
"""The factor on each CIELAB channel. OpenCV stretches lightness from 0-100 to 0-255."""
_COLOUR_TOLERANCE = 10.0
"""The distance in CIELAB units at which two colours have a similarity of 0.5."""
_PRIOR_WEIGHT = 0.1
"""The weight of a neutral similarity of 0.5, which decides when two people have no seen limb in common."""


class Appearance(NamedTuple):
    """The mean colour of each of E kinds of limb, for one person or, with a leading axis, for several.

    A left limb and its right partner are one kind, since networks confuse them.
    """

    colours: Array
    """The colours in CIELAB, (..., E, 3)."""
    weights: Array
    """How much confidence lies behind each colour, (..., E). It is 0 for a limb that was not seen."""


def appearances(image: Pixels, poses: Poses) -> Appearance:
    """Sample each person's limb colours from the picture."""
    edges, kinds = _edges_and_kinds(poses.skeleton)
    ends = poses.xy[:, edges]
    points = ends[:, :, :1] + _SAMPLE_POSITIONS[:, None] * (ends[:, :, 1:] - ends[:, :, :1])
    pixels = (points + 0.5).astype(int).clip(0, (image.shape[1] - 1, image.shape[0] - 1))
    samples = image[pixels[..., 1], pixels[..., 0]]
    lab = cv2.cvtColor(samples.reshape(1, -1, 3), cv2.COLOR_RGB2LAB).reshape(samples.shape)
    edge_colours = lab.mean(axis=2) * _LAB_SCALE
    edge_confidence = poses.confidence[:, edges].prod(axis=-1)
    edge_weights = kinds * edge_confidence[:, None]  # (people, kinds, edges)
    weights = edge_weights.sum(axis=-1)
    return Appearance(edge_weights @ edge_colours / np.maximum(weights, 1e-9)[..., None], weights)


def appearance_similarity(tracks: Appearance, detections: Appearance) -> Array:
    """Compare T tracks with N detections, giving (T, N) from 0 to 1. With no limb in common it is 0.5."""
    squared_distance = ((tracks.colours[:, None] - detections.colours) ** 2).sum(axis=-1)
    # A track's weights add up over its frames, so they are capped.
    weights = np.minimum(tracks.weights, 1)[:, None] * detections.weights
    agreement = (weights / (1 + squared_distance / _COLOUR_TOLERANCE**2)).sum(axis=-1)
    return (agreement + 0.5 * _PRIOR_WEIGHT) / (weights.sum(axis=-1) + _PRIOR_WEIGHT)


def blended(old: Appearance, new: Appearance, decay: float) -> Appearance:
    """Return the weighted mean of two appearances, after multiplying the old one's weights by `decay`."""
    weights = decay * old.weights + new.weights
    share = new.weights / np.maximum(weights, 1e-9)
    return Appearance(old.colours + share[..., None] * (new.colours - old.colours), weights)


@cache
def _edges_and_kinds(skeleton: Skeleton) -> tuple[Array, Array]:
    """Return the skeleton's edges, (n, 2), and a 0/1 matrix of which edges are of each kind, (E, n)."""
    if skeleton.edges:
        edges = np.array(skeleton.edges)
    else:  # edges of no length, so that the colours are sampled at the keypoints
        edges = np.array([(joint, joint) for joint in range(len(skeleton))])
    without_sides = np.sort(np.minimum(edges, skeleton.flip_index[edges]), axis=1)
    kinds, kind_of_edge = np.unique(without_sides, axis=0, return_inverse=True)
    return edges, (np.arange(len(kinds))[:, None] == kind_of_edge.ravel()).astype(float)
