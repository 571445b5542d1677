"""From a plan to Lightning's objects: the module, the data module and the Trainer."""

import inspect
import logging
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

from omegaconf import DictConfig
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import Checkpoint, ModelSummary, ProgressBar
from pytorch_lightning.loggers import Logger
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from posekit.core.cores import usable_cores
from posekit.core.errors import PosekitError
from posekit.inference.model_files import Model
from posekit.lightning.checkpoints import AtomicCheckpointIO
from posekit.lightning.data import MEMORY_GB, PoseDataModule, suitable_workers
from posekit.lightning.module import PoseModule
from posekit.lightning.start import FROM_CHECKPOINT
from posekit.methods.precision import has_fast_bfloat16
from posekit.training.callbacks import NEVER
from posekit.training.config import plain
from posekit.training.instantiation import instantiated
from posekit.training.plan import Plan
from posekit.training.ranks import Ranks
from posekit.training.schema import trainer_arguments

_SET_ELSEWHERE = {
    "logger": "logger=",
    "callbacks": "callbacks=",
    "use_distributed_sampler": "trainer.devices=",
}
"""The Trainer's arguments that posekit sets itself, and the override to use instead of each."""


class _JoinedDdp(DDPStrategy):
    """DDP among ranks that have joined their process group already."""

    def __init__(self, ranks: Ranks, accumulates: bool) -> None:
        # Both allow weights that no loss reaches. A static graph does so at no cost, but can't accumulate.
        super().__init__(static_graph=not accumulates, find_unused_parameters=accumulates)
        self.ranks = ranks

    def save_checkpoint(self, *args: Any, **kwargs: Any) -> None:
        """Save on rank 0. If that fails, every rank raises the error."""
        self.ranks.first(partial(super().save_checkpoint, *args, **kwargs))


class _OwnProcesses(LightningEnvironment):
    """Keeps Lightning from detecting Slurm, whose requeueing is submitit's job."""

    def teardown(self) -> None:
        """Do nothing. Lightning would delete torchrun's WORLD_SIZE, which a sweep's next job needs."""


def build_module(plan: Plan, resuming: bool) -> PoseModule:
    config = plan.config
    spec = plan.spec
    init: Model = FROM_CHECKPOINT if resuming else (plan.start.file or plan.start.kind)
    # A resumed module can't tell that it began with random weights, which are never frozen.
    unfrozen = {"frozen": 0.0} if plan.start.kind == "random" else {}
    criterion = config.model.criterion
    return PoseModule(
        spec.skeleton,
        method=spec.method,
        backbone=spec.backbone,
        size=spec.size,
        init=init,
        threshold=config.threshold,
        architecture=spec.architecture,
        loss=plain(config.model.loss),
        decoding=spec.decoding,
        optimizer=plain(config.optimizer) | unfrozen,
        schedule={name: config.schedule[name] for name in ("warmup", "decay", "final")},
        teacher=plan.teacher,
        criterion=instantiated(criterion, "model.criterion") if criterion else None,
        val_decoding=plan.val_decoding,
        compile=config.trainer.compile,
        cuda_graph=config.trainer.cuda_graph,
    )


def build_data_module(plan: Plan, ranks: Ranks) -> PoseDataModule:
    config = plan.config
    options = config.trainer
    parallel_jobs = 1 if options.parallel == "auto" else options.parallel
    cores_per_rank = usable_cores() // (len(ranks.devices) * parallel_jobs)
    suitable = suitable_workers(ranks.device.type, cores_per_rank)
    return PoseDataModule(
        plan.data,
        config.batch_size,
        augment=plain(config.augment),
        metric=plan.scoring.metric,
        seed=config.seed,
        workers=suitable if options.workers == "auto" else options.workers,
        memory_gb=MEMORY_GB if options.memory_gb == "auto" else options.memory_gb,
    )


def build_callbacks(config: DictConfig) -> list[Callback]:
    """Make the user's callbacks, from the config's `callbacks` section."""
    nodes = config.callbacks.items()
    return [instantiated(node, f"callbacks.{name!s}", Callback) for name, node in nodes if node is not None]


def check_trainer_arguments(config: DictConfig) -> None:
    """Refuse `trainer` keys that Lightning doesn't know, or that clash with how posekit runs it."""
    known = list(inspect.signature(Trainer).parameters)
    for name, value in trainer_arguments(config).items():
        if name not in known:
            raise PosekitError(f"There is no setting trainer.{name}, in posekit or in Lightning's Trainer.")
        if name in _SET_ELSEWHERE:
            raise PosekitError(f"Use {_SET_ELSEWHERE[name]} in place of trainer.{name}.")
        if name == "strategy" and any(word in str(value) for word in ("spawn", "fork", "notebook")):
            raise PosekitError(
                "posekit starts each rank's process itself. Use +trainer.strategy=ddp, or leave it out."
            )
        if name == "accumulate_grad_batches" and not (isinstance(value, int) and value >= 1):
            raise PosekitError(f"trainer.{name}={value} should be a whole number from 1.")


def sets_own_validation_times(config: DictConfig) -> bool:
    """Say whether the user schedules validation with Lightning's arguments, not `trainer.validations`."""
    return bool({"val_check_interval", "check_val_every_n_epoch"} & trainer_arguments(config).keys())


def build_trainer(
    plan: Plan, callbacks: Sequence[Callback], loggers: Sequence[Logger], ranks: Ranks
) -> Trainer:
    """Make the Trainer. The user's `+trainer.*` arguments take precedence over posekit's."""
    _quieten_lightning()
    config = plan.config
    on_cuda = ranks.device.type == "cuda"
    # An argument may be a plain value or have a _target_. Wrapping it lets Hydra handle both.
    given = {
        name: instantiated({"value": value}, f"trainer.{name}")["value"]
        for name, value in trainer_arguments(config).items()
    }
    if ranks.count > 1 and given.get("strategy", "auto") in ("auto", "ddp"):
        given["strategy"] = _JoinedDdp(ranks, given.get("accumulate_grad_batches", 1) > 1)
    plugins = given.pop("plugins", None) or []
    if not isinstance(plugins, list):
        plugins = [plugins]
    arguments = {
        "accelerator": ranks.device.type,
        "devices": [device.index for device in ranks.devices] if on_cuda else len(ranks.devices),
        "num_nodes": ranks.nodes,
        "precision": _precision(config.trainer.precision, ranks),
        "benchmark": True if on_cuda and not given.get("deterministic") else None,
        "max_steps": plan.length.steps or -1,
        "max_epochs": -1,
        "num_sanity_val_steps": 0,
        "log_every_n_steps": config.logger.every,
        "callbacks": list(callbacks),
        "logger": list(loggers),
        "plugins": [AtomicCheckpointIO(), _OwnProcesses(), *plugins],
        "default_root_dir": plan.folder,
        "enable_checkpointing": any(isinstance(callback, Checkpoint) for callback in callbacks),
        "enable_progress_bar": any(isinstance(callback, ProgressBar) for callback in callbacks),
        "enable_model_summary": any(isinstance(callback, ModelSummary) for callback in callbacks),
    }
    if not sets_own_validation_times(config):
        arguments |= {"val_check_interval": NEVER, "check_val_every_n_epoch": None}
    try:
        trainer = Trainer(**arguments | given)
    except (MisconfigurationException, ValueError, TypeError) as error:
        raise PosekitError(f"Lightning refuses the trainer's settings: {error}") from error
    # Lightning's SIGTERM handler exits with status 0 and no save, can deadlock under DDP, and has no switch.
    # pyproject.toml bounds Lightning's version for this line.
    trainer._signal_connector.register_signal_handlers = lambda: None  # type: ignore[method-assign]
    return trainer


def _precision(chosen: str | int, ranks: Ranks) -> str | int:
    if chosen != "auto":
        return chosen
    if has_fast_bfloat16(ranks.device):
        return "bf16-mixed"
    return "16-mixed" if ranks.device.type == "cuda" else "32-true"


def _quieten_lightning() -> None:
    """Silence Lightning, apart from what the user asked for: a profile, a summary or an early stop."""
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
        warnings.filterwarnings("ignore", module=name)
    for name in ("profilers", "callbacks"):
        logging.getLogger(f"pytorch_lightning.{name}").setLevel(logging.INFO)
