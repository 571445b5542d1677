"""Reading run folders, without torch."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import yaml

from posekit.core.errors import PosekitError
from posekit.metrics.score import Score

RUN = "run.json"
RESULT = "result.json"
CONFIG = "config.yaml"


@dataclass(frozen=True)
class Scoring:
    """How a run's weights are scored. None of it is part of the run's identity."""

    ablation: str
    decoding: dict[str, Any]
    """The config's decoding options, before the ablation's changes."""
    metric: str
    split: str


@dataclass(frozen=True)
class Scored:
    """A score of a run, with how it was obtained."""

    scoring: Scoring
    score: Score
    fingerprint: str
    """A hash of the scored photos and their labels."""
    overrides: list[str]
    """The overrides of the first job that asked for this score."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"score": self.score.to_dict()}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Scored:
        scoring = Scoring(**stored["scoring"])
        score = Score.from_dict(stored["score"])
        return cls(scoring, score, stored["fingerprint"], stored["overrides"])


@dataclass(frozen=True)
class RunRecord:
    """What a run folder says about its run."""

    folder: Path
    status: Literal["finished", "failed", "unfinished"]
    error: str | None
    variant: str
    seed: int
    requests: list[list[str]]
    """The overrides of every job that led to this folder, the earliest first."""
    config: dict[str, Any]
    """The resolved config of the job that trained it."""
    settings: dict[str, Any]
    """The run's identity: the settings that affect its weights."""
    data: list[str]
    """The data sets' names."""
    parameters: int | None
    """The number of parameters, without the layers that only serve training."""
    steps: int | None
    minutes: float | None
    scores: list[Scored]
    format: int
    """The folder's format version, which is that of the posekit that began the run."""

    @property
    def overrides(self) -> list[str]:
        """The overrides of the job that began the run."""
        return self.requests[0]


def read_runs(parent: Path) -> list[RunRecord]:
    """Read the runs directly inside `parent`, or `parent` itself if it is a run folder."""
    files = [parent / RUN] if (parent / RUN).is_file() else sorted(parent.glob(f"*/{RUN}"))
    return [read_run(file.parent) for file in files]


def read_run(folder: Path) -> RunRecord:
    run = read_json(folder / RUN)
    result = read_json(folder / RESULT)
    try:
        scores = [Scored.from_dict(entry) for entry in result.get("scores", [])]
        return RunRecord(
            folder=folder,
            status=_status(scores, run.get("error")),
            error=run.get("error"),
            variant=run["variant"],
            seed=run["seed"],
            requests=run["requests"],
            config=yaml.safe_load((folder / CONFIG).read_bytes()),
            settings=run["settings"],
            data=[dataset["name"] for dataset in run["data"]],
            parameters=run.get("parameters"),
            steps=result.get("steps"),
            minutes=result.get("minutes"),
            scores=scores,
            format=run.get("format", 1),
        )
    except (LookupError, TypeError, OSError, yaml.YAMLError) as error:
        raise PosekitError(f"{folder} is no run folder, or a damaged one ({error!r}).") from error


def _status(scores: list[Scored], error: str | None) -> Literal["finished", "failed", "unfinished"]:
    if scores:
        return "finished"
    return "failed" if error else "unfinished"


def read_json(file: Path) -> dict[str, Any]:
    """Read one of a run's JSON files. A missing file gives an empty dict."""
    try:
        content = json.loads(file.read_bytes()) if file.exists() else {}
        if not isinstance(content, dict):
            raise ValueError("it holds no JSON object")
    except ValueError as error:
        raise PosekitError(f"{file} is damaged: {error}. Train the run again with --fresh.") from error
    return content
