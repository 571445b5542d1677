"""Running the jobs of a sweep, one at a time or in parallel.

PyTorch is imported late, so that a process which only submits jobs doesn't load it.
"""

import math
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from omegaconf import DictConfig, OmegaConf

from posekit.core.errors import PosekitError
from posekit.training.request import Request
from posekit.training.signals import Interrupted


@dataclass(frozen=True)
class Outcome:
    """How one job of a sweep ended."""

    overrides: tuple[str, ...]
    summary: str
    failed: bool = False
    score: float = math.nan

    def __float__(self) -> float:
        """Return the score for a sweeper that optimises it. Optuna treats NaN as a failed trial."""
        return self.score

    def __str__(self) -> str:
        return f"FAILED: {self.summary}" if self.failed else self.summary


def run_job(config: DictConfig, request: Request) -> Outcome:
    """Run one job. A failure is reported and returned, so that the sweep can go on."""
    from posekit.training.run import run_training

    try:
        run = run_training(config, request)
    except Interrupted:
        raise
    except Exception as error:
        if isinstance(error, PosekitError | OSError):
            details = summary = str(error)
        elif "TORCHELASTIC_RUN_ID" in os.environ:
            raise SystemExit(traceback.format_exc()) from error  # the other ranks may still be in this job
        else:
            details = traceback.format_exc()
            summary = repr(error)
        # Any rank says this, since it may be the only one that knows the cause.
        print(f"The job failed: {details}", file=sys.stderr, flush=True)
        return Outcome(request.overrides, summary.partition("\n")[0], failed=True)
    return Outcome(request.overrides, f"{run.score.headline} in {run.folder}", score=run.score.value)


class SideBySide:
    """A pool that runs jobs in parallel, for `trainer.parallel`.

    Each job gets a process of its own, and the GPUs of a free slot.
    """

    def __init__(self, options: DictConfig) -> None:
        from posekit.training.processes import Children
        from posekit.training.ranks import chosen_devices

        self.gpus = [
            device.index for device in chosen_devices(options.accelerator, "auto") if device.type == "cuda"
        ]
        if not isinstance(options.devices, int):
            raise PosekitError(
                "With trainer.parallel, trainer.devices is the number of devices for each job. "
                "CUDA_VISIBLE_DEVICES chooses the GPUs."
            )
        self.devices_per_job = len(chosen_devices(options.accelerator, options.devices))
        if options.parallel == "auto":
            self.slots = max(1, len(self.gpus) // self.devices_per_job)
        else:
            self.slots = options.parallel
        self.children = Children()
        self.overrides: dict[int, tuple[str, ...]] = {}
        self.outcomes: list[Outcome] = []

    @contextmanager
    def running(self) -> Iterator[None]:
        """Supervise the jobs that the block submits, and wait for them all at its end."""
        with self.children.supervised():
            yield
            while self.children.running:
                self._collect()
        if self.children.stop.signal:
            raise Interrupted(self.children.stop.signal)

    def submit(self, config: DictConfig, request: Request) -> None:
        """Start a job, after waiting for a free slot if there is none."""
        if len(self.children.running) == self.slots:
            self._collect()
        if self.children.stop.signal:
            return
        slot = min(set(range(self.slots)) - set(self.children.running))
        trainer = {"devices": self._devices_of(slot), "parallel": self.slots, "progress": False}
        placed = OmegaConf.merge(config, {"trainer": trainer})
        assert isinstance(placed, DictConfig)
        self.overrides[slot] = request.overrides
        self.children.start(slot, partial(run_job, placed, request))

    def _devices_of(self, slot: int) -> list[int] | int:
        """Return a slot's `trainer.devices`. With more slots than GPUs, the slots share them."""
        if not self.gpus:
            return self.devices_per_job
        first = slot * self.devices_per_job
        return [self.gpus[at % len(self.gpus)] for at in range(first, first + self.devices_per_job)]

    def _collect(self) -> None:
        """Wait for the next job to end, and keep its outcome."""
        done = self.children.next_done()
        assert done is not None
        slot, outcome = done
        if isinstance(outcome, Exception):
            outcome = Outcome(self.overrides[slot], str(outcome), failed=True)
        self.outcomes.append(outcome)
