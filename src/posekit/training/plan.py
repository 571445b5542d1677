"""All that a run will do, worked out and checked before it spends any time."""

import hashlib
import json
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from omegaconf import DictConfig, OmegaConf

from posekit.core.errors import PosekitError
from posekit.core.spec import ModelSpec
from posekit.datasets.subsets import fingerprint
from posekit.inference.model_files import resolve_model
from posekit.methods import plugins
from posekit.methods.backbone import needs_fixed_size
from posekit.sampling.augmentation import Augmentation
from posekit.sampling.crops import Crops
from posekit.sampling.samples import Samples
from posekit.sampling.scenes import Scenes
from posekit.training.fitting import input_size, run_length
from posekit.training.request import Request
from posekit.training.schedule import Length
from posekit.training.sources import Sources, read_sources
from posekit.training.start import Start, choose_start, file_fingerprint

DEFAULT_THRESHOLD = 0.3


@dataclass(frozen=True, eq=False)
class Plan:
    config: DictConfig
    sources: Sources
    spec: ModelSpec
    samples: Samples
    length: Length
    start: Start
    teacher: Path | None

    @cached_property
    def settings(self) -> dict[str, Any]:
        """What affects the weights. Logging, workers, devices and decoding don't."""
        config, spec = self.config, self.spec
        settings = {
            "method": spec.method,
            "backbone": spec.backbone,
            "architecture": spec.architecture,
            "skeleton": _digest(spec.skeleton.to_dict()),
            "size": spec.size,
            "loss": plain(config.model.loss),
            "optimizer": plain(config.optimizer),
            "augment": plain(config.augment),
            "schedule": [config.schedule.warmup, config.schedule.decay],
            "length": asdict(self.length),
            "batch_size": config.batch_size,
            "data": [fingerprint(split) for split in self.sources.train],
            "repeats": self.sources.repeats,
            "init": self.start.fingerprint,
            "teacher": self.teacher and file_fingerprint(self.teacher),
            "plugins": [plugins.source_fingerprint(name) for name in plugin_names(spec)],
            "seed": config.seed,
        }
        return json.loads(json.dumps(settings))

    @property
    def identity(self) -> str:
        return _digest(self.settings)

    @property
    def variant(self) -> str:
        """The same for runs that differ only in their seed."""
        return f"{self.config.model.name}-{_digest(self.settings | {'seed': None})}"


def plan_run(config: DictConfig, request: Request) -> Plan:
    if not isinstance(config.batch_size, int) or config.batch_size < 1:
        raise PosekitError(f"batch_size must be a positive whole number, and is {config.batch_size!r}.")
    sources = read_sources(config.data, request)
    spec = ModelSpec(
        method=config.model.method,
        backbone=config.backbone,
        architecture=plain(config.model.architecture),
        decoding=plain(config.model.decoding),
        skeleton=sources.scored.skeleton,
        size=input_size(config, sources.train[0]),
        threshold=DEFAULT_THRESHOLD if config.threshold == "auto" else float(config.threshold),
        fixed_size=config.backbone is not None and needs_fixed_size(config.backbone),
        training_data=sources.names,
    )
    plugins.allow([*request.trust, *plugin_names(spec)])  # naming one in an override is the user's leave
    kind = Scenes if spec.method == "ppn" else Crops
    samples = kind(sources.train, sources.repeats, spec.size, Augmentation(**plain(config.augment)), config.seed)
    if request.teacher and spec.method != "mpn":
        raise PosekitError("Only an MPN can learn from a --teacher.")
    return Plan(
        config=config,
        sources=sources,
        spec=spec,
        samples=samples,
        length=run_length(config, len(samples.items)),
        start=choose_start(request.init or config.init, spec),
        teacher=resolve_model(request.teacher, "refiner") if request.teacher else None,
    )


def plugin_names(spec: ModelSpec) -> list[str]:
    attention = spec.architecture.get("attention", "")
    return [attention] if "." in attention else []


def plain(node: DictConfig) -> dict[str, Any]:
    return cast(dict[str, Any], OmegaConf.to_container(node, resolve=True))


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]
