"""All that a run will do, worked out and checked before it spends any time."""

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from posekit.core.errors import PosekitError
from posekit.core.spec import ModelSpec
from posekit.datasets.subsets import fingerprint
from posekit.evaluation.cases import cases_of
from posekit.inference.model_files import BUNDLED, CHECKPOINT, resolve_model
from posekit.methods import plugins
from posekit.methods.backbone import needs_fixed_size
from posekit.metrics.measure import checked_metric
from posekit.sampling.augmentation import Augmentation
from posekit.sampling.crops import Crops
from posekit.sampling.samples import Samples
from posekit.sampling.scenes import Scenes
from posekit.training.config import plain
from posekit.training.fitting import input_size, run_length
from posekit.training.records import Scoring
from posekit.training.request import Request
from posekit.training.schedule import Length
from posekit.training.sources import Sources, read_sources
from posekit.training.start import Start, choose_start, file_fingerprint

DEFAULT_THRESHOLD = 0.4


@dataclass(frozen=True, eq=False)
class Plan:
    config: DictConfig
    request: Request
    sources: Sources
    spec: ModelSpec
    samples: Samples
    length: Length
    start: Start
    teacher: Path | None
    scoring: Scoring
    trusted: list[str]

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
            # By name, like ImageNet's weights: an upgrade of posekit must not orphan a run.
            "init": "default" if self.start.file in BUNDLED.values() else self.start.fingerprint,
            "teacher": self.teacher and file_fingerprint(self.teacher),
            "plugins": [plugins.source_fingerprint(name) for name in plugin_names(spec)],
            "seed": config.seed,
        }
        return json.loads(json.dumps(settings))

    @property
    def variant(self) -> str:
        """The same for runs that differ only in their seed."""
        return f"{self.config.model.name}-{_digest(self.settings | {'seed': None})}"

    @property
    def folder(self) -> Path:
        return self.request.folder(f"{self.variant}-seed{self.config.seed}")

    @property
    def learns_from(self) -> list[Path]:
        """The model files that it starts from or is taught by, resolved."""
        return [file.resolve() for file in (self.start.file, self.teacher) if file]

    @cached_property
    def scored_fingerprint(self) -> str:
        return fingerprint(self.sources.scored.splits[self.scoring.split])

    @property
    def scoring_name(self) -> str:
        return _digest(asdict(self.scoring))

    @property
    def group(self) -> str:
        """The same for jobs whose scores may be averaged."""
        data, scoring = self.config.data, self.scoring
        parts = [self.variant, scoring.ablation, data.metric, data.split]
        if scoring.decoding != self.spec.decoding:
            parts.append(_digest(scoring.decoding))
        return "-".join(part for part in parts if part not in (None, "full"))


def plan_run(config: DictConfig, request: Request) -> Plan:
    """`config` has been through `schema.checked`."""
    sources = read_sources(config.data, request)
    metric = checked_metric(config.data.metric or sources.scored.metric)
    cases_of(sources.scored.splits[sources.scored_split], metric)  # better to fail now than after training
    scoring = Scoring(config.ablation, plain(config.model.decoding), metric, sources.scored_split)
    spec = ModelSpec(
        method=config.model.method,
        backbone=config.backbone,
        architecture=plain(config.model.architecture),
        decoding=request.stored_decoding or scoring.decoding,
        skeleton=sources.scored.skeleton,
        size=input_size(config, sources.train[0]),
        threshold=DEFAULT_THRESHOLD if config.threshold == "auto" else float(config.threshold),
        fixed_size=config.backbone is not None and needs_fixed_size(config.backbone),
        training_data=sources.names,
    )
    trusted = [*request.trust, *plugin_names(spec)]  # naming one in an override is the user's leave
    plugins.allow(trusted)
    kind = Scenes if spec.method == "ppn" else Crops
    augmentation = Augmentation(**plain(config.augment))
    if spec.fixed_size:
        augmentation = replace(augmentation, crop=max(spec.size))
    samples = kind(sources.train, sources.repeats, spec.size, augmentation, config.seed)
    if request.teacher and spec.method != "mpn":
        raise PosekitError("Only an MPN can learn from a --teacher.")
    plan = Plan(
        config=config,
        request=request,
        sources=sources,
        spec=spec,
        samples=samples,
        length=run_length(config, len(samples.items)),
        start=choose_start(request.init or config.init, spec),
        teacher=resolve_model(request.teacher, "refiner") if request.teacher else None,
        scoring=scoring,
        trusted=trusted,
    )
    own = (plan.folder / CHECKPOINT).resolve()
    if own in plan.learns_from:
        raise PosekitError(f"The run would overwrite {own}, which it learns from. Choose another --out.")
    return plan


def plugin_names(spec: ModelSpec) -> list[str]:
    attention = spec.architecture.get("attention", "")
    return [attention] * ("." in attention) + [str(spec.backbone)] * plugins.names_class(spec.backbone)


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]
