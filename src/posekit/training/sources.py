"""From a config and a command's paths to the photos that a run trains and validates on."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from omegaconf import DictConfig

from posekit.core.errors import PosekitError
from posekit.datasets.dataset import Dataset, Split
from posekit.datasets.holdout import set_aside
from posekit.datasets.load import load_dataset
from posekit.datasets.seen import on_record
from posekit.datasets.subsets import select_photos
from posekit.evaluation.held_out import SET_ASIDE
from posekit.lightning.start import own_model
from posekit.lightning.training_data import Divide, TrainingData, checked_dataset, combine
from posekit.training.instantiation import instantiated
from posekit.training.request import Request

_remembered: ContextVar[dict[tuple[Any, ...], Dataset]] = ContextVar("datasets")


@contextmanager
def remembering_datasets() -> Iterator[None]:
    """Within the block, each data set is read and checked once."""
    token = _remembered.set(_remembered.get({}))
    try:
        yield
    finally:
        _remembered.reset(token)


def read_sources(config: DictConfig, request: Request, divide: Divide | None = None) -> TrainingData:
    """Read and check a job's data sets, and choose the photos to train and to validate on.

    `divide` replaces the usual way of setting photos aside.
    """
    options = config.data
    sources = request.data or [_configured(options)]
    datasets = [_read(source, options, request) for source in sources]
    share, split = _validation_choice(config, request, datasets[0])
    if divide is None:
        start = own_model(request.init or config.init)
        divide = partial(_set_aside_unseen, start.training_photos if start else None)
    return combine(datasets, options.repeats, share, split, divide)


def _validation_choice(
    config: DictConfig, request: Request, dataset: Dataset
) -> tuple[float | str, str | None]:
    """Return the share to set aside and the split to validate on, so that test photos choose nothing."""
    share = config.data.set_aside
    split = config.data.split
    only_test = "test" in dataset.splits and "val" not in dataset.splits
    scores_test_photos = bool(dataset.benchmark) or only_test or split == "test"
    if request.tuning or (_watches_score(config) and scores_test_photos):
        if share == 0 or split not in (None, "val"):
            raise PosekitError(
                "Here the score chooses the result, so it must come from set-aside training photos. "
                "Leave data.split out, and keep data.set_aside above 0."
            )
        share = SET_ASIDE if share == "auto" else share
    elif share == "auto" and only_test:
        share = 0
        split = split or "test"
    return share, split


def _set_aside_unseen(seen: str | None, split: Split, share: float) -> tuple[Split, Split]:
    """Set photos aside, but leave in training any that the starting model has trained on.

    `seen` is that model's record of its photos. If it has trained on all of them, they stay set aside.
    """
    train, val = set_aside(split, share)
    unseen = val.files[~on_record(val, seen or "")]
    if len(unseen) in (0, len(val)):
        return train, val
    aside = np.isin(split.files, unseen)
    return select_photos(split, ~aside), select_photos(split, aside)


def _watches_score(config: DictConfig) -> bool:
    """Say whether a callback, such as EarlyStopping, acts on the validation."""
    return any(
        callback and str(callback.get("monitor")).startswith("val/") for callback in config.callbacks.values()
    )


def _configured(options: DictConfig) -> str | DictConfig:
    """Return the config's own data source, for a command without `--data`."""
    if options.source is not None:
        return options.source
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


def _read(source: str | Dataset | DictConfig, options: DictConfig, request: Request) -> Dataset:
    remembered = _remembered.get({})
    key = (source, options.limit)
    if key not in remembered:
        if isinstance(source, str):
            dataset = load_dataset(source, request.category, request.skeleton_file, request.bystanders)
        elif isinstance(source, Dataset):
            dataset = source
        else:
            dataset = instantiated(source, "data.source", Dataset)
        remembered[key] = checked_dataset(dataset, options.limit)
    return remembered[key]
