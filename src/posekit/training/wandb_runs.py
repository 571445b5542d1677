"""Starting and finishing wandb runs, which are offline until the user says otherwise."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from posekit.core.errors import PosekitError


@contextmanager
def wandb_run(options: DictConfig, folder: Path, **details: Any) -> Iterator[Any]:
    """Open a wandb run that is kept in `folder`, or yield None if wandb is off.

    `options` is a config's `logger` section, and `details` go to `wandb.init`.
    """
    if not options.wandb:
        yield None
        return
    import wandb

    try:
        run = wandb.init(
            project=options.project,
            entity=options.entity,
            tags=list(options.tags),
            mode="online" if options.online else "offline",
            dir=folder,
            reinit="create_new",  # the caller may have a run of their own
            settings=wandb.Settings(silent=not options.online, console="off"),
            **details,
        )
    except wandb.Error as error:
        raise PosekitError(f"wandb could not start: {error} To train without it, add logger=csv.") from error
    exit_code = 1
    try:
        yield run
        exit_code = 0
    finally:
        try:
            run.finish(exit_code)  # or the jobs of a sweep would merge into one run
        except Exception:  # its process is gone; the next job gets a new one
            with suppress(Exception):
                wandb.teardown()


def log_table(
    name: str, columns: Sequence[str], rows: Sequence[Sequence[Any]], plot: Path, options: DictConfig
) -> None:
    """Log a table and its plot as a run of its own, which is kept beside the plot."""
    with wandb_run(options, plot.parent, name=name, group="tables", job_type="table") as run:
        if run:
            import wandb

            table = wandb.Table(list(columns), [list(row) for row in rows], allow_mixed_types=True)
            run.log({f"tables/{name}": table, f"plots/{name}": wandb.Image(str(plot))})
