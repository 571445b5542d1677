"""`posekit train -m`: a Hydra multirun, whose jobs share runs and survive each other's failures."""

import os
import secrets
import signal
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from hydra import compose
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.utils import env_override
from hydra.types import RunMode
from omegaconf import DictConfig

from posekit.core.errors import PosekitError
from posekit.training.config import composing, key_of, plain
from posekit.training.console import console
from posekit.training.jobs import Outcome, SideBySide, run_job
from posekit.training.request import RUNS, Request
from posekit.training.schema import checked
from posekit.training.signals import REQUEUE_SIGNAL, Interrupted
from posekit.training.sources import read_sources, remembering_datasets


def sweep_jobs(overrides: Sequence[str]) -> list[list[str]]:
    """Each job's overrides, in the order in which they would start."""
    with composing(overrides):
        return _jobs(_sweep_config(overrides))


def run_sweep(overrides: Sequence[str], request: Request) -> int:
    """Gives the number of jobs that failed. `request.out` is the parent of the runs."""
    request = replace(request, sweep=secrets.token_hex(4))
    # For conf/'s hydra.sweep.dir, since an override can't carry every path.
    where = {"POSEKIT_SWEEP_DIR": str((request.out or RUNS).absolute() / ".sweeps")}
    with env_override(where), composing(overrides), remembering_datasets():
        config = _sweep_config(overrides)
        jobs = _jobs(config)
        request = _prepared(config, jobs, request)
        console.print(f"A sweep of {len(jobs)} job{'s' * (len(jobs) > 1)}, in {request.out or RUNS}.")
        if config.trainer.parallel == 1 or config.hydra.runtime.choices["hydra/launcher"] != "basic":
            outcomes = _multirun(overrides, _Job(request))
        else:
            pool = SideBySide(config.trainer)
            with pool.running():
                _multirun(overrides, lambda job: pool.submit(job, _job_request(request)))
            outcomes = pool.outcomes
    varying = {override for job in jobs for override in job} - set(jobs[0]).intersection(*jobs)
    for outcome in outcomes:
        console.print(f"{' '.join(filter(varying.__contains__, outcome.overrides)) or 'The job'}: {outcome}")
    return sum(outcome.failed for outcome in outcomes)


def _hydra() -> Any:
    """`hydra.main` would read the command line itself, and exit on an error."""
    return GlobalHydra.instance().hydra


def _sweep_config(overrides: Sequence[str]) -> DictConfig:
    return _hydra().compose_config("config", list(overrides), RunMode.MULTIRUN)


def _jobs(config: DictConfig) -> list[list[str]]:
    lines = [f"{key}={values}" for key, values in (config.hydra.sweeper.get("params") or {}).items()]
    parsed = OverridesParser.create(_hydra().config_loader).parse_overrides(
        [*lines, *config.hydra.overrides.task]
    )
    if not (jobs := BasicSweeper.split_arguments(parsed, None)[0]):
        raise PosekitError("The sweep has no job, since one of its ranges or globs is empty.")
    return jobs


def _prepared(sweep: DictConfig, jobs: list[list[str]], request: Request) -> Request:
    """Check each data set once, and refuse a sweep of which no job could start."""
    configs, refusals = [], []
    for job in jobs:
        config = _hydra().config_loader.load_sweep_config(sweep, job)
        try:
            configs.append(
                checked(DictConfig({key: node for key, node in config.items_ex(False) if key != "hydra"}))
            )
            if os.environ.get("RANK", "0") == "0" == os.environ.get("SLURM_PROCID", "0"):
                read_sources(configs[-1].data, request)
        except PosekitError as error:
            refusals.append(error)
    if len(refusals) == len(jobs):
        raise refusals[0]
    automatic = [config for config in configs if (request.init or config.init) == "auto"]
    designs = {(config.model.method, config.backbone, str(config.model.architecture)) for config in automatic}
    if len(automatic) == len(configs) and len(designs) > len({design[0] for design in designs}):
        console.print(
            "The jobs' networks differ, so all start from ImageNet: the bundled weights would favour one."
        )
        return replace(request, init="imagenet")
    return request


def _multirun(overrides: Sequence[str], task: Any) -> list[Outcome]:
    try:
        batches = _hydra().multirun("config", task, list(overrides), with_log_configuration=False)
    except _Stop as stop:
        raise stop.cause from None
    except RuntimeError as error:
        if not type(error).__module__.startswith(("submitit", "joblib")) and "srun" not in str(error):
            raise
        raise PosekitError(
            f"The launcher gave up: {error}\nThe same command takes up what is unfinished."
        ) from error
    return [job.return_value for batch in batches for job in batch]


def _job_request(request: Request) -> Request:
    """Jobs that differ in decoding share a checkpoint, which must not depend on who came first."""
    hydra = HydraConfig.get().overrides
    overrides = tuple(hydra.task)
    recipe = [override for override in overrides if not key_of(override).startswith("model.decoding")]
    stored = (
        plain(compose("config", [*hydra.hydra, *recipe]).model.decoding)
        if len(recipe) < len(overrides)
        else None
    )
    return replace(request, overrides=overrides, stored_decoding=stored)


class _Stop(SystemExit):
    """Passes through Hydra, which goes on to the next job after any Exception.

    It also leaves submitit without a result, so the sweep keeps waiting for a job that Slurm requeues.
    """

    def __init__(self, cause: Interrupted) -> None:
        super().__init__(cause.exit_status)
        self.cause = cause

    def __reduce__(self) -> tuple[Any, ...]:
        return _Stop, (self.cause,)


@dataclass(frozen=True)
class _Job:
    request: Request

    def __call__(self, config: DictConfig) -> Outcome:
        try:
            return run_job(config, _job_request(self.request))
        except Interrupted as stop:
            if stop.number == REQUEUE_SIGNAL:
                console.print(str(stop))
                signal.raise_signal(stop.number)  # now that all is saved, submitit's handler requeues the job
                if os.environ.get("SLURM_PROCID", "0") != "0":
                    signal.pause()  # an exit could take rank 0 along before it has
            raise _Stop(stop) from None
