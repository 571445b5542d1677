"""The types and ranges of a config's values, checked before a run spends any time."""

import json
from dataclasses import fields
from functools import cache
from typing import Annotated, Any, Literal

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt, TypeAdapter, ValidationError

from posekit.core.errors import PosekitError
from posekit.methods.mpn.options import MpnArchitecture, MpnDecoding, MpnLoss
from posekit.methods.ppn.options import PpnArchitecture, PpnDecoding, PpnLoss
from posekit.sampling.augmentation import Augmentation
from posekit.training.config import flattened, plain

Auto = Literal["auto"]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]

_METHODS = {
    "ppn": {"architecture": PpnArchitecture, "loss": PpnLoss, "decoding": PpnDecoding},
    "mpn": {"architecture": MpnArchitecture, "loss": MpnLoss, "decoding": MpnDecoding},
}


class _Model(BaseModel):
    name: Annotated[str, Field(pattern=r"^[\w.-]+$")]
    method: Literal["ppn", "mpn"]
    architecture: dict[str, Any]
    loss: dict[str, Any]
    decoding: dict[str, Any]


class _Data(BaseModel):
    path: str | None
    metric: str | None
    split: Literal["train", "val", "test"] | None
    repeats: list[PositiveInt] | None
    set_aside: Auto | Annotated[float, Field(ge=0, lt=1)]
    limit: PositiveInt | None


class _Schedule(BaseModel):
    steps: PositiveInt | None
    epochs: Positive | None
    warmup: Share
    decay: Share


class _Optimizer(BaseModel):
    kind: Literal["muon", "adamw", "adam", "sgd"]
    lr: Positive
    weight_decay: NonNegative
    momentum: Annotated[float, Field(ge=0, lt=1)]
    backbone_lr: NonNegative
    early_lr: NonNegative
    frozen: Share
    clip: Positive | None
    average: bool


class _Trainer(BaseModel):
    accelerator: Literal["auto", "cuda", "gpu", "mps", "cpu"]
    devices: Auto | PositiveInt | Annotated[list[NonNegativeInt], Field(min_length=1)]
    nodes: PositiveInt
    parallel: Auto | PositiveInt
    precision: Literal["auto", "32-true", "bf16-mixed", "16-mixed", 32]
    cuda_graph: bool
    workers: Auto | NonNegativeInt
    memory_gb: NonNegative
    save_minutes: NonNegative
    validations: PositiveInt
    progress: bool


class _Logger(BaseModel):
    wandb: bool
    every: PositiveInt
    online: bool
    project: str
    entity: str | None


class _Config(BaseModel):
    model: _Model
    data: _Data
    schedule: _Schedule
    optimizer: _Optimizer
    trainer: _Trainer
    logger: _Logger
    augment: dict[str, Any]
    ablation: str
    seed: Annotated[int, Field(ge=0, lt=2**63)]
    backbone: str | None
    size: Auto | PositiveInt | tuple[PositiveInt, PositiveInt]
    init: str
    threshold: Auto | Share
    batch_size: PositiveInt
    steps: Positive | None
    epochs: Positive | None
    minutes: Positive | None


def checked(config: DictConfig) -> DictConfig:
    """A resolved copy, or a PosekitError that names the first wrong value."""
    try:
        values = plain(config)
    except OmegaConfBaseException as error:
        raise PosekitError(f"Bad override of {error.full_key}: {str(error).splitlines()[0]}") from error
    _check(_Config, values, "")
    model, zoom = values["model"], values["augment"].get("zoom")
    for section, kind in _METHODS[model["method"]].items():
        _check_options(kind, model[section], f"model.{section}.")
    _check_options(Augmentation, values["augment"], "augment.")
    if zoom is not None and not (len(zoom) == 2 and 0 < zoom[0] <= zoom[1]):
        raise PosekitError(f"augment.zoom={zoom} should be [least, most], both above 0.")
    if model["method"] == "ppn" and values["backbone"] is None:
        raise PosekitError("A PPN needs a backbone=, such as resnet18.")
    paper_parse = model["method"] == "ppn" and model["architecture"].get("links") != "vector"
    if values["ablation"] != "full" and not paper_parse:
        raise PosekitError(
            f"ablation={values['ablation']} changes the paper's parse, which only model=ppn uses."
        )
    return OmegaConf.create(values)


def _check_options(kind: Any, values: dict[str, Any], prefix: str) -> None:
    known = [field.name for field in fields(kind)]
    if unknown := [name for name in values if name not in known]:
        raise PosekitError(f"There is no setting {prefix}{unknown[0]}. Its section has {', '.join(known)}.")
    _check(kind, values, prefix)


def _check(kind: Any, values: dict[str, Any], prefix: str) -> None:
    try:
        # As JSON, where strictness lets a list be a tuple and 1 a float, but neither "1" nor true a number.
        _adapter(kind).validate_json(json.dumps(values), strict=True)
    except ValidationError as error:
        given = flattened(values)
        faults = [(".".join(map(str, fault["loc"])), fault["msg"]) for fault in error.errors()]
        key = next((name for name in given if f"{faults[0][0]}.".startswith(f"{name}.")), None)
        if key is None:
            raise PosekitError(f"{prefix}{faults[0][0]}: {faults[0][1].lower()}.") from error
        rules = (rule.partition(" should ")[2] for at, rule in faults if f"{at}.".startswith(f"{key}."))
        wanted = " or ".join(dict.fromkeys(rules)).replace(" or be ", " or ")
        raise PosekitError(f"{prefix}{key}={given[key]} should {wanted}.") from error


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
