"""`posekit.train`: one run, from Python or from the command."""

from __future__ import annotations  # `inspect.signature` would fail on the TYPE_CHECKING imports

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from posekit.core.errors import PosekitError
from posekit.datasets.dataset import Dataset
from posekit.inference.model_files import Model
from posekit.methods.plugins import dotted_name
from posekit.training.config import asks_for_sweep, compose_config, flattened, key_of, plain
from posekit.training.request import Request
from posekit.training.schema import checked

if TYPE_CHECKING:
    from posekit.training.run import Run

Source = str | os.PathLike[str] | Dataset


def train(
    data: Source | Sequence[Source] = (),
    overrides: str | Sequence[str] | Mapping[str, Any] = (),
    out: str | Path | None = None,
    init: Model | None = None,
    fresh: bool = False,
    *,
    teacher: Model | None = None,
    category: str | None = None,
    skeleton: str | Path | None = None,
    bystanders: bool = False,
    trust: str | Sequence[str] = (),
    config_dir: str | Path | None = None,
    **settings: Any,
) -> Run:
    """Do what `posekit train` does, as in `train("my_photos", minutes=20, optimizer={"lr": 0.01})`.

    `data` is a path or a `Dataset`, or a list of them. Settings come as keywords, as a dict with nested
    or dotted keys, or as Hydra's strings, such as `["minutes=20"]`.
    """
    sources = [data] if isinstance(data, str | os.PathLike | Dataset) else data
    given = _as_overrides(overrides) if isinstance(overrides, Mapping) else _strings(overrides)
    request = Request(
        data=tuple(source if isinstance(source, Dataset) else os.fspath(source) for source in sources),
        out=None if out is None else Path(out),
        init=None if init is None else os.fspath(init),
        teacher=None if teacher is None else os.fspath(teacher),
        fresh=fresh,
        category=category,
        skeleton_file=None if skeleton is None else Path(skeleton),
        bystanders=bystanders,
        trust=_strings(trust),
        overrides=(*given, *_as_overrides(settings)),
        config_dir=None if config_dir is None else Path(config_dir),
    )
    if asks_for_sweep(request.overrides, request.config_dir):
        raise PosekitError("This config is a sweep. Run it with `posekit.training.sweep.run_sweep`.")
    return run_single(request)


def run_single(request: Request) -> Run:
    """Compose the config of one job, and run it."""
    # The config is checked before PyTorch is imported, so that a typing mistake is reported at once.
    config = checked(compose_config(request.overrides, request.config_dir), request.overrides)
    # An ablation that changes only the decoding shares its run, whose checkpoint must not keep it.
    unablated = [override for override in request.overrides if key_of(override) != "ablation"]
    if len(unablated) < len(request.overrides):
        stored = compose_config(unablated, request.config_dir).model.decoding
        request = replace(request, stored_decoding=plain(stored))

    from posekit.training.run import run_training

    return run_training(config, request)


def _strings(values: str | Sequence[str]) -> tuple[str, ...]:
    return (values,) if isinstance(values, str) else tuple(values)


def _as_overrides(settings: Mapping[str, Any]) -> tuple[str, ...]:
    """Write settings as Hydra overrides. Keys that a config may lack, such as a Trainer's, get a "+"."""
    may_be_new = ("trainer.", "callbacks.", "model.", "data.source")
    overrides = []
    for key, value in flattened(settings).items():
        prefix = "+" if key.startswith(may_be_new) else ""
        overrides.append(f"{prefix}{key}={_in_grammar(value)}")
    return tuple(overrides)


def _in_grammar(value: Any) -> str:
    """Write a Python value in the grammar of Hydra's overrides."""
    value = dotted_name(value)
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_in_grammar, value))}]"
    if isinstance(value, str | os.PathLike):
        text = os.fspath(value)
        if text.isascii() and text.replace(".", "_").isidentifier():
            return text
        escaped = text.replace("'", "\\'")
        return f"'{escaped}'"
    if hasattr(value, "item"):  # a NumPy or PyTorch number
        value = value.item()
    return json.dumps(value)
