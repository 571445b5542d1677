"""Planning a job, which may continue a run folder of format 1, from posekit 0.1 or 0.2.

Those releases have other defaults, and set other photos aside. The command that made such a run must still
resume it. So the job is also planned with that run's settings, and continues it if the identities match.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from posekit.core.errors import PosekitError
from posekit.datasets import format1
from posekit.inference.model_files import BUNDLED, CHECKPOINT
from posekit.lightning.start import Start
from posekit.training.config import for_hydra, key_of, plain
from posekit.training.identity import effective_options
from posekit.training.naming import is_incidental
from posekit.training.plan import EarlierRun, Plan, make_plan
from posekit.training.records import RUN, RunRecord, read_run
from posekit.training.request import RUNS, Request
from posekit.training.schema import checked
from posekit.training.sources import read_sources, remembering_datasets

_SCORING_KEYS = ("ablation", "model.decoding", "data.metric", "data.split", "threshold")
"""The overrides that change only how a run is scored."""


def plan_run(config: DictConfig, request: Request) -> Plan:
    """Plan a job, continuing a format 1 run if one matches. `config` has been through `schema.checked`."""
    with remembering_datasets():
        plan = make_plan(config, request, read_sources(config, request))
        if request.fresh:
            return plan
        records = [record for record in _format1_runs(plan) if record.seed == config.seed]
        if not records:
            return plan
        data = read_sources(config, request, format1.set_aside)
    with_current_defaults = make_plan(config, request, data)
    asked = _training_overrides(request.overrides)
    for record in records:
        if _is_same_run(with_current_defaults, record):
            return _continuing(with_current_defaults, record)
        if any(_training_overrides(earlier) == asked for earlier in record.requests):
            with suppress(PosekitError):  # such as a length that is given twice
                as_stored = _planned_as_stored(with_current_defaults, record)
                if _is_same_run(as_stored, record):
                    return _continuing(as_stored, record)
    return plan


def _format1_runs(plan: Plan) -> Iterator[RunRecord]:
    """Yield the format 1 runs, with a checkpoint or a score, that this job might continue."""
    request = plan.request
    out_is_the_run = request.out is not None and not request.sweep
    if out_is_the_run or (plan.folder / RUN).exists():
        folders = [plan.folder]
    else:  # format 1 names its folders by another hash, so look at them all
        parent = request.out or RUNS
        folders = sorted(file.parent for file in parent.glob(f"*/{RUN}"))
    for folder in folders:
        with suppress(PosekitError):  # it is no run, or the damage is reported when the folder is claimed
            record = read_run(folder)
            if record.format == 1 and (record.scores or (folder / CHECKPOINT).exists()):
                yield record


def _training_overrides(overrides: Sequence[str]) -> set[str]:
    """Return the overrides that affect the weights, in a form that can be compared."""
    relevant = (override.lstrip("+") for override in for_hydra(overrides) if not is_incidental(override))
    return {override for override in relevant if not key_of(override).startswith(_SCORING_KEYS)}


def _planned_as_stored(plan: Plan, record: RunRecord) -> Plan:
    """Plan the job again with the stored run's settings.

    Only plain values are taken from the stored config, which must not name anything to instantiate.
    """
    stored = _upgraded(record.config)
    settings = record.settings
    values = plain(plan.config)
    values |= {key: stored[key] for key in ("backbone", "batch_size", "schedule", "optimizer", "augment")}
    values["schedule"] = {"final": 0.0} | values["schedule"]
    values |= {"size": settings["size"], "epochs": None, **settings["length"]}
    values["model"] |= {key: stored["model"][key] for key in ("architecture", "loss")}
    data = plan.data
    if len(settings["repeats"]) == len(data.repeats):  # otherwise it is another run, on other data
        data = replace(data, repeats=settings["repeats"])
    replanned = make_plan(checked(OmegaConf.create(values)), plan.request, data)
    if (plan.request.init or plan.config.init) != "auto":
        return replanned
    # "auto" means what it meant when the run began. An identity calls every bundled model "default".
    bundled = Start("model", next(iter(BUNDLED.values())))
    starts = {"default": bundled, "imagenet": Start("imagenet"), "random": Start("random")}
    return replace(replanned, start=starts.get(settings["init"], replanned.start))


def _upgraded(sections: dict[str, Any]) -> dict[str, Any]:
    """Rename format 1's `optimizer.average` to `optimizer.ema`."""
    optimizer = dict(sections["optimizer"])
    optimizer["ema"] = optimizer.pop("average")
    return sections | {"optimizer": optimizer}


def _is_same_run(plan: Plan, record: RunRecord) -> bool:
    if record.settings["method"] != plan.spec.method:
        return False
    stored = _upgraded(record.settings)
    stored |= effective_options(plan, stored)
    if plan.teacher in BUNDLED.values() and stored["teacher"]:  # format 1 knew it by its bytes, not its name
        stored["teacher"] = plan.settings["teacher"]
    return stored == plan.settings


def _continuing(plan: Plan, record: RunRecord) -> Plan:
    """Point the plan at the stored run.

    A stored score is reused if its scoring differs from the job's only in options that have no effect.
    """
    scoring = plan.scoring
    for scored in record.scores:
        effective = replace(scored.scoring, decoding=plan.effective_decoding(scored.scoring.decoding))
        if effective == plan.scoring:
            scoring = scored.scoring
    return replace(
        plan, scoring=scoring, earlier=EarlierRun(Path(record.folder), record.variant, record.settings)
    )
