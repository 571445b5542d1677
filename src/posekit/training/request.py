"""The part of a training command that Hydra's grammar can't carry: paths and switches."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from posekit.datasets.dataset import Dataset

RUNS = Path("runs")


@dataclass(frozen=True)
class Request:
    """What a training command asks for besides its config. Most fields are options of `posekit train`."""

    data: tuple[str | Dataset, ...] = ()
    out: Path | None = None
    init: str | None = None
    teacher: str | None = None
    fresh: bool = False
    category: str | None = None
    skeleton_file: Path | None = None
    bystanders: bool = False
    trust: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    """The overrides that the config was composed from."""
    config_dir: Path | None = None
    """A user's own folder of config groups."""
    sweep: str | None = None
    """The id of the sweep that this job belongs to. In a sweep, `out` is the parent of the run's folder."""
    swept_keys: tuple[str, ...] = ()
    """The keys in which the sweep's jobs differ."""
    tuning: bool = False
    """Whether the score chooses among the jobs, as in an Optuna study."""
    stored_decoding: dict[str, Any] | None = None
    """The decoding options to store in the checkpoint, if they differ from those the job is scored with."""

    def folder(self, name: str) -> Path:
        """Return the run's folder, which is called `name` unless `out` is the folder itself."""
        if self.out and not self.sweep:
            return self.out
        return (self.out or RUNS) / name
