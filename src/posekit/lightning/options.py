"""The options of the optimiser and of the learning rate schedule.

This module doesn't import PyTorch, so that a config can be checked without it.
"""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from posekit.core.options import Limits, NonNegative, Positive, Share

WARMUP_START = 0.05
"""The share of the full learning rate at which the warm-up starts."""


@dataclass(frozen=True)
class OptimizerOptions:
    """The `optimizer` section of a config. conf/config.yaml has the defaults, and explains each."""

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
    """The learning rate schedule: a linear warm-up, a constant rate, and a linear decay."""

    warmup: Share
    """The share of the run, at its start, over which the learning rate rises."""
    decay: Share
    """The share of the run, at its end, over which the learning rate falls."""
    final: Share = field(default=0.0, kw_only=True)
    """The last learning rate, as a share of the full one."""

    def factor(self, progress: float) -> float:
        """Return the share of the full learning rate at a `progress` from 0 to 1."""
        rising = WARMUP_START + (1 - WARMUP_START) * progress / self.warmup if self.warmup else 1.0
        falling = self.final + (1 - self.final) * (1 - progress) / self.decay if self.decay else 1.0
        return min(1.0, rising, falling)
