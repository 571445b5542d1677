"""The callbacks that show a run to its user: the progress bar, and each validation's score and overlays."""

from typing import Any

from pytorch_lightning import Callback, Trainer
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from posekit.lightning.validation import draw_overlays
from posekit.training.callbacks import StepCallback, TrainingTimer
from posekit.training.console import console
from posekit.training.loggers import MetricsFileLogger, WandbRunLogger
from posekit.training.run_folder import RunFolder


class RunProgressBar(StepCallback):
    """Shows one progress bar for the whole run, whereas Lightning shows one for each epoch."""

    def __init__(self, timer: TrainingTimer) -> None:
        self.timer = timer
        columns = (TextColumn("training"), BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
        self.bar = Progress(
            *columns, TextColumn("{task.description}", markup=False), console=console, transient=True
        )

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self.task = self.bar.add_task("", total=1.0)
        self.bar.start()

    def on_step_end(self, trainer: Trainer, module: Any) -> None:
        if trainer.global_step % trainer.log_every_n_steps == 0:  # type: ignore[attr-defined]
            loss = trainer.callback_metrics["loss/total"]
            text = f"loss {loss:.3f}, {self.timer.samples_per_second:.0f} samples/s"
            self.bar.update(self.task, completed=self.timer.progress, description=text)

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        self.bar.stop()

    def on_exception(self, trainer: Trainer, module: Any, exception: BaseException) -> None:
        if self.bar.live.is_started:  # or Rich would print an empty line
            self.bar.stop()


class ReportScores(Callback):
    """Prints and logs each validation's score, and draws its overlays. It also rewinds metrics.csv."""

    def __init__(self, folder: RunFolder, timer: TrainingTimer) -> None:
        self.folder = folder
        self.timer = timer
        self.scored_step: int | None = None
        """The step of the last validation that saw every photo."""

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        for logger in trainer.loggers:
            if isinstance(logger, MetricsFileLogger):
                logger.rewind(trainer.global_step)

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        if module.score is None:
            return
        if len(module.results) == len(module.evaluation.cases):
            self.scored_step = trainer.global_step
        if trainer.is_global_zero:
            draw_overlays(module.evaluation, module.results, self.folder.picture)
            console.print(
                f"step {trainer.global_step:,}, {self.timer.seconds / 60:.1f} min: {module.score.headline}"
            )
        for logger in trainer.loggers:
            if isinstance(logger, WandbRunLogger):
                logger.log_score(module.score, self.folder.picture)
