"""How far a Trainer has come, which the learning rate follows."""

import math

from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import Timer

ENDLESS_WARMUP_STEPS = 200
"""A Trainer without any limit has no share to warm up over, and never decays."""


def progress_of(trainer: Trainer, total_steps: float) -> float | None:
    """Say how much of its steps or of its time, whichever ends first, a Trainer has used. None if endless."""
    shares = [trainer.global_step / total_steps] if 0 < total_steps < math.inf else []
    for callback in trainer.callbacks:  # type: ignore[attr-defined]
        if isinstance(callback, Timer) and (remaining := callback.time_remaining()) is not None:
            elapsed = callback.time_elapsed()
            # Ranks whose clocks gave them different rates would drift apart.
            shares.append(trainer.strategy.broadcast(elapsed / (elapsed + remaining)))
    return min(1.0, max(shares)) if shares else None
