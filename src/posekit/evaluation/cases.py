"""What a metric scores: which split, and whether its cases are photos, groups or single people."""

from dataclasses import replace

import numpy as np

from posekit.core.arrays import Array
from posekit.core.errors import PosekitError
from posekit.core.subjects import subject_nouns
from posekit.datasets.dataset import Dataset, Split
from posekit.datasets.subsets import select_photos

MPII_METRICS = ("mpii-ap", "pckh")
_OFFICIAL_COCO = {"train": 118_287, "val": 5_000}


def choose_split(dataset: Dataset, name: str | None) -> str:
    if name is None:
        return next((name for name in ("val", "test") if name in dataset.splits), next(iter(dataset.splits)))
    if name not in dataset.splits:
        raise PosekitError(f"{dataset.name} has no split {name!r}. It has: {', '.join(dataset.splits)}.")
    return name


def cases_of(split: Split, metric: str) -> Split:
    """The split as the metric sees it: on MPII, each group or single person is a photo of its own."""
    if metric not in MPII_METRICS:
        return split
    if metric == "pckh" and split.single is not None and split.single.any():
        people = np.flatnonzero(split.single)
        return _regrouped(split, people, np.arange(len(people)))
    if metric == "mpii-ap" and split.groups is not None and (split.groups >= 0).any():
        people = np.flatnonzero(split.groups >= 0)
        keys = split.photo_of_person[people] * (int(split.groups.max()) + 1) + split.groups[people]
        order = np.argsort(keys, kind="stable")
        return _regrouped(split, people[order], np.unique(keys[order], return_index=True)[1])
    needs = "single people" if metric == "pckh" else "groups, from groups_v12.mat beside the release file"
    raise PosekitError(f"The metric {metric} needs MPII's {needs}, and this split has none. Choose another.")


def describe_cases(dataset: Dataset, split_name: str, cases: Split, metric: str) -> str:
    photos = len(np.unique(cases.photo_ids))
    people = f"{cases.posed.sum()} {subject_nouns(dataset.subject)[1]}"
    counts = f"{len(cases)} groups, {people}" if metric == "mpii-ap" else people
    pooled = f", {len(dataset.category_ids)} categories pooled" if len(dataset.category_ids) > 1 else ""
    return f"{_title(dataset, split_name, cases)} ({photos} photos, {counts}{pooled})"


def _title(dataset: Dataset, split_name: str, cases: Split) -> str:
    if dataset.benchmark != "COCO":
        return f"{dataset.name}, {split_name} split"
    is_whole = len(cases) == _OFFICIAL_COCO.get(split_name)
    return f"COCO {split_name}2017" if is_whole else f"COCO subset, {split_name} split"


def _regrouped(split: Split, people: Array, starts: Array) -> Split:
    """Only these people, with a new photo beginning at each of `starts`."""
    apart = _with_photos(split, split.photo_of_person, np.arange(len(split.xy) + 1))
    return _with_photos(select_photos(apart, people), starts, np.append(starts, len(people)))


def _with_photos(split: Split, photos: Array, first_person: Array) -> Split:
    files, ids, sizes = split.files[photos], split.photo_ids[photos], split.sizes[photos]
    return replace(split, files=files, photo_ids=ids, sizes=sizes, first_person=first_person)
