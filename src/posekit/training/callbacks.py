"""What happens between steps: keeping time, logging, saving, validating and stopping."""

import math
import time
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from posekit.core.errors import PosekitError
from posekit.metrics.score import Score
from posekit.training.config import flattened
from posekit.training.console import console
from posekit.training.loggers import Journal
from posekit.training.module import PoseModule
from posekit.training.ranks import Ranks
from posekit.training.run_folder import RunFolder
from posekit.training.signals import Interrupted, StopRequest
from posekit.training.validation import scoring_protocol, settle_threshold, validate

GPU_STRIDE = 10
"""Looking at a loss makes a GPU wait, so there it is done only every so many steps."""


class Conductor(Callback):
    """One callback, since the order matters: no step is saved before its loss is known to be finite."""

    def __init__(self, folder: RunFolder, journal: Journal | None, stop: StopRequest, ranks: Ranks) -> None:
        """Only rank 0 has a journal."""
        self.folder, self.journal, self.stop, self.ranks = folder, journal, stop, ranks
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
        self.saved_step = self.logged_step = trainer.global_step
        self.clock: float | None = None
        self.task = self.bar.add_task("", total=1.0, completed=module.progress)
        if self.journal:
            self.journal.rewind(trainer.global_step)
            if self.options.progress and console.is_terminal:
                self.bar.start()

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        step, length = trainer.global_step, module.plan.length
        if (
            module.device.type != "cpu"
            and step % GPU_STRIDE
            and step != length.steps
            and self.clock is not None
        ):
            return
        terms = self._agree(trainer, module)
        if not math.isfinite(sum(terms.values())):
            broken = ", ".join(name for name, value in terms.items() if not math.isfinite(value))
            raise self._diverged(f"the loss ({broken}) is not finite at step {step}")
        finished = module.progress >= 1
        if step // self.every > self.logged_step // self.every or finished:
            self._log(module, terms)
        if finished or module.seconds - self.saved_at >= 60 * self.options.save_minutes:
            self._save(trainer, module)
        due = finished or int(module.progress * self.options.validations) > self.validated
        if self.signal or (due and not self._validate(module)):
            self._save(trainer, module)
            raise Interrupted(self.signal or self._largest(self.stop.signal)[0], step)
        trainer.should_stop = finished
        self.clock = time.monotonic()

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        self._close_bar()

    def on_exception(self, trainer: Trainer, module: Any, exception: BaseException) -> None:
        self._close_bar()

    def _close_bar(self) -> None:
        if self.bar.live.is_started:  # or Rich would print an empty line
            self.bar.stop()

    def _validate(self, module: PoseModule) -> bool:
        """False if a stop signal cut it short."""
        self.validated = int(module.progress * self.options.validations)
        self._settle_weights(module)
        protocol = scoring_protocol(module.plan, module.spec, module.network, module.device)
        self.score = score = validate(protocol, self.ranks, self.folder.picture, lambda: self.stop.signal)
        if score and self.journal:
            self.journal.log_score(module.global_step, score)
            when = f"step {module.global_step:,}, {module.seconds / 60:.1f} min"
            console.print(f"{when}: {score.headline}")
        return score is not None

    def _agree(self, trainer: Trainer, module: PoseModule) -> dict[str, float]:
        """All ranks get the same losses, time and stop signal, so that they all act alike."""
        terms = trainer.strategy.reduce(torch.stack(list(module.terms.values())).float()).tolist()
        # The first step is left out of the time: it starts workers and records graphs.
        elapsed = 0.0 if self.clock is None else time.monotonic() - self.clock
        microseconds, self.signal = self._largest(round(elapsed * 1e6), self.stop.signal)
        module.seconds += microseconds / 1e6
        return dict(zip(module.terms, terms, strict=True))

    def _largest(self, *values: int) -> list[int]:
        """Of each value, over the ranks."""
        shared = torch.tensor(values)
        if self.ranks.count > 1:
            torch.distributed.all_reduce(shared, torch.distributed.ReduceOp.MAX, self.ranks.group)
        return shared.tolist()

    def _log(self, module: PoseModule, terms: dict[str, float]) -> None:
        step, loss = module.global_step, sum(terms.values())
        samples = (step - self.logged_step) * module.plan.config.batch_size
        speed = samples / (module.seconds - self.logged_at) if module.seconds > self.logged_at else 0.0
        self.logged_step, self.logged_at = step, module.seconds
        self.bar.update(
            self.task, completed=module.progress, description=f"loss {loss:.3f}, {speed:.0f} samples/s"
        )
        if self.journal:
            values = {"lr": module.rate, "samples_per_second": speed, "minutes": module.seconds / 60}
            self.journal.log(
                step, {**flattened({"total": loss, **terms}, "loss/"), **flattened(values, "train/")}
            )

    def _save(self, trainer: Trainer, module: PoseModule) -> None:
        if self.saved_step == trainer.global_step:
            return
        self._settle_weights(module)
        if module.progress >= 1 and module.plan.config.threshold == "auto":
            settle_threshold(module)
        trainer.save_checkpoint(self.folder.checkpoint, weights_only=False)
        self.saved_at, self.saved_step = module.seconds, trainer.global_step

    def _settle_weights(self, module: PoseModule) -> None:
        """Each rank's batch norms have seen their own last batch. Rank 0's are the ones that are saved."""
        if self.ranks.count > 1:
            for buffer in module.buffers():
                shared = buffer.contiguous()
                torch.distributed.broadcast(shared, 0)
                if shared is not buffer:
                    buffer.copy_(shared)
        if not torch.stack([tensor.isfinite().all() for tensor in module.live.state_dict().values()]).all():
            raise self._diverged(f"the weights are not finite at step {module.global_step}")

    def _diverged(self, cause: str) -> PosekitError:
        kept = f" {self.folder.checkpoint} is the last good save." if self.folder.checkpoint.exists() else ""
        return PosekitError(f"Training diverged: {cause}. Try a lower optimizer.lr.{kept}")
