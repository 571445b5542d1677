"""`posekit train -m`: a Hydra multirun, whose jobs share runs and survive each other's failures."""

import json
import os
import secrets
import signal
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from hydra import compose
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.core.utils import env_override
from hydra.types import RunMode
from omegaconf import DictConfig

from posekit.core.errors import PosekitError
from posekit.core.files import write_text
from posekit.core.words import counted
from posekit.training.config import composing, for_hydra, key_of, plain
from posekit.training.console import console, is_rank_zero
from posekit.training.jobs import Outcome, SideBySide, run_job
from posekit.training.naming import with_short_floats
from posekit.training.request import RUNS, Request
from posekit.training.schema import checked
from posekit.training.signals import REQUEUE_SIGNAL, Interrupted
from posekit.training.sources import read_sources, remembering_datasets


def sweep_jobs(overrides: Sequence[str], config_dir: Path | None = None) -> list[list[str]]:
    """List each job's overrides, in the order in which they would start."""
    with composing(overrides, config_dir):
        return _jobs(_sweep_config(overrides))


def run_sweep(overrides: Sequence[str], request: Request) -> int:
    """Run the jobs, and return the number that failed. `request.out` is the parent of the runs."""
    request = replace(request, sweep=secrets.token_hex(4))
    # conf/ reads hydra.sweep.dir from this variable, since Hydra's grammar can't carry every path.
    where = {"POSEKIT_SWEEP_DIR": str((request.out or RUNS).absolute() / ".sweeps")}
    with env_override(where), composing(overrides, request.config_dir), remembering_datasets():
        config = _sweep_config(overrides)
        request = replace(request, swept_keys=_swept_keys(config))
        is_study = config.hydra.runtime.choices["hydra/sweeper"] != "basic"
        outcomes = _study(overrides, config, request) if is_study else _grid(overrides, config, request)
    _report(outcomes, request.swept_keys, name_best=is_study)
    return sum(outcome.failed for outcome in outcomes)


def _report(outcomes: Sequence[Outcome], swept_keys: Sequence[str], name_best: bool) -> None:
    """Print how each job ended, beside the overrides that set it apart."""
    swept = [[word for word in outcome.overrides if key_of(word) in swept_keys] for outcome in outcomes]
    labels = [" ".join(words) or "The job" for words in with_short_floats(swept)]
    lines = [(outcome, f"{label}: {outcome}") for label, outcome in zip(labels, outcomes, strict=True)]
    for _, line in lines:
        console.print(line)
    scored = [(outcome.score, line) for outcome, line in lines if not outcome.failed]
    if name_best and scored and is_rank_zero():
        _, best_line = max(scored, key=lambda entry: entry[0])
        print(f"Best: {best_line}")


def _grid(overrides: Sequence[str], config: DictConfig, request: Request) -> list[Outcome]:
    """Run one job for each combination of the swept values."""
    jobs = _jobs(config)
    request = _prepared(config, jobs, request)
    console.print(f"A sweep of {counted(len(jobs), 'job')}, in {request.out or RUNS}.")
    if config.trainer.parallel == 1 or config.hydra.runtime.choices["hydra/launcher"] != "basic":
        return _multirun(overrides, _Job(request))
    pool = SideBySide(config.trainer)
    with pool.running():
        _multirun(overrides, lambda job: pool.submit(job, _job_request(request)))
    return pool.outcomes


def _study(overrides: Sequence[str], config: DictConfig, request: Request) -> list[Outcome]:
    """Let a sweeper such as Optuna choose the jobs. It returns no outcomes, so each job writes its own."""
    if config.trainer.parallel != 1:
        raise PosekitError(
            "A study waits for each trial's score, so trainer.parallel can't serve. "
            "Leave it out, or use a launcher such as hydra/launcher=slurm."
        )
    if not request.swept_keys:
        raise PosekitError(
            "The study has nothing to vary. Add a range, such as 'optimizer.lr=interval(0.001,0.01)'."
        )
    varies_network = any(
        key in ("model", "backbone") or key.startswith("model.architecture") for key in request.swept_keys
    )
    if varies_network and (request.init or config.init) == "auto":
        request = _from_imagenet(request)
    # Optuna's default is to minimise.
    direction = ["hydra.sweeper.direction=maximize"] if "direction" in config.hydra.sweeper else []
    console.print(f"A study on set-aside training photos, in {request.out or RUNS}.")
    log = (request.out or RUNS).absolute() / ".sweeps" / f"study-{request.sweep}"
    log.mkdir(parents=True)
    try:
        _multirun([*overrides, *direction], _Job(replace(request, tuning=True), log))
    except ValueError:  # Optuna's way of saying that no trial has a score
        outcomes = _logged_outcomes(log)
        if not outcomes or not all(outcome.failed for outcome in outcomes):
            raise
    return _logged_outcomes(log)


def _logged_outcomes(folder: Path) -> list[Outcome]:
    files = sorted(folder.glob("*.json"), key=lambda file: int(file.stem))
    return [Outcome(**json.loads(file.read_bytes())) for file in files]


def _hydra() -> Any:
    return GlobalHydra.instance().hydra


def _sweep_config(overrides: Sequence[str]) -> DictConfig:
    return _hydra().compose_config("config", for_hydra(overrides), RunMode.MULTIRUN)


def _parsed_overrides(config: DictConfig) -> list[Override]:
    """Parse the overrides of `hydra.sweeper.params`, followed by those of the command."""
    lines = [f"{key}={values}" for key, values in (config.hydra.sweeper.get("params") or {}).items()]
    return OverridesParser.create(_hydra().config_loader).parse_overrides(
        [*lines, *config.hydra.overrides.task]
    )


def _swept_keys(config: DictConfig) -> tuple[str, ...]:
    last = {override.key_or_group: override for override in _parsed_overrides(config)}
    return tuple(key for key, override in last.items() if override.is_sweep_override())


def _jobs(config: DictConfig) -> list[list[str]]:
    overrides = _parsed_overrides(config)
    for override in overrides:
        if override.is_sweep_override() and not override.is_discrete_sweep():
            raise PosekitError(f"{override.input_line} is no list of values. Add hydra/sweeper=optuna.")
    jobs = BasicSweeper.split_arguments(overrides, None)[0]
    if not jobs:
        raise PosekitError("The sweep has no job, since one of its ranges or globs is empty.")
    return jobs


def _prepared(sweep: DictConfig, jobs: list[list[str]], request: Request) -> Request:
    """Check each job's config and data, and refuse a sweep of which no job could start.

    The request that is returned starts all jobs from ImageNet, if that is needed for a fair comparison.
    """
    configs = []
    refusals = []
    for job in jobs:
        with_hydra = _hydra().config_loader.load_sweep_config(sweep, job)
        try:
            sections = {key: node for key, node in with_hydra.items_ex(resolve=False) if key != "hydra"}
            config = checked(DictConfig(sections), job)
            configs.append(config)
            if is_rank_zero():
                read_sources(config, request)
        except PosekitError as error:
            refusals.append(error)
    if len(refusals) == len(jobs):
        raise refusals[0]
    all_start_automatically = all((request.init or config.init) == "auto" for config in configs)
    if all_start_automatically and _compares_networks(configs):
        return _from_imagenet(request)
    return request


def _compares_networks(configs: Sequence[DictConfig]) -> bool:
    """Say whether some jobs of the same method differ in their backbone or architecture."""
    methods = {config.model.method for config in configs}
    networks = {(config.model.method, config.backbone, str(config.model.architecture)) for config in configs}
    return len(networks) > len(methods)


def _from_imagenet(request: Request) -> Request:
    console.print(
        "The jobs' networks differ, so all start from ImageNet: the bundled weights would favour one."
    )
    return replace(request, init="imagenet")


def _multirun(overrides: Sequence[str], task: Any) -> list[Outcome]:
    """Have Hydra's sweeper and launcher call `task` with each job's config."""
    try:
        batches = _hydra().multirun("config", task, for_hydra(overrides), with_log_configuration=False)
    except _Stop as stop:
        raise stop.cause from None
    except RuntimeError as error:
        is_launchers = type(error).__module__.startswith(("submitit", "joblib")) or "srun" in str(error)
        if not is_launchers:
            raise
        raise PosekitError(
            f"The launcher gave up: {error}\nThe same command takes up what is unfinished."
        ) from error
    return [job.return_value for batch in batches or () for job in batch]


def _job_request(request: Request) -> Request:
    """Make the request of the job that Hydra is running.

    Jobs that differ only in their decoding share a checkpoint, which must not depend on which came first.
    So it stores the decoding that the config has without those overrides.
    """
    given = HydraConfig.get().overrides
    overrides = tuple(given.task)
    without_decoding = [
        override for override in overrides if not key_of(override).startswith(("model.decoding", "ablation"))
    ]
    stored = None
    if len(without_decoding) < len(overrides):
        stored = plain(compose("config", [*given.hydra, *without_decoding]).model.decoding)
    return replace(request, overrides=overrides, stored_decoding=stored)


class _Stop(SystemExit):
    """Carries an interruption out through Hydra, which goes on to the next job after any Exception.

    It also leaves submitit without a result, so the sweep keeps waiting for a job that Slurm requeues.
    """

    def __init__(self, cause: Interrupted) -> None:
        super().__init__(cause.exit_status)
        self.cause = cause

    def __reduce__(self) -> tuple[Any, ...]:
        return _Stop, (self.cause,)


@dataclass(frozen=True)
class _Job:
    """The task that Hydra calls for each job. It is a class so that a launcher can pickle it."""

    request: Request
    outcome_folder: Path | None = None

    def __call__(self, config: DictConfig) -> Outcome:
        number = HydraConfig.get().job.num
        outcome = self._run(config)
        if self.outcome_folder and is_rank_zero():
            write_text(self.outcome_folder / f"{number}.json", json.dumps(asdict(outcome)))
        return outcome

    def _run(self, config: DictConfig) -> Outcome:
        try:
            return run_job(config, _job_request(self.request))
        except Interrupted as stop:
            if stop.number == REQUEUE_SIGNAL:
                console.print(str(stop))
                signal.raise_signal(stop.number)  # now that all is saved, submitit's handler requeues the job
                if os.environ.get("SLURM_PROCID", "0") != "0":
                    signal.pause()  # exiting could end rank 0 before it has requeued the job
            raise _Stop(stop) from None
