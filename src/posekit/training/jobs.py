"""Running the jobs of a sweep: one, or several side by side. Torch is imported only by who trains."""

import math
import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from omegaconf import DictConfig, OmegaConf

from posekit.core.errors import PosekitError
from posekit.training.console import console
from posekit.training.request import Request
from posekit.training.signals import Interrupted


@dataclass(frozen=True)
class Outcome:
    overrides: tuple[str, ...]
    summary: str
    failed: bool = False
    score: float = math.nan

    def __float__(self) -> float:
        """The job's result for a sweeper that optimises. Optuna takes NaN for a failed trial."""
        return self.score

    def __str__(self) -> str:
        return f"FAILED: {self.summary}" if self.failed else self.summary


def run_job(config: DictConfig, request: Request) -> Outcome:
    from posekit.training.run import run_training

    try:
        run = run_training(config, request)
    except Interrupted:
        raise
    except Exception as error:
        known = isinstance(error, PosekitError | OSError)
        if not known and "TORCHELASTIC_RUN_ID" in os.environ:
            raise SystemExit(traceback.format_exc()) from error  # the other ranks may still be in this job
        console.print(f"The job failed: {error if known else traceback.format_exc()}")
        return Outcome(
            request.overrides, (str(error) if known else repr(error)).partition("\n")[0], failed=True
        )
    return Outcome(request.overrides, f"{run.score.headline} in {run.folder}", score=run.score.value)


class SideBySide:
    """Each job gets a process, and the GPUs that came free last."""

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
        self.each = len(chosen_devices(options.accelerator, options.devices))
        self.slots = max(1, len(self.gpus) // self.each) if options.parallel == "auto" else options.parallel
        self.children = Children()
        self.overrides: dict[int, tuple[str, ...]] = {}
        self.outcomes: list[Outcome] = []

    @contextmanager
    def running(self) -> Iterator[None]:
        with self.children.supervised():
            yield
            while self.children.running:
                self._collect()
        if self.children.stop.signal:
            raise Interrupted(self.children.stop.signal)

    def submit(self, config: DictConfig, request: Request) -> None:
        if len(self.children.running) == self.slots:
            self._collect()
        if self.children.stop.signal:
            return
        slot = min(set(range(self.slots)) - set(self.children.running))
        own = range(slot * self.each, (slot + 1) * self.each)
        devices = [self.gpus[at % len(self.gpus)] for at in own] if self.gpus else self.each
        placed = OmegaConf.merge(
            config, {"trainer": {"devices": devices, "parallel": self.slots, "progress": False}}
        )
        assert isinstance(placed, DictConfig)
        self.overrides[slot] = request.overrides
        self.children.start(slot, partial(run_job, placed, request))

    def _collect(self) -> None:
        done = self.children.next_done()
        assert done is not None
        slot, outcome = done
        if isinstance(outcome, Exception):
            outcome = Outcome(self.overrides[slot], str(outcome), failed=True)
        self.outcomes.append(outcome)
