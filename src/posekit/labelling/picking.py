"""Choosing the pictures that are most worth a person's time: varied, unsure or jumpy, and new."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.stats import rankdata

from posekit.core.arrays import Array, Pixels
from posekit.core.geometry import box_centres, box_sizes
from posekit.labelling.drafts import Draft

THUMBNAIL_SIDE = 24
SAME_PICTURE = 0.6
"""Thumbnails that differ nowhere by more than this many grey levels, after a blur, show one picture."""


def thumbnail(image: Pixels) -> Array:
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
    return cv2.resize(grey, (THUMBNAIL_SIDE, THUMBNAIL_SIDE), interpolation=cv2.INTER_AREA).ravel()


def already_labelled(thumbnails: Array, labelled: Array) -> Array:
    """Say of each picture whether it is one of the labelled ones, even if that was saved as a JPEG."""
    return np.array(
        [(np.abs(labelled - own).max(axis=1) <= 2 * SAME_PICTURE).any() for own in thumbnails], bool
    )


def pick(
    count: int, thumbnails: Array, labelled: Array, drafts: Sequence[Draft] | None, clips: Array
) -> list[int]:
    """Choose pictures one by one, each time the one that best stands in for others that are still needed.

    A picture is needed as far as none like it is labelled, and the model does badly on it. Standing in for
    many keeps the choice off mere oddities. `clips` numbers each picture's video, with -1 for a photo.
    """
    centre = thumbnails.mean(axis=0)
    looks = thumbnails - centre
    spread = np.sqrt((looks**2).sum(axis=1).mean()) or 1.0
    between = _squared_distances(looks / spread, looks / spread)
    nearest = _squared_distances(looks / spread, (labelled - centre) / spread).min(
        axis=1, initial=between.max() + 1
    )
    need = np.ones(len(looks)) if drafts is None else _need(drafts, clips)
    available = ~already_labelled(thumbnails, labelled)
    chosen: list[int] = []
    while len(chosen) < count and available.any():
        gains = (np.maximum(nearest - between, 0) @ need) * need
        best = int(np.argmax(np.where(available, gains, -1)))
        chosen.append(best)
        available[best], nearest = False, np.minimum(nearest, between[best])
    return sorted(chosen)


def _squared_distances(first: Array, second: Array) -> Array:
    return ((first**2).sum(axis=1)[:, None] + (second**2).sum(axis=1) - 2 * first @ second.T).clip(min=0)


def _need(drafts: Sequence[Draft], clips: Array) -> Array:
    """Rank the pictures by the model's doubt and by its jumps, as weights from 0.5 to 1.5."""
    doubt = np.array([1 - draft.score.min() if len(draft) else 1.0 for draft in drafts])
    jumps = np.zeros(len(drafts))
    for at in range(1, len(drafts) - 1):
        if clips[at] >= 0 and clips[at - 1] == clips[at + 1]:
            jumps[at] = _jump(drafts[at - 1], drafts[at], drafts[at + 1])
    return 0.5 + (rankdata(doubt) + rankdata(jumps)) / (2 * len(drafts))


def _jump(before: Draft, now: Draft, after: Draft) -> float:
    """Measure how far a joint lies from the middle of its neighbours in time, in sizes of its subject."""
    if not len(before) == len(now) == len(after):
        return 1.0
    largest = 0.0
    for xy, visibility, box in zip(now.xy, now.visibility, now.boxes, strict=True):
        earlier, later = (
            own[np.linalg.norm(box_centres(own.boxes) - box_centres(box), axis=1).argmin(keepdims=True)]
            for own in (before, after)
        )
        seen = (visibility > 0) & (earlier.visibility[0] > 0) & (later.visibility[0] > 0)
        gaps = np.linalg.norm(xy - (earlier.xy[0] + later.xy[0]) / 2, axis=1)[seen]
        largest = max(largest, gaps.max(initial=0) / max(box_sizes(box).max(), 1))
    return largest
