"""Takes parts of a Split, and computes its fingerprint."""

import hashlib
from dataclasses import replace
from typing import Any

import numpy as np

from posekit.core.skeleton import Skeleton
from posekit.datasets.dataset import Split
from posekit.datasets.duplicates import digests

_PER_PHOTO = ("files", "photo_ids", "sizes")
# Stored runs know their data by a hash in this order. A new field goes last, and is None by default.
_PER_PERSON = (
    "xy", "visibility", "boxes", "areas", "crowd", "head_sizes", "centres", "groups", "single", "unsure",
)  # fmt: skip


def select_photos(split: Split, indices: Any) -> Split:
    """Returns those photos, in that order. `indices` is anything that indexes an array."""
    if isinstance(indices, range):
        indices = np.asarray(indices, np.intp)
    photos = np.arange(len(split))[indices]
    counts = np.diff(split.first_person)[photos]
    first_person = np.r_[0, counts.cumsum()]
    # A photo's people stay together, so their old and new indices all differ by the same offset.
    offsets = split.first_person[photos] - first_person[:-1]
    people = np.repeat(offsets, counts) + np.arange(first_person[-1])
    chosen = {}
    for names, rows in ((_PER_PHOTO, photos), (_PER_PERSON, people)):
        for name in names:
            values = getattr(split, name)
            if values is not None:
                chosen[name] = values[rows]
    return replace(split, first_person=first_person, **chosen)


def with_skeleton(split: Split, skeleton: Skeleton) -> Split:
    """Returns the same labels on another skeleton, matched by joint name."""
    if skeleton.names == split.skeleton.names:
        return replace(split, skeleton=skeleton)
    source = skeleton.positions_in(split.skeleton)
    known = (source >= 0) & split.known_joints[source]
    return replace(
        split,
        skeleton=skeleton,
        xy=split.xy[:, source] * known[:, None],
        visibility=split.visibility[:, source] * known,
        known_joints=known,
        unsure=None if split.unsure is None else split.unsure[:, source] & known,
    )


def fingerprint(split: Split) -> str:
    """Hashes the labels and the photos' bytes. Moving the folder does not change the result."""
    summary = hashlib.sha256(repr((split.skeleton, split.everyone_labelled)).encode())
    for name in ("first_person", "known_joints", *_PER_PERSON):
        values = getattr(split, name)
        if values is not None:
            summary.update(values.tobytes())
    summary.update(digests(split).tobytes())
    return summary.hexdigest()[:16]
