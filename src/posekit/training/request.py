"""The part of a training command that Hydra's grammar can't carry: paths and switches."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

RUNS = Path("runs")


@dataclass(frozen=True)
class Request:
    data: tuple[str, ...] = ()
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
    sweep: str | None = None
    """The id of the sweep whose job this is. Then `out` is the parent of the run's folder."""
    stored_decoding: dict[str, Any] | None = None
    """What the checkpoint describes itself with, if not the decoding that the job is scored with."""

    def folder(self, name: str) -> Path:
        return self.out if self.out and not self.sweep else (self.out or RUNS) / name
