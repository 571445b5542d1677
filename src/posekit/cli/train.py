"""`posekit train`."""

from pathlib import Path
from typing import Annotated

import typer

from posekit.cli.data_options import Bystanders, Category, SkeletonFile
from posekit.cli.model_options import TrustOption
from posekit.core.errors import PosekitError


def train(
    overrides: Annotated[
        list[str] | None,
        typer.Argument(
            help="Hydra overrides: model= backbone= size= experiment= seed= steps= epochs= minutes=..."
        ),
    ] = None,
    data: Annotated[
        list[str] | None,
        typer.Option("--data", metavar="PATH", help="Labelled photos. Repeat it to mix sets by joint name."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="The run folder; with -m, the parent of the runs. [default: runs/NAME]"
        ),
    ] = None,
    init: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL", help="Start from a model, default, imagenet, random or a backbone's file."
        ),
    ] = None,
    teacher: Annotated[str | None, typer.Option(metavar="MODEL", help="An MPN to distil from.")] = None,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Start again; the earlier run is moved aside.")
    ] = False,
    multirun: Annotated[
        bool,
        typer.Option("--multirun", "-m", help="A sweep: one job for each combination, as in seed=0,1,2."),
    ] = False,
    category: Category = None,
    skeleton: SkeletonFile = None,
    bystanders: Bystanders = False,
    trust: TrustOption = None,
) -> None:
    """Train a model. The same command resumes it."""
    from posekit.training.config import compose_config
    from posekit.training.request import Request
    from posekit.training.schema import checked

    given = tuple(overrides or ())
    request = Request(
        tuple(data or ()),
        out,
        init,
        teacher,
        fresh,
        category,
        skeleton,
        bystanders,
        tuple(trust or ()),
        given,
    )
    if multirun:
        from posekit.training.sweep import run_sweep

        if failed := run_sweep(given, request):
            raise PosekitError(f"{failed} of the sweep's jobs failed.")
        return
    config = checked(compose_config(given))  # a slip need not wait for PyTorch

    from posekit.training.run import run_training

    run = run_training(config, request)
    print(f"{run.score.headline} on {run.score.protocol.partition(';')[0]}\n{run.folder}")
