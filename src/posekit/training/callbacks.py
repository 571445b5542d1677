"""What happens between steps: keeping time, logging, saving, validating and stopping."""

import math
import time
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from posekit.core.errors import PosekitError
from posekit.metrics.score import Score
from posekit.training.loggers import Journal, flattened
from posekit.training.module import PoseModule
from posekit.training.run_folder import RunFolder
from posekit.training.signals import Interrupted, StopRequest
from posekit.training.validation import settle_threshold, validate

GPU_STRIDE = 10
"""Looking at a loss makes a GPU wait, so there it is done only every so many steps."""

console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


class Conductor(Callback):
    """One callback, since the order matters: no step is saved before its loss is known to be finite."""

    def __init__(self, folder: RunFolder, journal: Journal | None, stop: StopRequest) -> None:
        self.folder, self.journal, self.stop = folder, journal, stop
        self.score: Score | None = None
        self.bar = Progress(
            TextColumn("training"),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
            TextColumn("{task.description}", markup=False),
            console=console,
            transient=True,
        )

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self.options = module.plan.config.trainer
        self.every = module.plan.config.logger.every
        self.validated = int(module.progress * self.options.validations)
        self.saved_at = self.logged_at = module.seconds
        self.logged_step = trainer.global_step
        self.clock: float | None = None
        self.task = self.bar.add_task("", total=1.0, completed=module.progress)
        if self.journal:
            self.journal.rewind(trainer.global_step)
            if self.options.progress:
                self.bar.start()

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        step, length = trainer.global_step, module.plan.length
        if module.device.type != "cpu" and step % GPU_STRIDE and step != length.steps and self.clock is not None:
            return
        terms, signal = self._agree(trainer, module)
        if not math.isfinite(sum(terms.values())):
            broken = ", ".join(name for name, value in terms.items() if not math.isfinite(value))
            raise self._diverged(f"the loss ({broken}) is not finite at step {step}")
        finished = module.progress >= 1
        if step - self.logged_step >= self.every or finished:
            self._log(module, terms)
        if finished and module.plan.config.threshold == "auto":
            settle_threshold(module)
        if finished or signal or module.seconds - self.saved_at >= 60 * self.options.save_minutes:
            self._save(trainer, module)
        if signal:
            raise Interrupted(signal, step)
        if finished or int(module.progress * self.options.validations) > self.validated:
            self.validate(module)
        trainer.should_stop = finished
        self.clock = time.monotonic()

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        self.bar.stop()

    def on_exception(self, trainer: Trainer, module: Any, exception: BaseException) -> None:
        self.bar.stop()

    def validate(self, module: PoseModule) -> None:
        self.validated = int(module.progress * module.plan.config.trainer.validations)
        picture = self.folder.path / "validation.jpg"
        self.score = score = validate(module, picture)
        if self.journal:
            values = flattened({"score": score.value, **score.details}, "val/", "/")
            self.journal.log(module.global_step, {k: v for k, v in values.items() if isinstance(v, int | float)})
            self.journal.show(module.global_step, picture)
            console.print(f"step {module.global_step:,}, {module.seconds / 60:.1f} min: {score.metric} {score.value:.1f}")

    def _agree(self, trainer: Trainer, module: PoseModule) -> tuple[dict[str, float], int]:
        """All ranks get the same losses, time and stop signal, so that they all act alike."""
        terms = trainer.strategy.reduce(torch.stack(list(module.terms.values())).float()).tolist()
        # The first step is left out of the time: it starts workers and records graphs.
        shared = [0.0 if self.clock is None else time.monotonic() - self.clock, self.stop.signal]
        if trainer.world_size > 1:
            shared = trainer.strategy.reduce(torch.tensor(shared, device=module.device), reduce_op="max").tolist()
        module.seconds += shared[0]
        return dict(zip(module.terms, terms, strict=True)), int(shared[1])

    def _log(self, module: PoseModule, terms: dict[str, float]) -> None:
        step, loss = module.global_step, sum(terms.values())
        samples = (step - self.logged_step) * module.plan.config.batch_size
        speed = samples / (module.seconds - self.logged_at) if module.seconds > self.logged_at else 0.0
        self.logged_step, self.logged_at = step, module.seconds
        self.bar.update(self.task, completed=module.progress, description=f"loss {loss:.3f}, {speed:.0f} samples/s")
        if self.journal:
            values = {"lr": module.rate, "samples_per_second": speed, "minutes": module.seconds / 60}
            self.journal.log(step, {**flattened({"total": loss, **terms}, "loss/"), **flattened(values, "train/")})

    def _save(self, trainer: Trainer, module: PoseModule) -> None:
        if not all(tensor.isfinite().all() for tensor in module.live.state_dict().values()):
            raise self._diverged(f"the weights are not finite at step {trainer.global_step}")
        trainer.save_checkpoint(self.folder.checkpoint, weights_only=False)
        self.saved_at = module.seconds

    def _diverged(self, cause: str) -> PosekitError:
        kept = f" {self.folder.checkpoint} is the last good save." if self.folder.checkpoint.exists() else ""
        return PosekitError(f"Training diverged: {cause}. Try a lower optimizer.lr.{kept}")
