"""A run's loggers: always metrics.csv, and wandb or TensorBoard as the config says."""

import csv
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytorch_lightning.loggers import Logger, TensorBoardLogger, WandbLogger

from posekit.core.errors import PosekitError
from posekit.core.files import reporting_write_errors, write_text
from posekit.metrics.score import Score
from posekit.training.config import flattened, plain
from posekit.training.console import console
from posekit.training.naming import variant_name
from posekit.training.run_folder import RunFolder
from posekit.training.wandb_runs import wandb_run

if TYPE_CHECKING:
    from posekit.training.plan import Plan

CurrentStep = Callable[[], int]
"""Returns the optimiser steps done. The step that Lightning gives loggers falls one behind at each resume."""


class MetricsFileLogger(Logger):
    """Logs to metrics.csv in rows of step, name and value, so that a resumed run only has to append."""

    def __init__(self, file: Path, current_step: CurrentStep) -> None:
        super().__init__()
        self.file = file
        self.current_step = current_step

    # These three put a ModelCheckpoint's files into the run's folder.
    @property
    def save_dir(self) -> str:
        return str(self.file.parent)

    @property
    def name(self) -> str:
        return ""

    @property
    def version(self) -> str:
        return ""

    def rewind(self, step: int) -> None:
        """Drop the rows after `step`, which a resumed run logs again, and any half-written row."""
        text = self.file.read_text("utf-8", "replace") if self.file.exists() else ""
        kept = ["step,name,value\n"]
        for line in text.splitlines(keepends=True):
            logged_step = line.partition(",")[0]
            if line.endswith("\n") and logged_step.isdecimal() and int(logged_step) <= step:
                kept.append(line)
        write_text(self.file, "".join(kept))

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """Do nothing, since config.yaml has them."""

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        rows = [(self.current_step(), name, value) for name, value in metrics.items()]
        with reporting_write_errors(self.file), self.file.open("a", newline="", encoding="utf-8") as stream:
            csv.writer(stream, lineterminator="\n").writerows(rows)


class WandbRunLogger(WandbLogger):
    """Logs to an open wandb run, and lets training go on if wandb fails.

    Slurm's SIGTERM ends wandb's own process just before the save that matters most.
    """

    def __init__(self, run: Any, current_step: CurrentStep) -> None:
        super().__init__(experiment=run)
        self.run = run
        self.current_step = current_step
        self.stopped = False
        # A resumed run repeats some steps, which wandb's built-in step would drop. So log the step as data.
        run.define_metric("*", step_metric="step")

    def log_hyperparams(self, params: Any) -> None:
        """Do nothing, since the wandb run has the whole config already."""

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        self._try(lambda: self.run.log({"step": self.current_step(), **metrics}))

    def log_score(self, score: Score, overlays: Path | None) -> None:
        """Log a table of the joints' scores, the picture of overlays, and the protocol."""
        import wandb

        def log() -> None:
            per_joint = score.details.get("per_joint", {})
            joints = wandb.Table(["joint", "score"], [[name, value] for name, value in per_joint.items()])
            pictures = {"val/overlays": wandb.Image(str(overlays))} if overlays else {}
            self.run.log({"step": self.current_step(), "val/joints": joints, **pictures})
            self.run.summary.update({"metric": score.metric, "protocol": score.protocol})

        self._try(log)

    def log_checkpoint(self, file: Path) -> None:
        self._try(lambda: self.run.log_artifact(str(file), f"model-{self.run.id}", "model"))

    def finalize(self, status: str) -> None:
        """Do nothing, since `wandb_run` finishes the run."""

    def _try(self, work: Callable[[], object]) -> None:
        try:
            if not self.stopped:
                work()
        except Exception as error:
            self.stopped = True
            console.print(f"wandb has stopped ({error!r}). The run goes on, and logs to metrics.csv.")


@contextmanager
def open_loggers(folder: RunFolder, plan: Plan, current_step: CurrentStep) -> Iterator[list[Logger]]:
    """Open a job's loggers for the block. A resumed job has the same id, and so continues its wandb run."""
    config = plan.config
    record = folder.record
    loggers: list[Logger] = [MetricsFileLogger(folder.metrics, current_step)]
    if config.logger.tensorboard:
        try:
            loggers.append(TensorBoardLogger(folder.path, "tensorboard", version="", default_hp_metric=False))
        except ModuleNotFoundError as error:
            raise PosekitError("logger=tensorboard needs: pip install tensorboard") from error
    group = variant_name(config.model.name, plan.request.overrides, plan.request.swept_keys)
    facts = {"variant": plan.variant, "datasets": plan.data.names, "git": record["git"]}
    with wandb_run(
        config.logger,
        folder.path,
        id=f"{record['id']}-{plan.scoring_name}",
        name=config.logger.name or f"{group}, seed {config.seed}",
        group=group[:128],  # wandb's limit
        job_type="train",
        config=flattened(plain(config) | facts),
        resume="allow",
    ) as run:
        yield loggers if run is None else [*loggers, WandbRunLogger(run, current_step)]
