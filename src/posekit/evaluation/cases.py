"""Chooses the split to score, divides it into cases, and describes them.

A *case* is what a metric scores as one picture: a photo or, on MPII, one group or one single person.
"""

from dataclasses import replace

import numpy as np

from posekit.core.arrays import Array
from posekit.core.errors import PosekitError
from posekit.core.subjects import subject_nouns
from posekit.datasets.dataset import Dataset, Split
from posekit.datasets.subsets import select_photos

MPII_METRICS = ("mpii-ap", "pckh")
_OFFICIAL_COCO_PHOTOS = {"train": 118_287, "val": 5_000}


def choose_split(dataset: Dataset, name: str | None) -> str:
    """Check that the named split exists. Without a name, choose "val", else "test", else the first."""
    if name is None:
        for preferred in ("val", "test"):
            if preferred in dataset.splits:
                return preferred
        return next(iter(dataset.splits))
    if name not in dataset.splits:
        raise PosekitError(f"{dataset.name} has no split {name!r}. It has: {', '.join(dataset.splits)}.")
    return name


def cases_of(split: Split, metric: str) -> Split:
    """Return the split with a photo for each case. On MPII, a photo recurs for each group or person."""
    if metric not in MPII_METRICS:
        return split
    if metric == "pckh" and split.single is not None and split.single.any():
        people = np.flatnonzero(split.single)
        return _regrouped(split, people, np.arange(len(people)))
    if metric == "mpii-ap" and split.groups is not None and (split.groups >= 0).any():
        people = np.flatnonzero(split.groups >= 0)
        # Groups are numbered within their photo, so the key combines both numbers.
        keys = split.photo_of_person[people] * (int(split.groups.max()) + 1) + split.groups[people]
        order = np.argsort(keys, kind="stable")
        _, group_starts = np.unique(keys[order], return_index=True)
        return _regrouped(split, people[order], group_starts)
    needs = "single people" if metric == "pckh" else "groups, from groups_v12.mat beside the release file"
    raise PosekitError(
        f"The metric {metric} needs MPII's {needs}, and this split has none. Choose another with --metric."
    )


def describe_cases(dataset: Dataset, split_name: str, cases: Split, metric: str) -> str:
    """Say what was scored, as in "COCO subset, val split (264 photos, 609 people)"."""
    counts = [protocol_count(len(np.unique(cases.photo_ids)), "photo", "photos")]
    if metric == "mpii-ap":
        counts.append(protocol_count(len(cases), "group", "groups"))
    counts.append(protocol_count(int(cases.posed.sum()), *subject_nouns(dataset.subject)))
    if len(dataset.category_ids) > 1:
        counts.append(f"{len(dataset.category_ids)} categories pooled")
    return f"{_title(dataset, split_name, cases)} ({', '.join(counts)})"


def protocol_count(count: int, singular: str, plural: str) -> str:
    """Write a count with its noun, for a score's protocol.

    Unlike `counted`, it has no thousands separator, because protocols are compared with stored ones.
    """
    return f"{count} {singular if count == 1 else plural}"


def _title(dataset: Dataset, split_name: str, cases: Split) -> str:
    if dataset.benchmark != "COCO":
        return f"{dataset.name}, {split_name} split"
    is_whole = len(cases) == _OFFICIAL_COCO_PHOTOS.get(split_name)
    return f"COCO {split_name}2017" if is_whole else f"COCO subset, {split_name} split"


def _regrouped(split: Split, people: Array, starts: Array) -> Split:
    """Keep only these people, and begin a new photo at each of `starts`, which are positions in `people`."""
    photo_per_person = _with_photos(split, split.photo_of_person, np.arange(len(split.xy) + 1))
    chosen = select_photos(photo_per_person, people)
    return _with_photos(chosen, starts, np.append(starts, len(people)))


def _with_photos(split: Split, photos: Array, first_person: Array) -> Split:
    """Divide the same people among these photos, as `first_person` says."""
    return replace(
        split,
        files=split.files[photos],
        photo_ids=split.photo_ids[photos],
        sizes=split.sizes[photos],
        first_person=first_person,
    )
