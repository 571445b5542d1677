"""What `posekit reproduce` asked for, kept beside the runs so that `posekit table` knows what is missing."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from posekit.core.errors import PosekitError
from posekit.core.files import write_text
from posekit.metrics.score import Score
from posekit.training.records import RUN, Scoring, read_run

FILE = "plan.json"


@dataclass(frozen=True)
class Result:
    """The result of one row and seed."""

    seed: int
    status: str
    """One of "finished", "unfinished", "failed", "missing", or "unscored" if its score on detections is due.
    """
    score: Score | None = None
    error: str | None = None


@dataclass
class Job:
    """One row and seed of a table: the run that it needs, and how that run is scored."""

    row: str
    seed: int
    run: str
    """The name of the run's folder. It is not a path, so that the runs may be moved."""
    scoring: Scoring
    fingerprint: str
    """A hash of the scored photos and their labels."""
    rescored: Score | None = None
    """The score on a detector's boxes, which is computed after training."""

    def result(self, runs: Path) -> Result:
        """Look up the job's result among the run folders in `runs`."""
        if not (runs / self.run / RUN).is_file():
            return Result(self.seed, "missing")
        record = read_run(runs / self.run)
        for scored in record.scores:
            if (scored.scoring, scored.fingerprint) == (self.scoring, self.fingerprint):
                return Result(self.seed, "finished", self.rescored or scored.score)
        return Result(self.seed, "failed" if record.error else "unfinished", error=record.error)


@dataclass
class TablePlan:
    """The jobs of one table, at one scale and on one data set."""

    table: str
    scale: str
    data: str
    """The data set's name."""
    overrides: list[str]
    """The overrides that all rows share, and that affect a result."""
    caveats: list[str]
    """The ways in which this differs from the paper's conditions. A true reproduction has none."""
    jobs: list[Job]
    on_detections: bool = False
    """Whether only a job's score on a detector's boxes counts."""
    costs: dict[str, dict[str, float]] = field(default_factory=dict)
    """The size and speed of each row's model, by row and column, if the table is timed."""
    timed_on: str | None = None
    """The hardware on which the speeds were measured."""

    def folder(self, runs: Path) -> Path:
        data = "".join(mark if mark.isalnum() else "-" for mark in self.data[:40]).strip("-")
        return runs / "tables" / self.table / f"{self.scale}-{data}"

    def save(self, runs: Path) -> None:
        self.folder(runs).mkdir(parents=True, exist_ok=True)
        write_text(self.folder(runs) / FILE, json.dumps(asdict(self), indent=1))


def read_plans(table: str, runs: Path) -> list[TablePlan]:
    """Read a table's plans: one for each scale and data set that it was run on."""
    return [_read_plan(file) for file in sorted((runs / "tables" / table).glob(f"*/{FILE}"))]


def _read_plan(file: Path) -> TablePlan:
    try:
        plan = json.loads(file.read_bytes())
        for job in plan["jobs"]:
            job.update(
                scoring=Scoring(**job["scoring"]),
                rescored=Score.from_dict(job["rescored"]) if job["rescored"] else None,
            )
        return TablePlan(**plan | {"jobs": [Job(**job) for job in plan["jobs"]]})
    except (ValueError, LookupError, TypeError) as error:
        raise PosekitError(f"{file} is damaged ({error!r}). Repeat its `posekit reproduce`.") from error
