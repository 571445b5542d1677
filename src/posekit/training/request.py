"""The part of a training command that Hydra's grammar can't carry: paths and switches."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from posekit.datasets.dataset import Dataset

RUNS = Path("runs")


@dataclass(frozen=True)
class Request:
    data: "tuple[str | Dataset, ...]" = ()
    out: Path | None = None
    init: str | None = None
    teacher: str | None = None
    fresh: bool = False
    category: str | None = None
    skeleton_file: Path | None = None
    bystanders: bool = False
    trust: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    """Those that made the config, for the record."""
    config_dir: Path | None = None
    """A user's own folder of config groups."""
    sweep: str | None = None
    """The id of the sweep whose job this is. Then `out` is the parent of the run's folder."""
    swept_keys: tuple[str, ...] = ()
    """The keys in which the sweep's jobs differ."""
    tuning: bool = False
    """The score will choose among the jobs, as in an Optuna study."""
    stored_decoding: dict[str, Any] | None = None
    """What the checkpoint describes itself with, if not the decoding that the job is scored with."""

    def folder(self, name: str) -> Path:
        return self.out if self.out and not self.sweep else (self.out or RUNS) / name
