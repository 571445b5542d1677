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
    """Of one row and seed."""

    seed: int
    status: str
    """"finished", "unfinished", "failed" or "missing"."""
    score: Score | None = None
    error: str | None = None


@dataclass
class Job:
    row: str
    seed: int
    run: str
    """The name of its folder, so that the runs may move."""
    scoring: Scoring
    fingerprint: str
    """Of the scored labels."""
    rescored: Score | None = None
    """On a detector's boxes, which training doesn't use."""

    def result(self, runs: Path) -> Result:
        if not (runs / self.run / RUN).is_file():
            return Result(self.seed, "missing")
        record = read_run(runs / self.run)
        for scored in record.scores:
            if (scored.scoring, scored.fingerprint) == (self.scoring, self.fingerprint):
                return Result(self.seed, "finished", self.rescored or scored.score)
        return Result(self.seed, "failed" if record.error else "unfinished", error=record.error)


@dataclass
class TablePlan:
    table: str
    scale: str
    data: str
    """The data set's name."""
    overrides: list[str]
    """Those that all rows share, and that affect a result."""
    caveats: list[str]
    """Why this is no reproduction, if it is none."""
    jobs: list[Job]
    on_detections: bool = False
    """Only a job's score on a detector's boxes counts."""
    costs: dict[str, dict[str, float]] = field(default_factory=dict)
    """For each row of a timed table."""
    timed_on: str | None = None

    def folder(self, runs: Path) -> Path:
        data = "".join(mark if mark.isalnum() else "-" for mark in self.data[:40]).strip("-")
        return runs / "tables" / self.table / f"{self.scale}-{data}"

    def save(self, runs: Path) -> None:
        self.folder(runs).mkdir(parents=True, exist_ok=True)
        write_text(self.folder(runs) / FILE, json.dumps(asdict(self), indent=1))


def read_plans(table: str, runs: Path) -> list[TablePlan]:
    """One for each scale and data set that the table was run on."""
    return [_read_plan(file) for file in sorted((runs / "tables" / table).glob(f"*/{FILE}"))]


def _read_plan(file: Path) -> TablePlan:
    try:
        plan = json.loads(file.read_bytes())
        for job in plan["jobs"]:
            job.update(
                scoring=Scoring(**job["scoring"]),
                rescored=job["rescored"] and Score.from_dict(job["rescored"]),
            )
        return TablePlan(**plan | {"jobs": [Job(**job) for job in plan["jobs"]]})
    except (ValueError, LookupError, TypeError) as error:
        raise PosekitError(f"{file} is damaged ({error!r}). Repeat its `posekit reproduce`.") from error
