"""Parts of a Split, and its identity."""

import hashlib
from dataclasses import replace
from typing import Any

import numpy as np

from posekit.core.arrays import Array
from posekit.core.skeleton import Skeleton
from posekit.datasets.dataset import Split
from posekit.datasets.kinship import clips, copies, digests, name_order

_PER_PHOTO = ("files", "photo_ids", "sizes")
_PER_PERSON = ("xy", "visibility", "boxes", "areas", "crowd", "head_sizes", "centres", "groups", "single")


def select_photos(split: Split, indices: Any) -> Split:
    """Those photos, in that order; `indices` is anything that indexes an array."""
    photos = np.arange(len(split))[np.asarray(indices, np.intp) if isinstance(indices, range) else indices]
    counts = np.diff(split.first_person)[photos]
    first_person = np.r_[0, counts.cumsum()]
    people = np.repeat(split.first_person[photos] - first_person[:-1], counts) + np.arange(first_person[-1])
    chosen = {
        name: values[rows]
        for names, rows in ((_PER_PHOTO, photos), (_PER_PERSON, people))
        for name in names
        if (values := getattr(split, name)) is not None
    }
    return replace(split, first_person=first_person, **chosen)


def with_skeleton(split: Split, skeleton: Skeleton) -> Split:
    """The same labels on another skeleton, matched by joint name."""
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
    )


def set_aside(split: Split, share: float) -> tuple[Split, Split]:
    """Train and val parts, the same on every run. Copies of a photo and frames of a clip stay together.

    Val is empty where all the photos are copies of one.
    """
    weights = split.posed_counts > 0
    wanted, most = max(1, round(share * weights.sum())), max(share, 0.5) * weights.sum()
    order, copy = name_order(split), copies(split)
    clip = clips(split, order, copy)

    sizes = np.bincount(clip, weights)
    in_name_order = np.array(list(dict.fromkeys(clip[order].tolist())), np.intp)
    shuffled = np.random.default_rng(0).permutation(in_name_order)
    aside = _take(clip, sizes, shuffled[sizes[shuffled] <= 2 * wanted], wanted, most)
    if weights[aside].sum() < wanted / 2:  # only long clips
        aside = _take(clip, sizes, shuffled[np.argsort(sizes[shuffled], kind="stable")], wanted, most)
    if weights[aside].sum() < wanted / 2:  # one clip is most of the data: cut it once, near its end
        from_the_end = np.array(list(dict.fromkeys(copy[order[::-1]].tolist())), np.intp)
        aside = _take(copy, np.bincount(copy, weights), from_the_end, wanted, most)
    return select_photos(split, ~aside), select_photos(split, aside)


def _take(group_of_photo: Array, sizes: Array, candidates: Array, wanted: int, most: float) -> Array:
    taken, total = [], 0
    for group in candidates.tolist():
        if total >= wanted:
            break
        if total + sizes[group] <= most:
            taken.append(group)
            total += sizes[group]
    return np.isin(group_of_photo, taken)


def fingerprint(split: Split) -> str:
    """Of the labels and the photos' bytes; moving the folder does not change it."""
    summary = hashlib.sha256(repr((split.skeleton, split.everyone_labelled)).encode())
    for name in ("first_person", "known_joints", *_PER_PERSON):
        if (values := getattr(split, name)) is not None:
            summary.update(values.tobytes())
    summary.update(digests(split).tobytes())
    return summary.hexdigest()[:16]
