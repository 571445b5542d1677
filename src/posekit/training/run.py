"""One training run, from its config to its result."""

import gc
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from omegaconf import DictConfig, OmegaConf
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.loggers import Logger

from posekit.core.errors import PosekitError
from posekit.core.files import write_text
from posekit.core.words import counted
from posekit.evaluation.protocols import evaluation_for
from posekit.inference.loading import estimator_of
from posekit.inference.model_files import load_checkpoint, read_spec
from posekit.inference.networks import load_network
from posekit.inference.runtimes.torch_runtime import TorchRuntime
from posekit.lightning.module import PoseModule
from posekit.lightning.scoring import score_values
from posekit.lightning.validation import draw_overlays
from posekit.methods import plugins
from posekit.metrics.score import Score
from posekit.training.callbacks import EvenValidations, FiniteLoss, SaveLast, SeedEachBatch, TrainingTimer
from posekit.training.console import console
from posekit.training.earlier_runs import plan_run
from posekit.training.heap import keep_freed_memory
from posekit.training.length import samples_per_step
from posekit.training.loggers import MetricsFileLogger, WandbRunLogger, open_loggers
from posekit.training.plan import Plan
from posekit.training.provenance import provenance
from posekit.training.ranks import Ranks, chosen_devices, launch, launched_ranks, require_even_shares
from posekit.training.records import CONFIG, Scored
from posekit.training.reporting import ReportScores, RunProgressBar
from posekit.training.request import Request
from posekit.training.run_folder import RunFolder
from posekit.training.schema import checked
from posekit.training.signals import Interrupted, StopRequest
from posekit.training.trainer import (
    build_callbacks,
    build_data_module,
    build_module,
    build_trainer,
    check_trainer_arguments,
    sets_own_validation_times,
)

FEWEST_PER_DEVICE = 8
"""Batch norm's statistics get noisy with fewer pictures than this on each device."""


@dataclass(frozen=True)
class Run:
    """A finished run, which can be used wherever a model's path can, as in `posekit.load(run)`."""

    folder: Path
    score: Score

    def __fspath__(self) -> str:
        return str(self.folder)


def run_training(config: DictConfig, request: Request) -> Run:
    """Train a run, resume it, or only score it, depending on what its folder holds."""
    config = checked(config, request.overrides)
    check_trainer_arguments(config)
    if config.trainer.get("fast_dev_run"):
        return _fast_dev_run(config, request)
    options = config.trainer
    launched = launched_ranks(options)
    ranks = launched or Ranks(chosen_devices(options.accelerator, options.devices))
    require_even_shares(config, ranks.count)
    plan = ranks.first(partial(plan_run, config, request))
    if launched:
        return _run(plan, launched)
    # A run that has a score is at most scored again, which needs only one process.
    if ranks.count > 1 and (request.fresh or not RunFolder(plan.folder).scores):
        return launch(ranks.devices, partial(_run, plan))
    return _run(plan, Ranks(ranks.devices[:1]))


def _fast_dev_run(config: DictConfig, request: Request) -> Run:
    console.print("This is a fast_dev_run, so nothing is kept.")
    with trial_run(config, request, int(config.trainer.pop("fast_dev_run"))) as run:
        return run


@contextmanager
def trial_run(config: DictConfig, request: Request, steps: int) -> Iterator[Run]:
    """Take a few steps and score a few photos, in a folder that lasts as long as the block."""
    config = config.copy()
    config.merge_with({"steps": steps, "epochs": None, "minutes": None})
    config.merge_with({"logger": {"wandb": False, "every": 1}, "trainer": {"validations": 1}})
    config.data.limit = config.data.limit or max(16, steps * config.batch_size)
    with TemporaryDirectory() as folder:
        yield run_training(config, replace(request, out=Path(folder), sweep=None))


def _run(plan: Plan, ranks: Ranks) -> Run:
    """Carry out the plan. Every rank calls this, but only rank 0 locks the folder and writes to it."""
    plugins.allow(plan.trusted)
    folder = RunFolder(plan.folder)
    with ExitStack() as held:
        score = ranks.first(lambda: held.enter_context(_opened(folder, plan, ranks.device)))
        if score is None:
            score = _fit(plan, folder, ranks)
        return Run(folder.path, score)


@contextmanager
def _opened(folder: RunFolder, plan: Plan, device: torch.device) -> Iterator[Score | None]:
    """Lock the run's folder for the block, and record the error there if the block fails.

    It yields the run's score if there is nothing left to train, and otherwise None.
    """
    for key in plan.idle_overrides:
        console.print(f"{key} has no effect on this model, so every value of it gives the same run.")
    with folder.claimed(plan.settings, plan.request, plan.learns_from):
        record = provenance(plan) | folder.record
        overrides = list(plan.request.overrides)
        if overrides not in record["requests"]:
            record["requests"].append(overrides)
        if not (folder.path / CONFIG).exists():
            write_text(folder.path / CONFIG, OmegaConf.to_yaml(plan.config))
        folder.note(**record | {"error": None})
        try:
            yield _finished_score(folder, plan, device)
        except Exception as error:
            if not isinstance(error, Interrupted):
                with suppress(PosekitError):  # the disk may be full
                    folder.note(error=str(error) or repr(error))
            raise


def _finished_score(folder: RunFolder, plan: Plan, device: torch.device) -> Score | None:
    """Return the score of a run whose training is over, computing it if need be, and otherwise None."""
    scores = folder.scores
    if scores and plan.config.threshold != "auto" and folder.checkpoint.exists():
        stored = read_spec(folder.checkpoint).threshold
        if stored != plan.config.threshold:
            console.print(f"The model keeps the threshold of {stored}. Give `posekit predict` a --threshold.")
    for scored in scores:
        if (scored.scoring, scored.fingerprint) == (plan.scoring, plan.scored_fingerprint):
            if folder.checkpoint.exists():
                read_spec(folder.checkpoint)  # which refuses a damaged one
            console.print(f"{folder.path} has finished. Pass --fresh to train it again.")
            return scored.score
    if not folder.checkpoint.exists():
        if scores:
            raise PosekitError(
                f"{folder.checkpoint} is gone, so it can't be scored anew. Pass --fresh to train."
            )
        return None
    try:
        saved = load_checkpoint(folder.checkpoint)
        step = saved["global_step"]
        seconds = saved["seconds"]
    except (PosekitError, LookupError) as error:
        raise PosekitError(
            f"{folder.checkpoint} is damaged, so the run can't go on. Start again with --fresh."
        ) from error
    if plan.length.progress(step, seconds) < 1 and not saved.get("finished"):
        return None
    console.print(f"{folder.path} is trained already, and is only scored.")
    with open_loggers(folder, plan, lambda: step) as loggers:
        score = _score_saved_weights(plan, folder, device, loggers)
    _save_score(score, plan, folder, step, seconds)
    return score


def _score_saved_weights(plan: Plan, folder: RunFolder, device: torch.device, loggers: list[Logger]) -> Score:
    """Score the run's checkpoint.

    The run's first score also goes to its metrics.csv and its picture. A later one goes only to wandb.
    """
    network = load_network(folder.checkpoint)
    scoring = plan.scoring
    is_first = not folder.scores
    estimator = estimator_of(replace(network.spec, decoding=plan.val_decoding), TorchRuntime(network, device))
    evaluation = evaluation_for(plan.data.scored, scoring.split, estimator, scoring.metric)
    results = dict(evaluation.stream(evaluation.photos))
    score = evaluation.score(results)
    if is_first:
        draw_overlays(evaluation, results, folder.picture)
    for logger in loggers:
        if isinstance(logger, WandbRunLogger):
            logger.log_metrics(score_values(score, "val"))
            logger.log_score(score, folder.picture if is_first else None)
        elif is_first and isinstance(logger, MetricsFileLogger):
            logger.log_metrics(score_values(score, "val"))
    return score


def _fit(plan: Plan, folder: RunFolder, ranks: Ranks) -> Score:
    """Train to the end of the run, from its last save if it has one, and return its score."""
    config = plan.config
    resuming = ranks.first(folder.checkpoint.exists)
    if resuming and not folder.checkpoint.exists():
        raise PosekitError(f"Node {ranks.node} can't see {folder.checkpoint}. Put --out on a shared disk.")
    if ranks.device.type == "cuda":
        gc.collect()  # an earlier run's graphs must not be freed during a capture, or in a forked worker
    keep_freed_memory()
    torch.manual_seed(config.seed)
    module = build_module(plan, resuming)
    stop = StopRequest()
    timer = TrainingTimer(plan.length, samples_per_step(config), ranks)
    reports = ReportScores(folder, timer)
    callbacks = _callbacks(config, folder, ranks, timer, reports, stop)

    with stop.listening(), ExitStack() as held:
        loggers: list[Logger] = []
        if ranks.rank == 0:
            _announce(plan, module.origin, ranks)
            folder.note(parameters=module.network.parameter_count)
            loggers = held.enter_context(open_loggers(folder, plan, lambda: module.global_step))
        trainer = build_trainer(plan, callbacks, loggers, ranks)
        _train(trainer, module, plan, ranks, folder.checkpoint if resuming else None)

        def conclude() -> Score:
            score = module.score if reports.scored_step == trainer.global_step else None
            if score is None:  # no validation saw every photo with the final weights
                score = _score_saved_weights(plan, folder, ranks.device, loggers)
            _save_score(score, plan, folder, trainer.global_step, timer.seconds)
            for logger in loggers:
                if isinstance(logger, WandbRunLogger) and config.logger.log_model:
                    logger.log_checkpoint(folder.checkpoint)
            return score

        score = ranks.first(conclude)
    if stop.signal:  # too late to matter to this run, but a sweep must not go on
        raise Interrupted(stop.signal, trainer.global_step)
    return score


def _callbacks(
    config: DictConfig,
    folder: RunFolder,
    ranks: Ranks,
    timer: TrainingTimer,
    reports: ReportScores,
    stop: StopRequest,
) -> list[Callback]:
    """List the run's callbacks in the order that they rely on."""
    callbacks: list[Callback] = [SeedEachBatch(config.seed), FiniteLoss(folder, ranks), timer, reports]
    if not sets_own_validation_times(config):
        callbacks.append(EvenValidations(config.trainer.validations, timer))
    if ranks.rank == 0 and config.trainer.progress and console.is_terminal:
        callbacks.append(RunProgressBar(timer))
    callbacks += build_callbacks(config)
    # The save comes last, so that it holds the other callbacks' state after this step.
    callbacks.append(SaveLast(folder, config.trainer.save_minutes, timer, stop, ranks))
    return callbacks


def _train(trainer: Trainer, module: PoseModule, plan: Plan, ranks: Ranks, checkpoint: Path | None) -> None:
    data = build_data_module(plan, ranks)
    try:
        trainer.fit(module, datamodule=data, ckpt_path=checkpoint, weights_only=True)
    except torch.OutOfMemoryError as error:
        if ranks.count > 1:  # a sweep takes a PosekitError to mean that every rank has left the job
            raise
        raise PosekitError("The GPU ran out of memory. Lower batch_size= or size=.") from error


def _announce(plan: Plan, origin: str, ranks: Ranks) -> None:
    """Tell the user what is about to be trained."""
    config = plan.config
    for note in plan.data.notes:
        console.print(note)
    if plan.earlier:
        console.print(f"An earlier posekit began this run, which keeps the settings in its {CONFIG}.")
    share = config.batch_size // ranks.count
    if ranks.count > 1 and share < FEWEST_PER_DEVICE and not config.trainer.get("sync_batchnorm"):
        pictures = counted(share, "picture")
        console.print(f"Batch norm sees only {pictures} on each device. Try +trainer.sync_batchnorm=true.")
    if config.augment.any_angle == 1:
        console.print("Subjects are shown at any angle, as suits a view from above (augment.any_angle=1).")
    width, height = plan.spec.size
    on_devices = f" on {ranks.count} devices" if ranks.count > 1 else ""
    console.print(
        f"Training {config.model.name} at {width}x{height} for {plan.length}{on_devices} "
        f"in {plan.folder}, from {origin}."
    )


def _save_score(score: Score, plan: Plan, folder: RunFolder, steps: int, seconds: float) -> None:
    scored = Scored(plan.scoring, score, plan.scored_fingerprint, list(plan.request.overrides))
    folder.add_score(scored, steps, seconds / 60)
