"""Where a run's figures go: always metrics.csv, and wandb unless it is switched off."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omegaconf import DictConfig

from posekit.core.errors import PosekitError
from posekit.metrics.score import Score
from posekit.training.config import flattened, plain
from posekit.training.console import console
from posekit.training.run_folder import RunFolder

if TYPE_CHECKING:
    from posekit.training.plan import Plan


class Journal:
    """metrics.csv has a row for each step, name and value, so that resuming only ever appends."""

    def __init__(self, folder: RunFolder, run: Any) -> None:
        self.folder, self.wandb = folder, run

    def rewind(self, step: int) -> None:
        """Forget what was logged after the save from which the run goes on."""
        file = self.folder.metrics
        lines = file.read_text("utf-8", "replace").splitlines(keepends=True) if file.exists() else []
        logged = ((line.partition(",")[0], line) for line in lines if line.endswith("\n"))
        kept = [line for at, line in logged if at.isdecimal() and int(at) <= step]
        self.folder.write(file.name, "step,name,value\n" + "".join(kept))

    def log(self, step: int, values: Mapping[str, float]) -> None:
        try:
            with self.folder.metrics.open("a", newline="", encoding="utf-8") as stream:
                csv.writer(stream, lineterminator="\n").writerows((step, *entry) for entry in values.items())
        except OSError as error:
            raise PosekitError(f"Could not write {self.folder.metrics}: {error.strerror}.") from error
        if self.wandb:
            with self._sparing_the_run():
                self.wandb.log({"step": step, **values})

    def log_score(self, step: int, score: Score, to_file: bool = True) -> None:
        values = flattened({"score": score.value, **score.details}, "val/", "/")
        if to_file:
            self.log(step, values)
        if self.wandb:
            import wandb

            with self._sparing_the_run():
                rest = {"val/overlays": wandb.Image(str(self.folder.picture))} if to_file else values
                self.wandb.log({"step": step, **rest})
                self.wandb.summary.update({"metric": score.metric, "protocol": score.protocol})

    @contextmanager
    def _sparing_the_run(self) -> Iterator[None]:
        """Slurm's SIGTERM also ends wandb's own process, just before the save that matters most."""
        try:
            yield
        except Exception as error:
            self.wandb = None
            console.print(f"wandb has stopped ({error!r}). The run goes on, and logs to metrics.csv.")


@contextmanager
def open_journal(folder: RunFolder, plan: "Plan") -> Iterator[Journal]:
    """A job that is resumed has the same id, and so continues its wandb run."""
    config = plan.config
    with _wandb_run(
        config.logger,
        folder.path,
        id=f"{folder.record['id']}-{plan.scoring_name}",
        name=f"{plan.group}-seed{config.seed}",
        group=plan.group,
        job_type="train",
        config=flattened(plain(config)) | {"variant": plan.variant, "datasets": plan.sources.names},
        resume="allow" if config.logger.online else None,
    ) as run:
        if run:
            # wandb drops a row with a lower step of its own, and a resumed run repeats some.
            run.define_metric("*", step_metric="step")
        yield Journal(folder, run)


def log_table(
    name: str, columns: Sequence[str], rows: Sequence[Sequence[Any]], folder: Path, options: DictConfig
) -> None:
    """As a wandb run of its own, kept in `folder`. `options` is a config's `logger`."""
    with _wandb_run(options, folder, name=name, group="tables", job_type="table") as run:
        if run:
            import wandb

            table = wandb.Table(list(columns), [list(row) for row in rows], allow_mixed_types=True)
            run.log({f"tables/{name}": table})


@contextmanager
def _wandb_run(options: DictConfig, folder: Path, **details: Any) -> Iterator[Any]:
    if not options.wandb:
        yield None
        return
    import wandb

    try:
        run = wandb.init(
            project=options.project,
            entity=options.entity,
            mode="online" if options.online else "offline",
            dir=folder,
            reinit="create_new",  # the caller may have a run of their own
            settings=wandb.Settings(silent=not options.online, console="off"),
            **details,
        )
    except wandb.Error as error:
        raise PosekitError(f"wandb could not start: {error} To train without it, add logger=csv.") from error
    status = 1
    try:
        yield run
        status = 0
    finally:
        try:
            run.finish(status)  # or the jobs of a sweep would merge into one run
        except Exception:  # its process is gone; the next job gets a new one
            with suppress(Exception):
                wandb.teardown()
