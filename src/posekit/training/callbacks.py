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

GPU_STRIDE = 10
"""Looking at a loss makes a GPU wait, so there it is done only every so many steps."""
NEVER = sys.maxsize


class StepCallback(Callback):
    """Acts after each optimiser step, and so not in the middle of accumulated batches."""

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
    """Seeds a backbone's dropout, so that on a CPU a resumed run draws what an unbroken one would."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_batch_start(self, trainer: Trainer, module: Any, batch: Any, batch_idx: int) -> None:
        number = (
            trainer.global_step * trainer.accumulate_grad_batches
            + batch_idx % trainer.accumulate_grad_batches
        )
        torch.default_generator.manual_seed(hash((self.seed, number, trainer.global_rank)))


class TrainingTimer(StepCallback, Timer):
    """Counts the time of training alone, across resumes and alike on all ranks, and ends the run."""

    def __init__(self, length: Length, samples_per_step: int, ranks: Ranks) -> None:
        Timer.__init__(self, timedelta(minutes=length.minutes) if length.minutes else None, verbose=False)
        self.length, self.samples_per_step, self.ranks = length, samples_per_step, ranks
        self.seconds = self.samples_per_second = self.progress = 0.0
        self._clock: float | None = None

    def time_elapsed(self, stage: str = "train") -> float:
        return self.seconds

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self.progress = self.length.progress(trainer.global_step, self.seconds)
        self._window_start = (trainer.global_step + 1, self.seconds)

    def on_step_end(self, trainer: Trainer, module: Any) -> None:
        # The first step is left out: it starts workers, compiles and records graphs.
        now, step = time.monotonic(), trainer.global_step
        elapsed, self._clock = now - (self._clock or now), now
        self.seconds += self.ranks.largest(round(elapsed * 1e6)) / 1e6
        self.progress = self.length.progress(step, self.seconds)
        trainer.should_stop |= self.progress >= 1

        first_step, first_seconds = self._window_start
        if self.seconds > first_seconds:
            self.samples_per_second = (
                (step - first_step) * self.samples_per_step / (self.seconds - first_seconds)
            )
        if step - first_step >= trainer.log_every_n_steps:  # type: ignore[attr-defined]
            self._window_start = (step, self.seconds)
        module.log_dict(
            {"train/samples_per_second": self.samples_per_second, "train/minutes": self.seconds / 60}
        )

    def on_validation_start(self, trainer: Trainer, module: Any) -> None:
        self._paused_at = time.monotonic()

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        if self._clock is not None:
            self._clock += time.monotonic() - self._paused_at

    def on_save_checkpoint(self, trainer: Trainer, module: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint.update(seconds=self.seconds, finished=trainer.should_stop)

    def on_load_checkpoint(self, trainer: Trainer, module: Any, checkpoint: dict[str, Any]) -> None:
        self.seconds = checkpoint["seconds"]


class FiniteLoss(Callback):
    """Stops the run when its loss is not finite, before that step can be saved."""

    def __init__(self, folder: RunFolder, ranks: Ranks) -> None:
        self.folder, self.ranks = folder, ranks

    def on_train_batch_end(
        self, trainer: Trainer, module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if module.device.type != "cpu" and trainer.global_step % GPU_STRIDE:
            return
        if self.ranks.largest(not math.isfinite(outputs["loss"].item())):
            terms: Mapping[str, torch.Tensor] = trainer.callback_metrics
            broken = [
                name[5:] for name, value in terms.items() if name.startswith("loss/") and not value.isfinite()
            ]
            named = f" ({', '.join(name for name in broken if name != 'total')})" if broken else ""
            raise diverged(f"the loss{named} is not finite at step {trainer.global_step}", self.folder)


class EvenValidations(StepCallback):
    """Spreads validations over a run of steps or of minutes. The last scores the final weights."""

    def __init__(self, count: int, timer: TrainingTimer) -> None:
        self.count, self.timer = count, timer

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self._done = int(self.timer.progress * self.count)

    def on_train_batch_start(self, trainer: Trainer, module: Any, batch: Any, batch_idx: int) -> None:
        super().on_train_batch_start(trainer, module, batch, batch_idx)
        trainer.val_check_batch = NEVER

    def on_step_end(self, trainer: Trainer, module: Any) -> None:
        if (due := int(self.timer.progress * self.count)) > self._done:
            self._done, trainer.val_check_batch = due, 1


class SaveLast(StepCallback):
    """Saves last.ckpt every few minutes, before each validation, at the end, and when the run must stop."""

    def __init__(
        self, folder: RunFolder, minutes: float, timer: TrainingTimer, stop: StopRequest, ranks: Ranks
    ) -> None:
        self.folder, self.minutes, self.timer, self.stop, self.ranks = folder, minutes, timer, stop, ranks
        self._signal = 0
        self._between_steps = False

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self._saved, self._saved_at = (trainer.global_step, False), self.timer.seconds

    def on_train_batch_start(self, trainer: Trainer, module: Any, batch: Any, batch_idx: int) -> None:
        self._raise_if_stopped(trainer)  # only now, so that the last step has been logged
        self._between_steps = False
        super().on_train_batch_start(trainer, module, batch, batch_idx)

    def on_step_end(self, trainer: Trainer, module: Any) -> None:
        self._signal, self._between_steps = self.ranks.largest(self.stop.signal), True
        is_due = self.timer.seconds - self._saved_at >= 60 * self.minutes
        if self._signal or is_due or trainer.should_stop or trainer.val_check_batch == 1:
            self._save(trainer, module)

    def on_validation_batch_start(
        self, trainer: Trainer, module: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        if self._between_steps and (signal := self.ranks.largest(self.stop.signal)):
            self._signal = signal
            self._save(trainer, module)
            self._raise_if_stopped(trainer)

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        trainer.should_stop = True  # whatever ended the run, such as EarlyStopping, it has finished
        self._save(trainer, module)

    def on_exception(self, trainer: Trainer, module: Any, exception: BaseException) -> None:
        """Keep the weights when a loader or a validation fails. Other ranks could not join in."""
        if self._between_steps and self.ranks.count == 1 and not isinstance(exception, Interrupted):
            self._save(trainer, module)

    def _raise_if_stopped(self, trainer: Trainer) -> None:
        if self._signal:
            raise Interrupted(self._signal, trainer.global_step)

    def _save(self, trainer: Trainer, module: Any) -> None:
        state = (trainer.global_step, trainer.should_stop)
        if state == self._saved:
            return
        self._saved, self._saved_at = state, self.timer.seconds
        module.synchronise_buffers()
        if not torch.stack(
            [tensor.isfinite().all() for tensor in module.network.state_dict().values()]
        ).all():
            raise diverged(f"the weights are not finite at step {trainer.global_step}", self.folder)
        try:
            if trainer.should_stop or trainer.val_check_batch == 1:
                module.calibrate_threshold()
        finally:  # calibration reads photos, which may have gone
            trainer.save_checkpoint(self.folder.checkpoint, weights_only=False)


def diverged(cause: str, folder: RunFolder) -> PosekitError:
    kept = f" {folder.checkpoint} is the last good save." if folder.checkpoint.exists() else ""
    return PosekitError(f"Training diverged: {cause}. Try a lower optimizer.lr.{kept}")
