"""A run's plan: everything that it will do, worked out and checked before training starts."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from posekit.core.errors import PosekitError
from posekit.core.options import changed_values, checked_options, option_values
from posekit.core.spec import ModelSpec
from posekit.datasets.subsets import fingerprint
from posekit.evaluation.cases import cases_of
from posekit.evaluation.protocols import ablation_changes
from posekit.inference.model_files import CHECKPOINT, is_hub_model, resolve_model
from posekit.lightning.specs import model_spec
from posekit.lightning.start import Start, choose_start, own_model
from posekit.lightning.training_data import TrainingData
from posekit.methods import plugins
from posekit.methods.method import Method
from posekit.methods.registry import method_named, plugin_names
from posekit.metrics.measure import checked_metric
from posekit.sampling.augmentation import Augmentation
from posekit.sampling.auto import resolve_auto
from posekit.sampling.samples import Samples
from posekit.training.config import key_of, plain
from posekit.training.identity import digest, settings_of
from posekit.training.length import Length, run_length
from posekit.training.records import Scoring
from posekit.training.request import Request

_BACKBONE_OPTIONS = {"optimizer.backbone_lr", "optimizer.early_lr", "optimizer.frozen"}


@dataclass(frozen=True)
class EarlierRun:
    """A run of an earlier release that this one continues, under the names that it had."""

    folder: Path
    variant: str
    settings: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Plan:
    """One job's config, data, model, length and starting weights, from which its identity follows."""

    config: DictConfig
    request: Request
    data: TrainingData
    spec: ModelSpec
    length: Length
    start: Start
    teacher: Path | str | None
    scoring: Scoring
    trusted: list[str]
    """The plug-ins that the user has allowed, which each rank's process must allow again."""
    earlier: EarlierRun | None = None

    @property
    def method(self) -> Method:
        return method_named(self.spec.method)

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The run's identity: the settings that affect its weights."""
        return self.earlier.settings if self.earlier else settings_of(self)

    @property
    def variant(self) -> str:
        """The model's name and a hash of the identity. Runs that differ only in their seed share it."""
        if self.earlier:
            return self.earlier.variant
        return f"{self.config.model.name}-{digest(self.settings | {'seed': None})}"

    @property
    def folder(self) -> Path:
        if self.earlier:
            return self.earlier.folder
        return self.request.folder(f"{self.variant}-seed{self.config.seed}")

    @property
    def learns_from(self) -> list[Path]:
        """The resolved paths of the model that the run starts from and of its teacher."""
        return [file.resolve() for file in (self.start.file, self.teacher) if isinstance(file, Path)]

    @cached_property
    def scored_fingerprint(self) -> str:
        """A hash of the photos and labels that the run is scored on."""
        return fingerprint(self.data.scored.splits[self.scoring.split])

    @property
    def scoring_name(self) -> str:
        """A hash of how the run is scored, which tells apart the jobs that share it."""
        return digest(asdict(self.scoring))

    @property
    def val_decoding(self) -> dict[str, Any]:
        """The decoding options that the job is scored with, including its ablation's changes."""
        return {**self.scoring.decoding, **ablation_changes(self.method, self.scoring.ablation)}

    @cached_property
    def unused_options(self) -> set[str]:
        """The options without any effect on this run, such as "augment.mosaic" or "loss.iou"."""
        method = self.method
        augment = self.config.augment
        unused = method.unused_options(self.spec, taught=self.teacher is not None)
        unused |= {f"augment.{name}" for name in method.sample_class().unused_augmentations}
        idle = {
            "augment.mirror": not self.spec.skeleton.can_mirror,
            "augment.rotate": not augment.degrees,
            "augment.degrees": not augment.rotate,
            "augment.crop": self.spec.fixed_size,
            "optimizer.frozen": self.start.kind == "random",
        }
        unused |= {name for name, is_idle in idle.items() if is_idle}
        if self.spec.backbone is None:
            unused |= _BACKBONE_OPTIONS
        return unused

    def unused_in(self, section: str) -> set[str]:
        """Return one section's unused options, without the section's prefix."""
        return {name.partition(".")[2] for name in self.unused_options if name.startswith(f"{section}.")}

    @property
    def idle_overrides(self) -> list[str]:
        """The keys that the user set although they have no effect on this run."""
        keys = map(key_of, self.request.overrides)
        return [key for key in keys if key.removeprefix("model.") in self.unused_options]

    def effective_decoding(self, decoding: dict[str, Any]) -> dict[str, Any]:
        """Return all the decoding options, with those that have no effect at their defaults."""
        kind = self.method.Decoding
        changed = changed_values(checked_options(kind, decoding), self.unused_in("decoding"))
        return option_values(checked_options(kind, changed))


def make_plan(config: DictConfig, request: Request, data: TrainingData) -> Plan:
    """Work out and check what a job will do. `config` has been through `schema.checked`."""
    plugins.allow(request.trust)
    metric = checked_metric(config.data.metric or data.scored.metric)
    cases_of(data.scored.splits[data.val_split], metric)  # better to fail now than after training
    init = request.init or config.init
    spec = _spec(config, request, data)
    plugins.allow(plugin_names(spec))  # the user named these, which is consent enough
    source = own_model(init)
    if source is not None:
        config = _inherit_from(source, spec, config, request)
        spec = _spec(config, request, data)
    config = config.copy()
    config.augment = resolve_auto(plain(config.augment), data.train[0], spec.size)
    method = method_named(spec.method)
    method.check(replace(spec, decoding={**spec.decoding, **ablation_changes(method, config.ablation)}))
    if request.teacher and not method.takes_teacher:
        raise PosekitError("Only an MPN can learn from a --teacher.")
    epoch_samples = len(training_samples(config, spec, data).items)
    plan = Plan(
        config=config,
        request=request,
        data=data,
        spec=spec,
        length=run_length(config, epoch_samples),
        start=choose_start(init, spec),
        teacher=_teacher(request.teacher, method),
        scoring=Scoring(config.ablation, plain(config.model.decoding), metric, data.val_split),
        trusted=[*request.trust, *plugins.allowed_among(plugin_names(spec))],
    )
    decoding = plan.effective_decoding(plan.scoring.decoding)
    plan = replace(plan, scoring=replace(plan.scoring, decoding=decoding))
    checkpoint = (plan.folder / CHECKPOINT).resolve()
    if checkpoint in plan.learns_from:
        raise PosekitError(
            f"The run would overwrite {checkpoint}, which it learns from. Choose another --out."
        )
    return plan


def _teacher(name: str | None, method: Method) -> Path | str | None:
    """Return the teacher's file, or its name if it is a Hugging Face model."""
    return name if name is None or is_hub_model(name) else resolve_model(name, method.role)


def training_samples(config: DictConfig, spec: ModelSpec, data: TrainingData) -> Samples:
    """Build the augmented samples that a run with this config trains on."""
    augmentation = checked_options(Augmentation, plain(config.augment))
    return method_named(spec.method).build_samples(spec, data.train, data.repeats, augmentation, config.seed)


def _spec(config: DictConfig, request: Request, data: TrainingData) -> ModelSpec:
    if not data.train[0].posed.any():
        raise PosekitError("The training photos have nobody with a labelled keypoint.")
    model = config.model
    decoding = request.stored_decoding or plain(model.decoding)
    return model_spec(
        model.method,
        data.scored.skeleton,
        config.backbone,
        config.size,
        plain(model.architecture),
        decoding,
        config.threshold,
        data.train[0],
    )


def _inherit_from(source: ModelSpec, spec: ModelSpec, config: DictConfig, request: Request) -> DictConfig:
    """Take the size and the network of the model that the run starts from, where the user chose no other."""
    if source.method != spec.method:
        return config
    config = config.copy()
    method = method_named(spec.method)
    if config.size == "auto":
        config.size = list(source.size)
    keys = set(map(key_of, request.overrides))
    # Models that have a use for the same options differ only in their sizes, not in their kind.
    same_kind = method.unused_options(source, False) == method.unused_options(spec, False)
    user_chose_network = not keys.isdisjoint({"backbone", "experiment", "ablation"})
    if same_kind and not user_chose_network:
        chosen = {
            name: value for name, value in spec.architecture.items() if f"model.architecture.{name}" in keys
        }
        config.backbone = source.backbone
        config.model.architecture = OmegaConf.create(source.architecture | chosen)
    return config
