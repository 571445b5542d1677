"""How long a run is."""

import math
from dataclasses import dataclass

from omegaconf import DictConfig

from posekit.core.errors import PosekitError
from posekit.core.words import counted

DEFAULT_EPOCHS = 100
FEWEST_SAMPLES = 16_000
"""A run of the default length sees at least this many samples, however small its data set."""


@dataclass(frozen=True)
class Length:
    """A run's length, in optimiser steps or in minutes. Exactly one of the two is set."""

    steps: int | None = None
    minutes: float | None = None

    def progress(self, step: int, seconds: float) -> float:
        """Return the share that is done, from 0 to 1. `seconds` counts training alone, across resumes."""
        if self.steps:
            return min(1.0, step / self.steps)
        return min(1.0, seconds / 60 / (self.minutes or 1))

    def __str__(self) -> str:
        if self.steps:
            return counted(self.steps, "step")
        return "1 minute" if self.minutes == 1 else f"{self.minutes:g} minutes"


def run_length(config: DictConfig, epoch_samples: int) -> Length:
    """Take the user's length, else the recipe's, else one that suits the size of an epoch."""
    given = {unit: config[unit] for unit in ("steps", "epochs", "minutes") if config[unit] is not None}
    if len(given) > 1:
        raise PosekitError(f"Give the run's length once, not as {' and '.join(given)}.")
    recipe = {
        unit: config.schedule[unit] for unit in ("steps", "epochs") if config.schedule[unit] is not None
    }
    length = given or recipe
    if not length:
        length = {"epochs": max(DEFAULT_EPOCHS, FEWEST_SAMPLES / epoch_samples)}
    if "minutes" in length:
        return Length(minutes=float(length["minutes"]))
    if "steps" in length:
        return Length(steps=math.ceil(length["steps"]))
    return Length(steps=math.ceil(length["epochs"] * epoch_samples / samples_per_step(config)))


def samples_per_step(config: DictConfig) -> int:
    return config.batch_size * config.trainer.get("accumulate_grad_batches", 1)
