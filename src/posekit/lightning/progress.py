"""Measuring a Trainer's progress, which the learning rate schedule follows."""

import math

from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import Timer

ENDLESS_WARMUP_STEPS = 200
"""The warm-up of a Trainer without a limit on steps, epochs or time. Its learning rate never decays."""


def progress_of(trainer: Trainer, total_steps: float) -> float | None:
    """Return the share of its steps or of its time that a Trainer has used, whichever is larger.

    It is None for a Trainer with no limit on either.
    """
    shares = [trainer.global_step / total_steps] if 0 < total_steps < math.inf else []
    for callback in trainer.callbacks:  # type: ignore[attr-defined]
        if not isinstance(callback, Timer):
            continue
        remaining = callback.time_remaining()
        if remaining is not None:
            elapsed = callback.time_elapsed()
            # All ranks go by rank 0's clock, since different learning rates would make them drift apart.
            shares.append(trainer.strategy.broadcast(elapsed / (elapsed + remaining)))
    return min(1.0, max(shares)) if shares else None
