"""The photos that a run trains and validates on."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from omegaconf import DictConfig

from posekit.core.errors import PosekitError
from posekit.datasets.checks import ready_for_training
from posekit.datasets.dataset import Dataset, Split
from posekit.datasets.duplicates import copies
from posekit.datasets.holdout import set_aside
from posekit.datasets.load import load_dataset
from posekit.datasets.subsets import select_photos, with_skeleton
from posekit.training.request import Request

SET_ASIDE = 0.1

_remembered: ContextVar[dict[tuple[Any, ...], Dataset]] = ContextVar("datasets")


@dataclass(frozen=True, eq=False)
class Sources:
    names: list[str]
    train: list[Split]
    """All on the first data set's skeleton."""
    repeats: list[int]
    scored: Dataset
    """The first data set. Its `scored_split` is logged, and never chooses anything."""
    scored_split: str
    notes: list[str]


@contextmanager
def remembering_datasets() -> Iterator[None]:
    """For the length of a sweep, each data set is read and checked once."""
    token = _remembered.set({})
    try:
        yield
    finally:
        _remembered.reset(token)


def read_sources(options: DictConfig, request: Request) -> Sources:
    datasets = [_read(path, options, request) for path in request.data or [_configured_path(options)]]
    notes = [note for dataset in datasets for note in dataset.notes]
    first, scored_split = _with_validation(datasets[0], options.set_aside, notes)
    if options.split and options.split != scored_split:
        if options.split not in first.splits:
            raise PosekitError(
                f"data.split={options.split}, but {first.name} has only {' and '.join(first.splits)}."
            )
        if options.split != "val":  # the name says whether val is the set's own
            first = replace(first, name=datasets[0].name)
        scored_split = options.split
    splits = [first.splits["train"], *(_unseen(dataset, first, notes) for dataset in datasets[1:])]
    train = [with_skeleton(split, first.skeleton) for split in splits]
    for dataset, split in zip(datasets[1:], train[1:], strict=True):
        if not split.known_joints.any():
            raise PosekitError(
                f"{dataset.name} shares no joint name with {first.name}, so they can't be mixed."
            )
        notes.append(f"{dataset.name} labels {split.known_joints.sum()} of the {len(first.skeleton)} joints.")
    repeats = list(options.repeats or [1] * len(train))
    if len(repeats) != len(train):
        raise PosekitError(
            f"data.repeats={repeats} is for {len(repeats)} data sets, and there are {len(train)}. "
            f"Give each with --data, or add 'data.repeats={str([1] * len(train)).replace(' ', '')}'."
        )
    return Sources([dataset.name for dataset in datasets], train, repeats, first, scored_split, notes)


def _configured_path(options: DictConfig) -> str:
    if options.path is None:
        raise PosekitError(
            "Name the labelled photos with `--data PATH`, or try generated ones with `data=figures`."
        )
    if options.published and not Path(options.path).exists():
        raise PosekitError(
            f"There is no folder {options.path}. The data set is published at {options.published}. "
            "Point to your copy with `--data PATH`."
        )
    return str(options.path)


def _read(path: str, options: DictConfig, request: Request) -> Dataset:
    remembered, key = _remembered.get({}), (path, options.limit)
    if key not in remembered:
        dataset = load_dataset(path, request.category, request.skeleton_file, request.bystanders)
        if options.limit is not None:
            first = slice(options.limit)
            dataset = replace(
                dataset, splits={name: select_photos(split, first) for name, split in dataset.splits.items()}
            )
        remembered[key] = ready_for_training(dataset)
    return remembered[key]


def _unseen(dataset: Dataset, first: Dataset, notes: list[str]) -> Split:
    """A further data set's training photos, without those that the first one holds out."""
    train = dataset.splits["train"]
    groups = copies(train, *(split for name, split in first.splits.items() if name != "train"))
    leaked = np.isin(groups[: len(train)], groups[len(train) :])
    if not leaked.any():
        return train
    if leaked.all():
        raise PosekitError(f"All of {dataset.name}'s photos are among those that {first.name} is scored on.")
    notes.append(f"Left out {leaked.sum()} photos of {dataset.name} that {first.name} holds out for scoring.")
    return select_photos(train, ~leaked)


def _with_validation(dataset: Dataset, share: float | str, notes: list[str]) -> tuple[Dataset, str]:
    held_out = [
        name for name in ("val", "test") if name in dataset.splits and dataset.splits[name].posed.any()
    ]
    if share == "auto" and held_out:
        return dataset, held_out[0]
    if share == 0:
        return dataset, "train"
    train, val = set_aside(dataset.splits["train"], SET_ASIDE if share == "auto" else float(share))
    if not val.posed.any() or not train.posed.any():
        notes.append("Too few photos to set any aside, so the score is that of the training photos.")
        return dataset, "train"
    notes.append(f"{len(val)} of {dataset.name}'s training photos are set aside for validation.")
    name = f"{dataset.name} (set aside from train)"
    return replace(dataset, name=name, splits=dataset.splits | {"train": train, "val": val}), "val"
