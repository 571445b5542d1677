"""The callbacks of `posekit train`. `run.py` lists them in the order that they rely on."""

import math
import sys
import time
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import Timer

from posekit.core.errors import PosekitError
from posekit.training.length import Length
from posekit.training.ranks import Ranks
from posekit.training.run_folder import RunFolder
from posekit.training.signals import Interrupted, StopRequest

GPU_LOSS_CHECK_STEPS = 10
"""Reading the loss makes the CPU wait for the GPU, so on a GPU it is checked only once in this many steps."""
NEVER = sys.maxsize
"""A validation interval, in batches, that no run reaches."""
_NOW = 1
"""The validation interval that makes Lightning validate after the current batch."""


class StepCallback(Callback):
    """A callback whose `on_step_end` runs after each optimiser step, and not after each accumulated batch."""

    _step = 0

    def on_train_batch_start(self, trainer: Trainer, module: Any, batch: Any, batch_idx: int) -> None:
        self._step = trainer.global_step

    def on_train_batch_end(
        self, trainer: Trainer, module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if trainer.global_step != self._step:
            self.on_step_end(trainer, module)

    def on_step_end(self, trainer: Trainer, module: Any) -> None:
        raise NotImplementedError


class SeedEachBatch(Callback):
    """Seeds PyTorch before each batch, so that on a CPU a resumed run has the dropout of an unbroken one."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_batch_start(self, trainer: Trainer, module: Any, batch: Any, batch_idx: int) -> None:
        accumulated = trainer.accumulate_grad_batches
        number = trainer.global_step * accumulated + batch_idx % accumulated
        torch.default_generator.manual_seed(hash((self.seed, number, trainer.global_rank)))


class TrainingTimer(StepCallback, Timer):
    """Measures the training time and the throughput, and stops the run when it reaches its length.

    The time leaves out validation, carries over a resume, and is the same on all ranks.
    """

    def __init__(self, length: Length, samples_per_step: int, ranks: Ranks) -> None:
        Timer.__init__(self, timedelta(minutes=length.minutes) if length.minutes else None, verbose=False)
        self.length = length
        self.samples_per_step = samples_per_step
        self.ranks = ranks
        self.seconds = 0.0
        self.samples_per_second = 0.0
        self.progress = 0.0
        self._last_step_end: float | None = None

    def time_elapsed(self, stage: str = "train") -> float:
        return self.seconds

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self.progress = self.length.progress(trainer.global_step, self.seconds)
        self._window_start = (trainer.global_step + 1, self.seconds)

    def on_step_end(self, trainer: Trainer, module: Any) -> None:
        now = time.monotonic()
        # The first step is not counted, because it also starts workers, compiles and records CUDA graphs.
        elapsed = 0.0 if self._last_step_end is None else now - self._last_step_end
        self._last_step_end = now
        microseconds = self.ranks.largest(round(elapsed * 1e6))
        self.seconds += microseconds / 1e6
        self.progress = self.length.progress(trainer.global_step, self.seconds)
        if self.progress >= 1:
            trainer.should_stop = True
        self._measure_throughput(trainer)
        module.log_dict(
            {"train/samples_per_second": self.samples_per_second, "train/minutes": self.seconds / 60}
        )

    def _measure_throughput(self, trainer: Trainer) -> None:
        """Average the samples per second over a window that starts anew after each logging interval."""
        first_step, first_seconds = self._window_start
        steps = trainer.global_step - first_step
        if self.seconds > first_seconds:
            self.samples_per_second = steps * self.samples_per_step / (self.seconds - first_seconds)
        if steps >= trainer.log_every_n_steps:  # type: ignore[attr-defined]
            self._window_start = (trainer.global_step, self.seconds)

    def on_validation_start(self, trainer: Trainer, module: Any) -> None:
        self._paused_at = time.monotonic()

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        if self._last_step_end is not None:
            self._last_step_end += time.monotonic() - self._paused_at

    def on_save_checkpoint(self, trainer: Trainer, module: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint.update(seconds=self.seconds, finished=trainer.should_stop)

    def on_load_checkpoint(self, trainer: Trainer, module: Any, checkpoint: dict[str, Any]) -> None:
        self.seconds = checkpoint["seconds"]


class FiniteLoss(Callback):
    """Stops the run when its loss is not finite, before that step can be saved."""

    def __init__(self, folder: RunFolder, ranks: Ranks) -> None:
        self.folder = folder
        self.ranks = ranks

    def on_train_batch_end(
        self, trainer: Trainer, module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if module.device.type != "cpu" and trainer.global_step % GPU_LOSS_CHECK_STEPS != 0:
            return
        is_finite = math.isfinite(outputs["loss"].item())
        if self.ranks.largest(0 if is_finite else 1):  # if one rank stops, all must
            broken = _broken_terms(trainer.callback_metrics)
            named = f" ({', '.join(broken)})" if broken else ""
            raise diverged(f"the loss{named} is not finite at step {trainer.global_step}", self.folder)


class EvenValidations(StepCallback):
    """Spreads `count` validations evenly over a run of steps or of minutes. The last is at its end."""

    def __init__(self, count: int, timer: TrainingTimer) -> None:
        self.count = count
        self.timer = timer

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self._done = int(self.timer.progress * self.count)

    def on_train_batch_start(self, trainer: Trainer, module: Any, batch: Any, batch_idx: int) -> None:
        super().on_train_batch_start(trainer, module, batch, batch_idx)
        trainer.val_check_batch = NEVER

    def on_step_end(self, trainer: Trainer, module: Any) -> None:
        due = int(self.timer.progress * self.count)
        if due > self._done:
            self._done = due
            trainer.val_check_batch = _NOW


class SaveLast(StepCallback):
    """Saves last.ckpt every few minutes, before each validation, at the end, and when the run must stop."""

    def __init__(
        self, folder: RunFolder, minutes: float, timer: TrainingTimer, stop: StopRequest, ranks: Ranks
    ) -> None:
        self.folder = folder
        self.minutes = minutes
        self.timer = timer
        self.stop = stop
        self.ranks = ranks
        self._signal = 0
        self._between_steps = False

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self._saved = (trainer.global_step, False)  # the step of the last save, and whether it was final
        self._saved_at = self.timer.seconds

    def on_train_batch_start(self, trainer: Trainer, module: Any, batch: Any, batch_idx: int) -> None:
        self._raise_if_stopped(trainer)  # only now, so that the last step has been logged
        self._between_steps = False
        super().on_train_batch_start(trainer, module, batch, batch_idx)

    def on_step_end(self, trainer: Trainer, module: Any) -> None:
        self._signal = self.ranks.largest(self.stop.signal)
        self._between_steps = True
        is_due = self.timer.seconds - self._saved_at >= 60 * self.minutes
        if self._signal or is_due or trainer.should_stop or trainer.val_check_batch == _NOW:
            self._save(trainer, module)

    def on_validation_batch_start(
        self, trainer: Trainer, module: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if not self._between_steps:
            return
        signal = self.ranks.largest(self.stop.signal)
        if signal:
            self._signal = signal
            self._save(trainer, module)
            self._raise_if_stopped(trainer)

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        trainer.should_stop = True  # whatever ended the run, such as EarlyStopping, it has finished
        self._save(trainer, module)

    def on_exception(self, trainer: Trainer, module: Any, exception: BaseException) -> None:
        """Save the weights when a DataLoader or a validation fails.

        This needs a single rank, because the other ranks would not join in the save.
        """
        if self._between_steps and self.ranks.count == 1 and not isinstance(exception, Interrupted):
            self._save(trainer, module)

    def _raise_if_stopped(self, trainer: Trainer) -> None:
        if self._signal:
            raise Interrupted(self._signal, trainer.global_step)

    def _save(self, trainer: Trainer, module: Any) -> None:
        state = (trainer.global_step, trainer.should_stop)
        if state == self._saved:
            return
        self._saved = state
        self._saved_at = self.timer.seconds
        module.synchronise_buffers()
        are_finite = [tensor.isfinite().all() for tensor in module.network.state_dict().values()]
        if not torch.stack(are_finite).all():
            raise diverged(f"the weights are not finite at step {trainer.global_step}", self.folder)
        try:
            if trainer.should_stop or trainer.val_check_batch == _NOW:
                module.calibrate_threshold()
        finally:  # calibration reads photos, which may have gone
            trainer.save_checkpoint(self.folder.checkpoint, weights_only=False)


def diverged(cause: str, folder: RunFolder) -> PosekitError:
    """Make the error for a run whose loss or weights are no longer finite."""
    kept = f" {folder.checkpoint} is the last good save." if folder.checkpoint.exists() else ""
    return PosekitError(f"Training diverged: {cause}. Try a lower optimizer.lr.{kept}")


def _broken_terms(metrics: Mapping[str, torch.Tensor]) -> list[str]:
    """Name the logged terms of the loss that are not finite."""
    return [
        name.removeprefix("loss/")
        for name, value in metrics.items()
        if name.startswith("loss/") and name != "loss/total" and not value.isfinite()
    ]
