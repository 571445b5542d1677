"""Chooses values that suit the labels for the augmentation options that are set to `auto`."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from posekit.core.geometry import SIZE_MULTIPLE, Size, box_sizes
from posekit.datasets.dataset import Split

AUTO = "auto"
AUTO_OPTIONS = ("any_angle", "crop")
ALIGNED = 0.55
"""Below this `axis_agreement`, subjects are rotated by any angle. COCO's people have about 0.75."""
LEAST_ELONGATION = 0.2
"""Subjects that are on average less elongated than this, from 0 for round to 1 for a line, have no axis."""
CROP_PER_SUBJECT = 1.8
"""A crop's side is this many times the length of a large subject."""
LARGE_SUBJECT_QUANTILE = 0.9
SMALLEST_CROP = 128
WORTHWHILE_CROP = 0.5
"""A crop is used only if it has at most this share of the whole picture's pixels."""


def auto_options(augment: Mapping[str, Any]) -> dict[str, str]:
    """Return the options that are set to `auto`."""
    return {name: AUTO for name in AUTO_OPTIONS if augment.get(name) == AUTO}


def resolve_auto(augment: Mapping[str, Any], split: Split, size: Size) -> dict[str, Any]:
    """Return a copy of the options in which each `auto` is replaced by a value that suits the split."""
    resolved = dict(augment)
    if augment.get("any_angle") == AUTO:
        resolved["any_angle"] = 1.0 if axis_agreement(split) < ALIGNED else 0.0
    if augment.get("crop") == AUTO:
        if augment.get("person_size") or augment.get("mosaic"):  # these do their own framing
            resolved["crop"] = None
        else:
            resolved["crop"] = _crop_side(split, max(size))
    return resolved


def axis_agreement(split: Split) -> float:
    """Measure how well the subjects' long axes line up, whichever way along them the subjects face.

    It is 1 if all are parallel or the subjects are round, and near 0 if they lie in every direction.
    """
    labelled = split.visibility[split.posed] > 0
    points = split.xy[split.posed] @ np.array([1, 1j])  # as complex numbers, x + iy
    centres = (points * labelled).sum(axis=1, keepdims=True) / labelled.sum(axis=1, keepdims=True)
    offsets = (points - centres) * labelled
    # Squaring doubles each angle, so that the two ends of a body add up. A round body adds little.
    axes = (offsets**2).sum(axis=1) / np.maximum((abs(offsets) ** 2).sum(axis=1), 1e-9)
    elongations = abs(axes)
    if elongations.mean() > LEAST_ELONGATION:
        return float(abs(axes.sum()) / elongations.sum())
    return 1.0


def _crop_side(split: Split, side: int) -> int | None:
    """Return the side of a square training crop, or None if a crop would save too little.

    Subjects that are small in their photos are learnt sooner from crops around them, at the same resolution.
    """
    photo_sizes = split.sizes[split.photo_of_person[split.posed]]
    zooms = side / photo_sizes.max(axis=1)
    length = np.quantile(box_sizes(split.boxes[split.posed]).max(axis=1) * zooms, LARGE_SUBJECT_QUANTILE)
    crop = max(SMALLEST_CROP, SIZE_MULTIPLE * math.ceil(CROP_PER_SUBJECT * length / SIZE_MULTIPLE))
    whole_picture_pixels = np.median(photo_sizes.prod(axis=1) * zooms**2)
    return crop if crop**2 <= WORTHWHILE_CROP * whole_picture_pixels else None
