"""How far a run has come, and the learning rate that follows from it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Length:
    """One of the two is set."""

    steps: int | None = None
    minutes: float | None = None

    def progress(self, step: int, seconds: float) -> float:
        """0 to 1. `seconds` counts training alone, across resumes."""
        return min(1.0, step / self.steps if self.steps else seconds / 60 / (self.minutes or 1))

    def __str__(self) -> str:
        return f"{self.steps:,} steps" if self.steps else f"{self.minutes:g} minutes"


def rate_factor(progress: float, warmup: float, decay: float) -> float:
    """Rise over the first `warmup` of the run, stay flat, and fall to 0 over the last `decay`."""
    rising = 0.05 + 0.95 * progress / warmup if warmup else 1.0
    return min(1.0, rising, (1 - progress) / decay if decay else 1.0)
