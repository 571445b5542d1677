"""One training run, from its config to its result."""

import gc
import pickle
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from omegaconf import DictConfig, OmegaConf

from posekit.core.errors import PosekitError
from posekit.inference.model_files import read_spec
from posekit.inference.networks import load_network
from posekit.methods import plugins
from posekit.methods.build import build_network
from posekit.metrics.score import Score
from posekit.training.callbacks import Conductor
from posekit.training.config import compose_config
from posekit.training.console import console
from posekit.training.data import PoseData
from posekit.training.heap import keep_freed_memory
from posekit.training.loggers import Journal, open_journal
from posekit.training.module import MpnModule, PoseModule
from posekit.training.plan import Plan, plan_run
from posekit.training.provenance import provenance
from posekit.training.ranks import Ranks, chosen_devices, launch, launched_ranks
from posekit.training.records import CONFIG, Scored
from posekit.training.request import Request
from posekit.training.run_folder import RunFolder
from posekit.training.schema import checked
from posekit.training.signals import Interrupted, StopRequest
from posekit.training.start import starting_network
from posekit.training.trainer import build_trainer
from posekit.training.validation import scoring_protocol, validate

FEWEST_PER_DEVICE = 8
"""Batch norm's statistics get noisy on fewer pictures."""


@dataclass(frozen=True)
class Run:
    folder: Path
    score: Score


def train(
    data: str | Path | Sequence[str | Path] = (),
    overrides: Sequence[str] = (),
    out: str | Path | None = None,
    init: str | Path | None = None,
    fresh: bool = False,
    *,
    teacher: str | Path | None = None,
    category: str | None = None,
    skeleton: str | Path | None = None,
    bystanders: bool = False,
    trust: str | Sequence[str] = (),
) -> Run:
    """`posekit train`, from Python: `train("my_photos", ["minutes=20"])`."""
    request = Request(
        data=_strings(data),
        out=None if out is None else Path(out),
        init=None if init is None else str(init),
        teacher=None if teacher is None else str(teacher),
        fresh=fresh,
        category=category,
        skeleton_file=None if skeleton is None else Path(skeleton),
        bystanders=bystanders,
        trust=_strings(trust),
        overrides=_strings(overrides),
    )
    return run_training(compose_config(request.overrides), request)


def _strings(values: str | Path | Sequence[str | Path]) -> tuple[str, ...]:
    return tuple(map(str, [values] if isinstance(values, str | Path) else values))


def run_training(config: DictConfig, request: Request) -> Run:
    config = checked(config)
    options = config.trainer
    launched = launched_ranks(options)
    ranks = launched or Ranks(chosen_devices(options.accelerator, options.devices))
    if config.batch_size % ranks.count:
        raise PosekitError(
            f"batch_size={config.batch_size} can't be shared evenly among {ranks.count} devices."
        )
    plan = ranks.first(partial(plan_run, config, request))
    if launched:
        return _run(plan, launched)
    if ranks.count > 1 and (request.fresh or not RunFolder(plan.folder).scores):
        return launch(ranks.devices, partial(_run, plan))
    return _run(plan, Ranks(ranks.devices[:1]))


def _run(plan: Plan, ranks: Ranks) -> Run:
    """On every rank. Only rank 0 holds the folder and writes to it."""
    plugins.allow(plan.trusted)
    folder = RunFolder(plan.folder)
    with ExitStack() as held:
        score = ranks.first(lambda: held.enter_context(_opened(folder, plan, ranks.device)))
        return Run(folder.path, score or _fit(plan, folder, ranks))


@contextmanager
def _opened(folder: RunFolder, plan: Plan, device: torch.device) -> Iterator[Score | None]:
    """Gives the score where there is nothing left to train, and records why the run fails if it does."""
    with folder.claimed(plan.settings, plan.request, plan.learns_from):
        record, overrides = provenance(plan) | folder.record, list(plan.request.overrides)
        if overrides not in record["requests"]:
            record["requests"].append(overrides)
        if not (folder.path / CONFIG).exists():
            folder.write(CONFIG, OmegaConf.to_yaml(plan.config))
        folder.note(**record | {"error": None})
        try:
            yield _finished_score(folder, plan, device)
        except Exception as error:
            if not isinstance(error, Interrupted):
                with suppress(PosekitError):  # the disk may be full
                    folder.note(error=str(error) or repr(error))
            raise


def _finished_score(folder: RunFolder, plan: Plan, device: torch.device) -> Score | None:
    scores = folder.scores
    if scores and plan.config.threshold != "auto" and folder.checkpoint.exists():
        stored = read_spec(folder.checkpoint).threshold
        if stored != plan.config.threshold:
            console.print(f"The model keeps the threshold of {stored}. Give `posekit predict` a --threshold.")
    for scored in scores:
        if (scored.scoring, scored.fingerprint) == (plan.scoring, plan.scored_fingerprint):
            console.print(f"{folder.path} has finished. Pass --fresh to train it again.")
            return scored.score
    if not folder.checkpoint.exists():
        if scores:
            raise PosekitError(
                f"{folder.checkpoint} is gone, so it can't be scored anew. Pass --fresh to train."
            )
        return None
    step, seconds = _saved_progress(folder.checkpoint)
    if plan.length.progress(step, seconds) < 1:
        return None
    console.print(f"{folder.path} is trained already, and is only scored.")
    network = load_network(folder.checkpoint)
    protocol = scoring_protocol(plan, network.spec, network, device)
    # Without any score, the run was killed during its last validation.
    score = validate(protocol, Ranks((device,)), None if scores else folder.picture)
    assert score is not None
    with open_journal(folder, plan) as journal:
        journal.log_score(step, score, to_file=not scores)
    _keep(score, plan, folder, step, seconds)
    return score


def _saved_progress(checkpoint: Path) -> tuple[int, float]:
    try:
        saved = torch.load(checkpoint, "cpu", weights_only=True, mmap=True)
        return saved["global_step"], saved["seconds"]
    except (RuntimeError, OSError, LookupError, EOFError, pickle.UnpicklingError) as error:
        raise PosekitError(
            f"{checkpoint} is damaged, so the run can't go on. Start again with --fresh."
        ) from error


def _fit(plan: Plan, folder: RunFolder, ranks: Ranks) -> Score:
    config, resuming = plan.config, ranks.first(folder.checkpoint.exists)
    if resuming and not folder.checkpoint.exists():
        raise PosekitError(f"Node {ranks.node} can't see {folder.checkpoint}. Put --out on a shared disk.")
    if ranks.device.type == "cuda":
        gc.collect()  # an earlier run's graphs must not be freed during a capture, or in a forked worker
    keep_freed_memory()
    torch.manual_seed(config.seed)
    network, origin = (
        (build_network(plan.spec), "its last save") if resuming else starting_network(plan.start, plan.spec)
    )
    module = (PoseModule if plan.spec.method == "ppn" else MpnModule)(plan, network)
    stop = StopRequest()
    with stop.listening(), ExitStack() as held:
        journal: Journal | None = None
        if ranks.rank == 0:
            _announce(plan, origin, ranks)
            folder.note(parameters=network.parameter_count)
            journal = held.enter_context(open_journal(folder, plan))
        conductor = Conductor(folder, journal, stop, ranks)
        trainer = build_trainer(config, folder.path, conductor, ranks)
        data = PoseData(plan.samples, config.batch_size, config.trainer)
        saved = folder.checkpoint if resuming else None
        try:
            trainer.fit(module, datamodule=data, ckpt_path=saved, weights_only=True)
        except torch.OutOfMemoryError as error:
            if ranks.count > 1:  # a PosekitError would say that every rank has left the job
                raise
            raise PosekitError("The GPU ran out of memory. Lower batch_size= or size=.") from error
        assert conductor.score is not None
        ranks.first(partial(_keep, conductor.score, plan, folder, trainer.global_step, module.seconds))
    if stop.signal:  # too late to matter to this run, but a sweep must not go on
        raise Interrupted(stop.signal, trainer.global_step)
    return conductor.score


def _announce(plan: Plan, origin: str, ranks: Ranks) -> None:
    for note in plan.sources.notes:
        console.print(note)
    if ranks.count > 1 and (share := plan.config.batch_size // ranks.count) < FEWEST_PER_DEVICE:
        console.print(
            f"Batch norm sees only {share} pictures on each device. Fewer devices may train better."
        )
    (width, height), on = plan.spec.size, f" on {ranks.count} devices" if ranks.count > 1 else ""
    console.print(
        f"Training {plan.config.model.name} at {width}x{height} for {plan.length}{on} "
        f"in {plan.folder}, from {origin}."
    )


def _keep(score: Score, plan: Plan, folder: RunFolder, steps: int, seconds: float) -> None:
    scored = Scored(plan.scoring, score, plan.scored_fingerprint, list(plan.request.overrides))
    folder.add_score(scored, steps, seconds / 60)
