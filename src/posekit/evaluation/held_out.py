"""Which photos a model is scored on by default, and which of them it has trained on."""

from dataclasses import replace

import numpy as np

from posekit.core.arrays import Array
from posekit.core.spec import ModelSpec
from posekit.datasets import format1
from posekit.datasets.dataset import Dataset, Split
from posekit.datasets.holdout import set_aside
from posekit.datasets.seen import on_record, photo_record
from posekit.datasets.subsets import select_photos
from posekit.evaluation.cases import choose_split
from posekit.inference.estimator import Estimator

SET_ASIDE = 0.1
"""The share of the training photos that is validated on where a data set has no others."""


def with_set_aside(dataset: Dataset, train: Split, val: Split) -> Dataset:
    splits = dataset.splits | {"train": train, "val": val}
    return replace(dataset, name=f"{dataset.name} (set aside from train)", splits=splits, benchmark=None)


def photos_to_score(dataset: Dataset, split_name: str | None, estimator: Estimator) -> tuple[Dataset, str]:
    """Choose the split. Data with only one gets a "val", the default for a model that trained on it."""
    if len(dataset.splits) > 1 or split_name not in (None, "val") or split_name in dataset.splits:
        return dataset, choose_split(dataset, split_name)
    ((only_name, whole),) = dataset.splits.items()
    seen = seen_photos(dataset, whole, estimator)
    if split_name is None and not seen.any():
        return dataset, only_name
    train, val = set_aside(whole, SET_ASIDE)
    if split_name is None and (seen.mean() < 0.5 or seen_photos(dataset, val, estimator).any()):
        train, val = select_photos(whole, seen), select_photos(whole, ~seen)  # the run divided them otherwise
    if not val.posed.any():
        return dataset, choose_split(dataset, split_name)
    return with_set_aside(dataset, train, val), "val"


def seen_photos(dataset: Dataset, photos: Split, estimator: Estimator) -> Array:
    """Say of each of these photos of the data set whether any stage has trained on it."""
    seen = np.zeros(len(photos), bool)
    for stage in estimator.stages:
        if record := stage.spec.training_photos or _format1_record(dataset, stage.spec):
            seen |= on_record(photos, record)
    return seen


def _format1_record(dataset: Dataset, spec: ModelSpec) -> str | None:
    """Such a model knows only the names of its data sets, so this divides them as its run did by default."""
    if dataset.name not in spec.training_data:
        return None
    if len(dataset.splits) == 1:
        (whole,) = dataset.splits.values()
        return photo_record([format1.set_aside(whole, SET_ASIDE)[0]])
    return photo_record([dataset.splits["train"]]) if "train" in dataset.splits else None
