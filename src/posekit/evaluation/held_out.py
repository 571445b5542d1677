"""Chooses the photos that a model is scored on by default, and finds out which of them it has trained on."""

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
"""The share of the training photos that is held out for validation, if a data set has no other split."""


def with_set_aside(dataset: Dataset, train: Split, val: Split) -> Dataset:
    """Return the data set with these two splits, and a name that says `val` was set aside from training."""
    splits = dataset.splits | {"train": train, "val": val}
    return replace(dataset, name=f"{dataset.name} (set aside from train)", splits=splits, benchmark=None)


def photos_to_score(dataset: Dataset, split_name: str | None, estimator: Estimator) -> tuple[Dataset, str]:
    """Choose the split to score, and return a data set that has it, with its name.

    If the data has only one split, a "val" is set aside from it when that is asked for, or by default when
    the model has trained on these photos.
    """
    if len(dataset.splits) > 1 or split_name not in (None, "val") or split_name in dataset.splits:
        return dataset, choose_split(dataset, split_name)
    ((only_name, whole),) = dataset.splits.items()
    seen = seen_photos(dataset, whole, estimator)
    if split_name is None and not seen.any():
        return dataset, only_name
    train, val = set_aside(whole, SET_ASIDE)
    if split_name is None and (seen.mean() < 0.5 or seen_photos(dataset, val, estimator).any()):
        # The model's run divided the photos in another way, so all those that it has not seen are scored.
        train = select_photos(whole, seen)
        val = select_photos(whole, ~seen)
    if not val.posed.any():
        return dataset, choose_split(dataset, split_name)
    return with_set_aside(dataset, train, val), "val"


def seen_photos(dataset: Dataset, photos: Split, estimator: Estimator) -> Array:
    """Say for each of these photos of the data set whether any stage of the model has trained on it."""
    seen = np.zeros(len(photos), bool)
    for stage in estimator.stages:
        record = stage.spec.training_photos
        if not record:
            record = _format1_record(dataset, stage.spec)
        if record:
            seen |= on_record(photos, record)
    return seen


def _format1_record(dataset: Dataset, spec: ModelSpec) -> str | None:
    """Reconstruct the record of training photos for a model of format 1, which stores only data sets' names.

    It assumes that the run divided the photos in the default way.
    """
    if dataset.name not in spec.training_data:
        return None
    if len(dataset.splits) == 1:
        (whole,) = dataset.splits.values()
        train, _ = format1.set_aside(whole, SET_ASIDE)
        return photo_record([train])
    return photo_record([dataset.splits["train"]]) if "train" in dataset.splits else None
