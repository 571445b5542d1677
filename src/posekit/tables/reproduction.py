"""Planning and running the sweep behind one of the papers' tables."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from omegaconf import DictConfig

from posekit.core.errors import PosekitError
from posekit.datasets.dataset import Dataset
from posekit.evaluation.boxes import detected_boxes
from posekit.evaluation.cases import MPII_METRICS, cases_of, describe_cases
from posekit.evaluation.evaluate import run
from posekit.evaluation.protocols import evaluation_for
from posekit.inference.loading import load
from posekit.lightning.training_data import TrainingData
from posekit.tables.definition import Definition, Row, multiruns
from posekit.tables.plan import Job, TablePlan
from posekit.training.config import compose_config, key_of
from posekit.training.earlier_runs import plan_run
from posekit.training.naming import is_incidental
from posekit.training.plan import Plan
from posekit.training.ranks import chosen_devices, require_even_shares
from posekit.training.request import Request
from posekit.training.schema import checked
from posekit.training.sources import read_sources, remembering_datasets
from posekit.training.sweep import run_sweep, sweep_jobs

DETECTIONS_PUBLISHED = (
    "https://github.com/leoxiaobin/deep-high-resolution-net.pytorch (under Data preparation)"
)


@dataclass(frozen=True)
class TableRequest:
    """What the user asked of a table."""

    definition: Definition
    scale: str
    rows: list[Row]
    seeds: list[int]
    overrides: list[str]
    data: str | None
    boxes: Path | None
    runs: Path


class Reproduction:
    """The work of `posekit reproduce` for one table.

    Making one plans every job and checks all that can be checked before training, and writes nothing.
    """

    def __init__(self, asked: TableRequest) -> None:
        self.asked = asked
        recipe = asked.definition.recipe
        self.request = Request((asked.data,) if asked.data else (), asked.runs)
        scale_overrides = recipe.overrides(asked.scale)
        start = [f"data={recipe.data}", *scale_overrides]
        _check_overrides(asked, start)
        with remembering_datasets():
            self.sources = _read_data(checked(compose_config([*start, *asked.overrides])), self.request)
            metric = recipe.metric if self._is_papers_kind else "null"  # null is the data set's own
            self.overrides = [*start, f"data.metric={metric}", *asked.overrides]
            self.overrides += self._gpu_sharing()
            self.config = checked(compose_config(self.overrides))
            self.trainings: dict[str, Plan] = {}
            self.boxes = self._find_boxes()
            caveats = self._caveats()
            jobs = [self._job(row, seed) for row in asked.definition.rows for seed in asked.seeds]
        # Rows that an earlier command finished stay in the table.
        shown = {row.name for row in asked.rows} | {job.row for job in jobs if job.result(asked.runs).score}
        self.plan = TablePlan(
            table=asked.definition.name,
            scale=asked.scale,
            data=" + ".join(self.sources.names),
            overrides=_affecting_results([*scale_overrides, *self._shared_settings(), *asked.overrides]),
            caveats=caveats,
            jobs=[job for job in jobs if job.row in shown],
            on_detections=self.boxes is not None,
        )

    @property
    def dataset(self) -> Dataset:
        return self.sources.scored

    @property
    def _is_papers_kind(self) -> bool:
        """Whether the data is in the format of the paper's data set, and so allows its metric."""
        if self.asked.definition.recipe.data == "mpii":  # which comes in two formats
            return self.dataset.metric in MPII_METRICS
        return self.dataset.format == "coco"

    @property
    def sweeps(self) -> list[list[str]]:
        """The overrides of each multirun that the chosen rows need."""
        asked = self.asked
        rows = [asked.definition.recipe.scaled(row, asked.scale) for row in asked.rows]
        seeds = f"seed={','.join(map(str, asked.seeds))}"
        sweeps = []
        for grid in multiruns(rows):
            # Hydra varies the first key slowest. Ablations share a training, so if they started together,
            # all but one would wait for it and hold their GPUs idle.
            ablations = [override for override in grid if key_of(override) == "ablation"]
            others = [override for override in grid if key_of(override) != "ablation"]
            sweeps.append([*self.overrides, *ablations, seeds, *others])
        return sweeps

    @property
    def ranks(self) -> int:
        """The number of devices that share each job's batch."""
        return _rank_count(self.config)

    def _gpu_sharing(self) -> list[str]:
        """Return overrides that run jobs in parallel, if there are more GPUs than the paper used for one."""
        config = checked(compose_config(self.overrides))
        gpus = self.asked.definition.recipe.gpus
        if config.trainer.devices == "auto" and config.trainer.nodes == 1 and _rank_count(config) > gpus:
            return [f"trainer.devices={gpus}", "trainer.parallel=auto"]
        return []

    def train(self) -> int:
        """Save the plan, run its sweeps, and return the number of jobs that failed."""
        self.plan.save(self.asked.runs)
        return sum(run_sweep(sweep, self.request) for sweep in self.sweeps)

    def score_on_boxes(self) -> None:
        """Score each finished job again on the detector's boxes, if there are any."""
        for job in self.plan.jobs:
            if self.boxes and job.result(self.asked.runs).score:
                refiner = load(self.asked.runs / job.run, decoding=job.scoring.decoding)
                evaluation = evaluation_for(
                    self.dataset, job.scoring.split, refiner, job.scoring.metric, self.boxes
                )
                job.rescored = evaluation.score(run(evaluation))

    def _job(self, row: Row, seed: int) -> Job:
        [settings] = multiruns([self.asked.definition.recipe.scaled(row, self.asked.scale)])
        config = checked(compose_config([*self.overrides, f"seed={seed}", *settings]))
        plan = plan_run(config, replace(self.request, sweep="planned"))
        require_even_shares(config, self.ranks)
        self.trainings.setdefault(plan.folder.name, plan)
        return Job(row.name, seed, plan.folder.name, plan.scoring, plan.scored_fingerprint)

    def _shared_settings(self) -> list[str]:
        """Return the rows' overrides that are the same in every row at this scale."""
        definition = self.asked.definition
        settings = [definition.recipe.scaled(row, self.asked.scale).set for row in definition.rows]
        return [
            f"{key}={value}"
            for key, value in settings[0].items()
            if all(other[key] == value for other in settings)
        ]

    def _find_boxes(self) -> Path | None:
        """Return the file of detections: that of `--boxes`, or else the usual one in the data folder."""
        usual = self.asked.definition.recipe.boxes
        given = self.asked.boxes
        if given and not usual:
            raise PosekitError(
                f"{self.asked.definition.name} is not scored on detections. Leave --boxes out."
            )
        if given and not given.is_file():
            raise PosekitError(
                f"There is no file {given}. The usual boxes are published at {DETECTIONS_PUBLISHED}."
            )
        boxes = given
        if boxes is None and usual and self.dataset.root and (self.dataset.root / usual).is_file():
            boxes = self.dataset.root / usual
        if boxes is not None:
            # Read it now, so that a bad file fails before training.
            split = self.dataset.splits[self.sources.val_split]
            detected_boxes(boxes, split, split, self.dataset.category_ids)
        return boxes

    def _caveats(self) -> list[str]:
        """List the ways in which the runs differ from the paper's conditions."""
        recipe = self.asked.definition.recipe
        caveats = [] if self.asked.scale == "paper" else [f"{self.asked.scale} scale"]
        data_caveat = self._data_caveat()
        if data_caveat:
            caveats.append(data_caveat)
        if self.asked.scale == "paper" and self.ranks > recipe.gpus:
            caveats.append(
                f"the batch is spread over {self.ranks} devices, where the paper has {recipe.gpus}"
            )
        changes = _affecting_results(self.asked.overrides)
        if changes:
            caveats.append(f"changed by {' '.join(changes)}")
        return caveats

    def _data_caveat(self) -> str | None:
        """Name the main way in which the data or the boxes differ from the paper's, if they do."""
        recipe = self.asked.definition.recipe
        dataset = self.dataset
        split = self.sources.val_split
        metric = self.config.data.metric or dataset.metric
        try:
            cases = cases_of(dataset.splits[split], metric)
        except PosekitError as error:
            cause = str(error).removesuffix(" Choose another.")
            raise PosekitError(
                f"{cause} MPII's files are published at {self.config.data.published}."
            ) from error
        scored_on = describe_cases(dataset, split, cases, metric).rpartition(" (")[0]
        people = self.sources.train[0].posed.sum() + dataset.splits[split].posed.sum()
        is_whole = self._is_papers_kind and people >= recipe.people
        if not is_whole or (recipe.data == "coco" and scored_on != "COCO val2017"):
            return f"on {scored_on}, where the paper has all of {recipe.data.upper()}"
        if len(cases) < recipe.cases:
            kind = "people (add HRNet's valid.json)" if metric == "pckh" else "groups"
            return f"scored on {len(cases):,} of the {recipe.cases:,} validation {kind}"
        if recipe.boxes and self.boxes is None:
            return "on the labels' boxes, which score higher than a detector's (see --boxes)"
        return None


def _rank_count(config: DictConfig) -> int:
    options = config.trainer
    # A count is taken on trust, since a launcher may run the jobs on another machine.
    if isinstance(options.devices, int):
        per_node = options.devices
    else:
        per_node = len(chosen_devices(options.accelerator, options.devices))
    return per_node * options.nodes


def _check_overrides(asked: TableRequest, start: Sequence[str]) -> None:
    for key in map(key_of, asked.overrides):
        if key == "seed" or key in asked.definition.rows[0].set:
            raise PosekitError(f"The table sets {key} itself. Choose among its runs with --rows and --seeds.")
    if len(sweep_jobs([*start, *asked.overrides])) > 1:
        raise PosekitError(
            "An override here takes one value. For a sweep of your own, use `posekit train -m`."
        )


def _read_data(config: DictConfig, request: Request) -> TrainingData:
    for path in map(str, request.data):
        if path != "figures" and not Path(path).expanduser().exists():
            raise PosekitError(
                f"There is no folder {path}. The paper's data set is published at {config.data.published}. "
                "Point to your copy with `--data PATH`."
            )
    return read_sources(config, request)


def _affecting_results(overrides: Sequence[str]) -> list[str]:
    """Keep the overrides that affect a result, and only the last of each key."""
    last_by_key = {key_of(override): override for override in overrides if not is_incidental(override)}
    return list(last_by_key.values())
