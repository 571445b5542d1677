"""Which photos of one or several data sets are trained on, and which are validated on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from posekit.core.errors import PosekitError
from posekit.core.words import counted
from posekit.datasets.checks import ready_for_training
from posekit.datasets.dataset import Dataset, Split
from posekit.datasets.duplicates import copies
from posekit.datasets.subsets import select_photos, with_skeleton
from posekit.evaluation.held_out import SET_ASIDE, with_set_aside


class Divide(Protocol):
    """A function that divides a split into photos to train on and a `share` to validate on."""

    def __call__(self, split: Split, share: float, /) -> tuple[Split, Split]: ...


@dataclass(frozen=True, eq=False)
class TrainingData:
    """The photos that a run trains on, and the data set that it is scored on."""

    names: list[str]
    train: list[Split]
    """Each data set's training photos, converted to the first data set's skeleton."""
    repeats: list[int]
    """How often an epoch shows each data set."""
    scored: Dataset
    """The first data set, with any photos that were set aside as its "val"."""
    val_split: str
    """The name of the split of `scored` that is validated on."""
    notes: list[str]
    """What the user should be told about the data."""


def checked_dataset(dataset: Dataset, limit: int | None = None) -> Dataset:
    """Check a data set for training. With a `limit`, each split keeps at most that many photos."""
    if limit is not None:
        splits = {name: _first_photos(split, limit) for name, split in dataset.splits.items()}
        dataset = replace(dataset, splits=splits)
    return ready_for_training(dataset)


def combine(
    datasets: Sequence[Dataset],
    repeats: Sequence[int] | None,
    share: float | str,
    val_split: str | None,
    divide: Divide,
) -> TrainingData:
    """Mix checked data sets by joint name, and choose the photos of the first to validate on.

    `share` of its training photos is set aside for that. "auto" sets none aside if it has a "val" split.
    `val_split` names a split to validate on instead.
    """
    notes = [note for dataset in datasets for note in dataset.notes]
    first, chosen = _with_validation(datasets[0], share, val_split, divide, notes)
    if val_split and val_split != chosen:
        if val_split not in first.splits:
            raise PosekitError(
                f"data.split={val_split}, but {first.name} has only {' and '.join(first.splits)}."
            )
        # Take the original name back, since "set aside from train" is true only of a score on "val".
        first = replace(datasets[0], splits=first.splits)
        chosen = val_split
    if chosen == "train":
        notes.append(
            f"The score is that of {first.name}'s training photos, so it overstates the accuracy on new ones."
        )
    splits = [first.splits["train"], *(_without_held_out(dataset, first, notes) for dataset in datasets[1:])]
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
    names = [dataset.name for dataset in datasets]
    return TrainingData(names, train, _checked_repeats(repeats, len(train)), first, chosen, notes)


def _checked_repeats(repeats: Sequence[int] | None, dataset_count: int) -> list[int]:
    if not repeats:
        return [1] * dataset_count
    if len(repeats) != dataset_count:
        once_each = ",".join(["1"] * dataset_count)
        raise PosekitError(
            f"data.repeats={list(repeats)} is for {counted(len(repeats), 'data set')}, and the run has "
            f"{dataset_count}. Give each with --data, or add 'data.repeats=[{once_each}]'."
        )
    return list(repeats)


def _first_photos(split: Split, limit: int) -> Split:
    """Keep the first `limit` photos. If none of those has a labelled subject, prefer photos that do."""
    if split.posed_counts[:limit].any():
        return select_photos(split, slice(limit))
    labelled_first = np.argsort(split.posed_counts == 0, kind="stable")
    return select_photos(split, np.sort(labelled_first[:limit]))


def _without_held_out(dataset: Dataset, first: Dataset, notes: list[str]) -> Split:
    """Return a further data set's training photos, without copies of the first one's val and test photos."""
    train = dataset.splits["train"]
    groups = copies(train, *(split for name, split in first.splits.items() if name != "train"))
    leaked = np.isin(groups[: len(train)], groups[len(train) :])
    if not leaked.any():
        return train
    if leaked.all():
        raise PosekitError(f"All of {dataset.name}'s photos are among those that {first.name} is scored on.")
    left_out = counted(int(leaked.sum()), "photo")
    notes.append(f"Left out {left_out} of {dataset.name} that {first.name} holds out for scoring.")
    return select_photos(train, ~leaked)


def _with_validation(
    dataset: Dataset, share: float | str, val_split: str | None, divide: Divide, notes: list[str]
) -> tuple[Dataset, str]:
    """Return the data set, with any photos set aside as its "val", and the split to validate on."""
    if share in ("auto", 0) and "val" in dataset.splits:
        return dataset, "val"
    if share == "auto" and val_split == "test" and "test" in dataset.splits:
        return dataset, "test"
    if share == 0:
        return dataset, "train"
    train, val = divide(dataset.splits["train"], SET_ASIDE if share == "auto" else float(share))
    if not val.posed.any() or not train.posed.any():
        notes.append(f"{dataset.name} has too few photos to set any aside for validation.")
        return dataset, "train"
    verb = "is" if len(val) == 1 else "are"
    notes.append(f"{len(val)} of {dataset.name}'s training photos {verb} set aside for validation.")
    return with_set_aside(dataset, train, val), "val"
