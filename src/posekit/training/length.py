"""How long a run is."""

import math
from dataclasses import dataclass

from omegaconf import DictConfig

from posekit.core.errors import PosekitError

DEFAULT_EPOCHS = 100
FEWEST_SAMPLES = 16_000


@dataclass(frozen=True)
class Length:
    """One of the two is set."""

    steps: int | None = None
    minutes: float | None = None

    def progress(self, step: int, seconds: float) -> float:
        """Give the share that is done, from 0 to 1. `seconds` counts training alone, across resumes."""
        return min(1.0, step / self.steps if self.steps else seconds / 60 / (self.minutes or 1))

    def __str__(self) -> str:
        return f"{self.steps:,} steps" if self.steps else f"{self.minutes:g} minutes"


def run_length(config: DictConfig, epoch_samples: int) -> Length:
    """Take the user's length, else the recipe's, else one that suits the size of an epoch."""
    given = {unit: config[unit] for unit in ("steps", "epochs", "minutes") if config[unit] is not None}
    if len(given) > 1:
        raise PosekitError(f"Give the run's length once, not as {' and '.join(given)}.")
    recipe = {
        unit: config.schedule[unit] for unit in ("steps", "epochs") if config.schedule[unit] is not None
    }
    length = given or recipe or {"epochs": max(DEFAULT_EPOCHS, FEWEST_SAMPLES / epoch_samples)}
    if "minutes" in length:
        return Length(minutes=float(length["minutes"]))
    if "steps" in length:
        return Length(steps=math.ceil(length["steps"]))
    return Length(steps=math.ceil(length["epochs"] * epoch_samples / samples_per_step(config)))


def samples_per_step(config: DictConfig) -> int:
    return config.batch_size * config.trainer.get("accumulate_grad_batches", 1)
