"""The options of the optimiser and of its schedule. A config is checked without PyTorch."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from posekit.core.options import Limits, NonNegative, Positive, Share


@dataclass(frozen=True)
class OptimizerOptions:
    """conf/config.yaml has the defaults, and explains each."""

    kind: Literal["muon", "adamw", "adam", "sgd"]
    lr: Positive
    weight_decay: NonNegative
    momentum: Annotated[float, Limits(ge=0, lt=1)]
    backbone_lr: NonNegative
    early_lr: NonNegative
    frozen: Share
    clip: Positive | None
    ema: bool


@dataclass(frozen=True)
class Schedule:
    warmup: Share
    """The rate rises over this first share of the run."""
    decay: Share
    """It falls in a straight line over this last share."""
    final: Share = field(default=0.0, kw_only=True)
    """The share of the full rate at which it ends."""

    def factor(self, progress: float) -> float:
        """Give the share of the full rate at a `progress` from 0 to 1."""
        rising = 0.05 + 0.95 * progress / self.warmup if self.warmup else 1.0
        falling = self.final + (1 - self.final) * (1 - progress) / self.decay if self.decay else 1.0
        return min(1.0, rising, falling)
