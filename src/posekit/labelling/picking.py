"""Chooses which pictures to label: varied ones, unlike those labelled, on which the model does badly."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.stats import rankdata

from posekit.core.arrays import Array, Pixels
from posekit.core.geometry import box_centres, box_sizes
from posekit.labelling.drafts import Draft

THUMBNAIL_SIDE = 24
"""Pictures are compared as grey squares of this many pixels a side."""
SAME_PICTURE_TOLERANCE = 1.2
"""Two thumbnails show the same picture if no pixel differs by more than this many grey levels."""
NO_CLIP = -1
"""The clip number of a photo, which belongs to no video."""


def thumbnail(image: Pixels) -> Array:
    """Shrink a picture to a small grey square, flattened to a vector."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
    return cv2.resize(grey, (THUMBNAIL_SIDE, THUMBNAIL_SIDE), interpolation=cv2.INTER_AREA).ravel()


def already_labelled(thumbnails: Array, labelled: Array) -> Array:
    """Say for each picture whether it is one of the labelled ones, even if that was saved as a JPEG."""
    is_labelled = np.zeros(len(thumbnails), bool)
    for index, pixels in enumerate(thumbnails):
        largest_differences = np.abs(labelled - pixels).max(axis=1)
        is_labelled[index] = (largest_differences <= SAME_PICTURE_TOLERANCE).any()
    return is_labelled


def pick(
    count: int, thumbnails: Array, labelled: Array, drafts: Sequence[Draft] | None, clips: Array
) -> list[int]:
    """Choose up to `count` pictures by greedy facility location, and return their indices in order.

    Each pick is the one that most reduces the pictures' distances to their nearest labelled or picked one.
    That favours a picture which represents many others over an outlier. Given the model's `drafts`, the
    pictures on which it does badly weigh more.

    `labelled` holds the thumbnails of the labelled pictures. `clips` numbers each picture's video, with
    NO_CLIP for a photo.
    """
    mean = thumbnails.mean(axis=0)
    centred = thumbnails - mean
    spread = np.sqrt((centred**2).sum(axis=1).mean())
    if spread == 0:  # all the pictures are the same
        spread = 1.0
    features = centred / spread
    distances = _squared_distances(features, features)
    distances_to_labelled = _squared_distances(features, (labelled - mean) / spread)
    nearest = distances_to_labelled.min(axis=1, initial=distances.max() + 1)

    weights = np.ones(len(features)) if drafts is None else _difficulty(drafts, clips)
    available = ~already_labelled(thumbnails, labelled)
    chosen: list[int] = []
    while len(chosen) < count and available.any():
        reductions = np.maximum(nearest - distances, 0)  # (candidates, pictures)
        gains = (reductions @ weights) * weights
        best = int(np.argmax(np.where(available, gains, -1)))
        chosen.append(best)
        available[best] = False
        nearest = np.minimum(nearest, distances[best])
    return sorted(chosen)


def _squared_distances(first: Array, second: Array) -> Array:
    return ((first**2).sum(axis=1)[:, None] + (second**2).sum(axis=1) - 2 * first @ second.T).clip(min=0)


def _difficulty(drafts: Sequence[Draft], clips: Array) -> Array:
    """Weight the pictures from 0.5 to 1.5, by their ranks in low scores and in keypoints that jump."""
    uncertainty = np.array([1 - draft.score.min() if len(draft) else 1.0 for draft in drafts])
    jumps = np.zeros(len(drafts))
    for index in range(1, len(drafts) - 1):
        if clips[index] != NO_CLIP and clips[index - 1] == clips[index + 1]:
            jumps[index] = _largest_jump(drafts[index - 1], drafts[index], drafts[index + 1])
    return 0.5 + (rankdata(uncertainty) + rankdata(jumps)) / (2 * len(drafts))


def _largest_jump(before: Draft, now: Draft, after: Draft) -> float:
    """Return the furthest that a keypoint lies from midway between its positions before and after.

    The distance is a share of its subject's size. A change in the number of subjects counts as 1.
    """
    if not len(before) == len(now) == len(after):
        return 1.0
    largest = 0.0
    for xy, visibility, box in zip(now.xy, now.visibility, now.boxes, strict=True):
        earlier = _nearest_subject(before, box)
        later = _nearest_subject(after, box)
        seen = (visibility > 0) & (before.visibility[earlier] > 0) & (after.visibility[later] > 0)
        midway = (before.xy[earlier] + after.xy[later]) / 2
        distances = np.linalg.norm(xy - midway, axis=1)[seen]
        size = max(box_sizes(box).max(), 1)
        largest = max(largest, distances.max(initial=0) / size)
    return largest


def _nearest_subject(draft: Draft, box: Array) -> int:
    return int(np.linalg.norm(box_centres(draft.boxes) - box_centres(box), axis=1).argmin())
