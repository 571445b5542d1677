"""A run's identity: the settings that affect its weights. Logging, workers, devices and decoding don't."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from posekit.core.options import changed_values, checked_options
from posekit.datasets.subsets import fingerprint
from posekit.inference.model_files import BUNDLED, HUB_PREFIX
from posekit.lightning.options import OptimizerOptions
from posekit.lightning.start import file_fingerprint
from posekit.methods import plugins
from posekit.methods.registry import plugin_names
from posekit.sampling.augmentation import Augmentation
from posekit.training.config import flattened, plain
from posekit.training.instantiation import targets_in
from posekit.training.schema import trainer_arguments

if TYPE_CHECKING:
    from posekit.training.plan import Plan

_OBSERVING_ARGUMENTS = frozenset(
    {
        "strategy", "profiler", "detect_anomaly", "deterministic", "benchmark", "inference_mode",
        "log_every_n_steps", "enable_progress_bar", "enable_model_summary", "enable_checkpointing",
        "enable_autolog_hparams", "default_root_dir", "num_sanity_val_steps", "limit_val_batches",
        "limit_test_batches", "limit_predict_batches", "val_check_interval", "check_val_every_n_epoch",
    }
)  # fmt: skip
"""The Trainer's arguments that leave the weights alone. Any other counts, unless it has a neutral value."""
_NEUTRAL_ARGUMENTS = {
    "accumulate_grad_batches": 1,
    "sync_batchnorm": False,
    "overfit_batches": 0,
    "fast_dev_run": False,
}
"""The values at which these arguments of the Trainer do nothing."""
_OBSERVING_CALLBACKS = ("ModelCheckpoint", "Monitor", "ProgressBar", "ModelSummary")
"""The endings of the names of Lightning's callbacks that leave the weights alone."""
_LIBRARIES = ("torch", "pytorch_lightning", "posekit")
"""The packages whose source is no part of an identity, unlike that of a user's own code."""


def settings_of(plan: Plan) -> dict[str, Any]:
    """Return a run's identity as plain data. Any change to what this returns orphans stored runs."""
    config = plan.config
    spec = plan.spec
    options = {
        "architecture": spec.architecture,
        "loss": plain(config.model.loss),
        "optimizer": plain(config.optimizer),
        "augment": plain(config.augment),
    }
    schedule = [config.schedule.warmup, config.schedule.decay]
    if config.schedule.final:  # left out at its default, as in the runs that have no such option
        schedule.append(config.schedule.final)
    extensions = _extensions(plan)
    own_code = [name for name in targets_in(extensions) if name.partition(".")[0] not in _LIBRARIES]
    plugins.allow(own_code)
    settings = {
        "method": spec.method,
        "backbone": spec.backbone,
        "skeleton": digest(spec.skeleton.to_dict()),
        "size": spec.size,
        **effective_options(plan, options),
        "schedule": schedule,
        "length": asdict(plan.length),
        "batch_size": config.batch_size,
        "data": [fingerprint(split) for split in plan.data.train],
        "repeats": plan.data.repeats,
        # By name, like ImageNet's weights: an upgrade of posekit must not orphan a run.
        "init": "default" if plan.start.file in BUNDLED.values() else plan.start.fingerprint,
        "teacher": _teacher_identity(plan.teacher),
        "plugins": [plugins.source_fingerprint(name) for name in (*plugin_names(spec), *own_code)],
        "seed": config.seed,
        **extensions,
    }
    if plan.method.role == "refiner" and any(split.centres is not None for split in plan.data.train):
        # Crops from MPII's centres and scales give other weights than crops around the joints.
        settings["crops"] = "objpos and scale"
    return json.loads(json.dumps(settings))  # so that it compares equal to what run.json holds


def effective_options(plan: Plan, sections: dict[str, Any]) -> dict[str, Any]:
    """Reduce the sections of options to the values that have an effect and are not their defaults."""
    method = plan.method
    kinds = {
        "architecture": method.Architecture,
        "loss": method.Loss,
        "optimizer": OptimizerOptions,
        "augment": Augmentation,
    }
    return {
        name: changed_values(checked_options(kind, sections[name]), plan.unused_in(name))
        for name, kind in kinds.items()
    }


def differences(there: dict[str, Any], here: dict[str, Any]) -> list[str]:
    """Name each key in which two identities differ, with both values."""
    first, second = flattened(there), flattened(here)
    return [
        f"{key} ({first.get(key, 'the default')} there, {second.get(key, 'the default')} here)"
        for key in first | second
        if first.get(key) != second.get(key) or (key in first) != (key in second)
    ]


def digest(value: Any) -> str:
    """Return a short hash of plain data."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]


def _teacher_identity(teacher: Path | str | None) -> str | None:
    """Identify a bundled or Hugging Face Hub teacher by its name, and any other by its weights' files."""
    if isinstance(teacher, Path):
        return teacher.stem if teacher in BUNDLED.values() else file_fingerprint(teacher)
    if teacher is None or teacher.startswith(HUB_PREFIX):
        return teacher
    weight_files = sorted(Path(teacher).expanduser().glob("*.safetensors"))
    return digest([file_fingerprint(file) for file in weight_files])


def _extensions(plan: Plan) -> dict[str, Any]:
    """Return the Trainer's arguments, callbacks and criterion, as far as they can change the weights."""
    config = plan.config
    arguments = {
        name: value
        for name, value in trainer_arguments(config).items()
        if name not in _OBSERVING_ARGUMENTS and value is not None and value != _NEUTRAL_ARGUMENTS.get(name)
    }
    callbacks = [
        callback for callback in plain(config.callbacks).values() if callback and not _observes(callback)
    ]
    criterion = plain(config.model.criterion) if config.model.criterion else None
    found = {"trainer": arguments, "callbacks": callbacks, "criterion": criterion}
    return {name: value for name, value in found.items() if value}


def _observes(callback: dict[str, Any]) -> bool:
    """Say whether it is one of Lightning's callbacks that leave the weights alone."""
    target = str(callback.get("_target_"))
    return target.startswith("pytorch_lightning.") and target.endswith(_OBSERVING_CALLBACKS)
