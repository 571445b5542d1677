"""Which photos of one or several data sets are trained on, and which are validated on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from posekit.core.errors import PosekitError
from posekit.datasets.checks import ready_for_training
from posekit.datasets.dataset import Dataset, Split
from posekit.datasets.duplicates import copies
from posekit.datasets.subsets import select_photos, with_skeleton
from posekit.evaluation.held_out import SET_ASIDE, with_set_aside


class Divide(Protocol):
    def __call__(self, split: Split, share: float, /) -> tuple[Split, Split]: ...


@dataclass(frozen=True, eq=False)
class TrainingData:
    names: list[str]
    train: list[Split]
    """All on the first data set's skeleton."""
    repeats: list[int]
    scored: Dataset
    """The first data set, with any photos that were set aside as its "val"."""
    val_split: str
    notes: list[str]


def checked_dataset(dataset: Dataset, limit: int | None = None) -> Dataset:
    """Check it for training. With a `limit`, each split keeps that many photos, those with subjects first."""
    if limit is not None:
        dataset = replace(
            dataset, splits={name: _first(split, limit) for name, split in dataset.splits.items()}
        )
    return ready_for_training(dataset)


def combine(
    datasets: Sequence[Dataset],
    repeats: Sequence[int] | None,
    share: float | str,
    val_split: str | None,
    divide: Divide,
) -> TrainingData:
    """Mix checked data sets by joint name. A `share` of "auto" sets photos aside only if it must."""
    notes = [note for dataset in datasets for note in dataset.notes]
    first, chosen = _with_validation(datasets[0], share, val_split, divide, notes)
    if val_split and val_split != chosen:
        if val_split not in first.splits:
            raise PosekitError(
                f"data.split={val_split}, but {first.name} has only {' and '.join(first.splits)}."
            )
        # The name says whether val is the set's own.
        first, chosen = replace(datasets[0], splits=first.splits), val_split
    splits = [first.splits["train"], *(_unseen(dataset, first, notes) for dataset in datasets[1:])]
    train = [with_skeleton(split, first.skeleton) for split in splits]
    for dataset, split in zip(datasets[1:], train[1:], strict=True):
        if not split.known_joints.any():
            raise PosekitError(
                f"{dataset.name} shares no joint name with {first.name}, so they can't be mixed."
            )
        if not split.known_joints.all():
            notes.append(
                f"{dataset.name} labels {split.known_joints.sum()} of the {len(first.skeleton)} joints."
            )
    repeats = list(repeats or [1] * len(train))
    if len(repeats) != len(train):
        raise PosekitError(
            f"data.repeats={repeats} is for {len(repeats)} data sets, and there are {len(train)}. "
            f"Give each with --data, or add 'data.repeats={str([1] * len(train)).replace(' ', '')}'."
        )
    return TrainingData([dataset.name for dataset in datasets], train, repeats, first, chosen, notes)


def _first(split: Split, limit: int) -> Split:
    if split.posed_counts[:limit].any():
        return select_photos(split, slice(limit))
    return select_photos(split, np.sort(np.argsort(split.posed_counts == 0, kind="stable")[:limit]))


def _unseen(dataset: Dataset, first: Dataset, notes: list[str]) -> Split:
    """Give a further data set's training photos, without those that the first one holds out."""
    train = dataset.splits["train"]
    groups = copies(train, *(split for name, split in first.splits.items() if name != "train"))
    leaked = np.isin(groups[: len(train)], groups[len(train) :])
    if not leaked.any():
        return train
    if leaked.all():
        raise PosekitError(f"All of {dataset.name}'s photos are among those that {first.name} is scored on.")
    notes.append(f"Left out {leaked.sum()} photos of {dataset.name} that {first.name} holds out for scoring.")
    return select_photos(train, ~leaked)


def _with_validation(
    dataset: Dataset, share: float | str, val_split: str | None, divide: Divide, notes: list[str]
) -> tuple[Dataset, str]:
    if share == "auto" and "val" in dataset.splits:
        return dataset, "val"
    if share == "auto" and val_split == "test" and "test" in dataset.splits:
        return dataset, "test"
    if share == 0:
        return dataset, "train"
    train, val = divide(dataset.splits["train"], SET_ASIDE if share == "auto" else float(share))
    if not val.posed.any() or not train.posed.any():
        notes.append("Too few photos to set any aside, so the score is that of the training photos.")
        return dataset, "train"
    notes.append(f"{len(val)} of {dataset.name}'s training photos are set aside for validation.")
    return with_set_aside(dataset, train, val), "val"
