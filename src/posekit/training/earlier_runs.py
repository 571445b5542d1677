"""Planning a job, which may continue a run folder of format 1, from posekit 0.1 or 0.2.

Defaults have changed since, and so has the way of setting photos aside. A command that made such a run
must still resume it, so it is planned as it was then, and taken up if it comes out the same.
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


def plan_run(config: DictConfig, request: Request) -> Plan:
    """`config` has been through `schema.checked`."""
    with remembering_datasets():
        plan = make_plan(config, request, read_sources(config, request))
        records = (
            [] if request.fresh else [record for record in _format1_runs(plan) if record.seed == config.seed]
        )
        if not records:
            return plan
        data = read_sources(config, request, format1.set_aside)
    as_today = make_plan(config, request, data)
    for record in records:
        if _is_same_run(as_today, record):
            return _continuing(as_today, record)
        if any(_training_words(own) == _training_words(request.overrides) for own in record.requests):
            with suppress(PosekitError):  # such as a length that is given twice
                as_then = _planned_as_stored(as_today, record)
                if _is_same_run(as_then, record):
                    return _continuing(as_then, record)
    return plan


def _format1_runs(plan: Plan) -> Iterator[RunRecord]:
    request = plan.request
    alone = (plan.folder / RUN).exists() or (request.out and not request.sweep)
    folders = (
        [plan.folder] if alone else sorted(file.parent for file in (request.out or RUNS).glob(f"*/{RUN}"))
    )
    for folder in folders:
        with suppress(PosekitError):  # it is no run, or the damage is reported when the folder is claimed
            record = read_run(folder)
            if record.format == 1 and (record.scores or (folder / CHECKPOINT).exists()):
                yield record


def _training_words(overrides: Sequence[str]) -> set[str]:
    words = (word.lstrip("+") for word in for_hydra(overrides) if not is_incidental(word))
    return {word for word in words if not key_of(word).startswith(_SCORING_KEYS)}


def _planned_as_stored(plan: Plan, record: RunRecord) -> Plan:
    """Only plain settings come from the stored config. It can't name anything to instantiate."""
    stored, settings, values = _upgraded(record.config), record.settings, plain(plan.config)
    values |= {key: stored[key] for key in ("backbone", "batch_size", "schedule", "optimizer", "augment")}
    values["schedule"] = {"final": 0.0} | values["schedule"]
    values |= {"size": settings["size"], "epochs": None, **settings["length"]}
    values["model"] |= {key: stored["model"][key] for key in ("architecture", "loss")}
    as_then = make_plan(checked(OmegaConf.create(values)), plan.request, plan.data)
    if (plan.request.init or plan.config.init) != "auto":
        return as_then
    bundled = Start("model", next(iter(BUNDLED.values())))
    named = {"default": bundled, "imagenet": Start("imagenet"), "random": Start("random")}
    return replace(as_then, start=named.get(settings["init"], as_then.start))


def _upgraded(sections: dict[str, Any]) -> dict[str, Any]:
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
    """A stored score stands for this job's if they differ only in options without effect."""
    scoring = plan.scoring
    for scored in record.scores:
        if replace(scored.scoring, decoding=plan.effective_decoding(scored.scoring.decoding)) == plan.scoring:
            scoring = scored.scoring
    return replace(
        plan, scoring=scoring, earlier=EarlierRun(Path(record.folder), record.variant, record.settings)
    )
