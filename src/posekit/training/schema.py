"""The types and ranges of a config's values, checked before a run spends any time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from posekit.core.errors import PosekitError
from posekit.core.options import (
    Auto,
    Count,
    Limits,
    NonNegative,
    Positive,
    PositiveCount,
    Share,
    checked_options,
    option_names,
    option_values,
)
from posekit.lightning.options import OptimizerOptions, Schedule
from posekit.methods import plugins
from posekit.methods.registry import method_named
from posekit.sampling.augmentation import Augmentation
from posekit.sampling.auto import auto_options
from posekit.training.ablations import require_fitting_ablations
from posekit.training.config import plain

Section = dict[str, Any]


@dataclass(frozen=True)
class _Config:
    model: Section
    data: Section
    schedule: Section
    optimizer: Section
    augment: Section
    trainer: Section
    logger: Section
    callbacks: dict[str, Section | None]
    ablation: str
    seed: Annotated[int, Limits(ge=0, lt=2**63)]
    backbone: str | None
    size: Auto | PositiveCount | tuple[PositiveCount, PositiveCount]
    init: str
    threshold: Auto | Share
    batch_size: PositiveCount
    steps: Positive | None
    epochs: Positive | None
    minutes: Positive | None


@dataclass(frozen=True)
class _Model:
    name: Annotated[str, Limits(pattern=r"^[\w.-]+$")]
    method: str
    architecture: Section
    loss: Section
    decoding: Section
    criterion: Section | None


@dataclass(frozen=True)
class _Data:
    path: str | None
    source: Section | None
    published: str | None
    metric: str | None
    split: Literal["train", "val", "test"] | None
    repeats: list[PositiveCount] | None
    set_aside: Auto | Annotated[float, Limits(ge=0, lt=1)]
    limit: PositiveCount | None


@dataclass(frozen=True)
class _Schedule(Schedule):
    steps: PositiveCount | None
    epochs: Positive | None


@dataclass(frozen=True)
class TrainerOptions:
    """posekit's own keys of `trainer`. Any other is an argument of Lightning's Trainer."""

    accelerator: Literal["auto", "cuda", "gpu", "mps", "cpu"]
    devices: Auto | PositiveCount | Annotated[list[Count], Limits(min_length=1)]
    nodes: PositiveCount
    parallel: Auto | PositiveCount
    precision: Literal["auto", "32-true", "bf16-mixed", "16-mixed", 32]
    compile: bool
    cuda_graph: bool
    workers: Auto | Count
    memory_gb: Auto | NonNegative
    save_minutes: NonNegative
    validations: PositiveCount
    progress: bool


@dataclass(frozen=True)
class _Logger:
    wandb: bool
    tensorboard: bool
    every: PositiveCount
    online: bool
    project: str
    entity: str | None
    name: str | None
    tags: list[str]
    log_model: bool


_SECTIONS = {
    "model": _Model,
    "data": _Data,
    "schedule": _Schedule,
    "optimizer": OptimizerOptions,
    "augment": Augmentation,
    "logger": _Logger,
}
_TRAINER_LENGTHS = {"max_steps": "steps", "max_epochs": "epochs"}


def checked(config: DictConfig, overrides: Sequence[str] = ()) -> DictConfig:
    """Check a config, and return a resolved copy with all defaults filled in and 1 and 1.0 made alike.

    An error names the first wrong value. The `overrides` that made the config only improve that message.
    """
    try:
        values = plain(config)
    except OmegaConfBaseException as error:
        raise PosekitError(f"Bad override of {error.full_key}: {str(error).splitlines()[0]}") from error
    _move_lengths(values)
    values = option_values(checked_options(_Config, values))
    _check_sections(values)
    _check_method_options(values["model"], overrides)
    return OmegaConf.create(values)


def _check_sections(values: dict[str, Any]) -> None:
    """Check and complete, in place, the sections that are the same for every method."""
    # Augmentations that are "auto" get their values later, from the data.
    automatic = auto_options(values["augment"])
    values["augment"] = {name: value for name, value in values["augment"].items() if name not in automatic}
    for name, kind in _SECTIONS.items():
        values[name] = option_values(checked_options(kind, values[name], f"{name}."))
    values["augment"] |= automatic
    own = {
        name: values["trainer"][name] for name in option_names(TrainerOptions) if name in values["trainer"]
    }
    values["trainer"] |= option_values(checked_options(TrainerOptions, own, "trainer."))


def _check_method_options(model: Section, overrides: Sequence[str]) -> None:
    """Check and complete, in place, the model's architecture, loss and decoding."""
    if plugins.names_class(model["method"]):
        plugins.allow([model["method"]])  # the user composed this config, which is consent enough
    method = method_named(model["method"])
    kinds = {"architecture": method.Architecture, "loss": method.Loss, "decoding": method.Decoding}
    for name, kind in kinds.items():
        try:
            model[name] = option_values(checked_options(kind, model[name], f"model.{name}."))
        except PosekitError as error:
            require_fitting_ablations(overrides, model["name"], method)
            raise PosekitError(f"{error} The model is {model['name']}; model= chooses another.") from error


def trainer_arguments(config: DictConfig) -> dict[str, Any]:
    """Return the keys of `trainer` that go to Lightning as they are."""
    own = option_names(TrainerOptions)
    return {name: value for name, value in plain(config.trainer).items() if name not in own}


def _move_lengths(values: dict[str, Any]) -> None:
    """Turn `trainer.max_steps` and `trainer.max_epochs` into posekit's `steps` and `epochs`, in place."""
    for argument, key in _TRAINER_LENGTHS.items():
        if argument in values["trainer"]:
            if values[key] is not None:
                raise PosekitError(f"Give the run's length once, not as {key} and trainer.{argument}.")
            values[key] = values["trainer"].pop(argument)
    if "max_time" in values["trainer"]:
        raise PosekitError(
            "Give the time as minutes=, which counts across resumes, in place of trainer.max_time."
        )
