"""The part of a training command that Hydra's grammar can't carry: paths and switches."""

from dataclasses import dataclass
from pathlib import Path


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
    sweep: bool = False
    """One job of many, so that `out` is the parent of its folder."""
