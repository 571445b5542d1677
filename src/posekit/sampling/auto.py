"""What `auto` means for an augmentation option: a value that suits the labels."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from posekit.core.geometry import SIZE_MULTIPLE, Size, box_sizes
from posekit.datasets.dataset import Split

AUTO = "auto"
AUTO_OPTIONS = ("any_angle", "crop")
ALIGNED = 0.55
"""Subjects whose axes agree less than this, from 0 to 1, lie every way. COCO's people have about 0.75."""
ROOM = 1.8
"""A crop's side, in lengths of a large subject."""
SMALLEST_CROP, WORTHWHILE_CROP = 128, 0.5
"""A crop is used where it has at most this share of the whole picture's pixels."""


def auto_options(augment: Mapping[str, Any]) -> dict[str, str]:
    return {name: AUTO for name in AUTO_OPTIONS if augment.get(name) == AUTO}


def resolve_auto(augment: Mapping[str, Any], split: Split, size: Size) -> dict[str, Any]:
    resolved = dict(augment)
    if augment.get("any_angle") == AUTO:
        resolved["any_angle"] = float(axis_agreement(split) < ALIGNED)
    if augment.get("crop") == AUTO:
        is_free = not (augment.get("person_size") or augment.get("mosaic"))
        resolved["crop"] = _crop_side(split, max(size)) if is_free else None
    return resolved


def axis_agreement(split: Split) -> float:
    """Give 1 if all bodies lie along one axis, whichever way they face, and near 0 if they lie every way."""
    labelled = split.visibility[split.posed] > 0
    points = split.xy[split.posed] @ np.array([1, 1j])
    centres = (points * labelled).sum(axis=1, keepdims=True) / labelled.sum(axis=1, keepdims=True)
    offsets = (points - centres) * labelled
    # Squaring doubles each angle, so that the two ends of a body add up. A round body adds little.
    axes = (offsets**2).sum(axis=1) / np.maximum((abs(offsets) ** 2).sum(axis=1), 1e-9)
    return float(abs(axes.sum()) / abs(axes).sum()) if abs(axes).mean() > 0.2 else 1.0


def _crop_side(split: Split, side: int) -> int | None:
    """Small subjects are learnt sooner from crops around them, and at the same resolution."""
    photos = split.sizes[split.photo_of_person[split.posed]]
    zooms = side / photos.max(axis=1)
    length = np.quantile(box_sizes(split.boxes[split.posed]).max(axis=1) * zooms, 0.9)
    crop = max(SMALLEST_CROP, SIZE_MULTIPLE * math.ceil(ROOM * length / SIZE_MULTIPLE))
    return crop if crop**2 <= WORTHWHILE_CROP * np.median(photos.prod(axis=1) * zooms**2) else None
