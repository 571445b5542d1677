"""`posekit train`."""

import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from posekit.cli.data_options import Bystanders, Category, SkeletonFile
from posekit.cli.model_options import TrustOption
from posekit.core.errors import PosekitError

INFO_TOPICS = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")


class ConfigPart(StrEnum):
    job = "job"
    hydra = "hydra"
    all = "all"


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
            metavar="MODEL",
            help="The starting weights: a run folder or model file, default (the bundled model), "
            "imagenet, random, or a file of a backbone's weights.",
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
    config_dir: Annotated[
        Path | None,
        typer.Option(
            "--config-dir", "-cd", metavar="DIR", help="Your own config groups, such as DIR/experiment/."
        ),
    ] = None,
    cfg: Annotated[
        ConfigPart | None, typer.Option("--cfg", "-c", help="Print the composed config, and train nothing.")
    ] = None,
    package: Annotated[
        str | None,
        typer.Option("--package", "-p", metavar="KEY", help="With --cfg: only this part, such as model."),
    ] = None,
    resolve: Annotated[bool, typer.Option("--resolve", help="With --cfg: resolve interpolations.")] = False,
    info: Annotated[
        bool,
        typer.Option(
            "--info", "-i", help=f"Print Hydra's own report. It may be followed by {', '.join(INFO_TOPICS)}."
        ),
    ] = False,
    category: Category = None,
    skeleton: SkeletonFile = None,
    bystanders: Bystanders = False,
    trust: TrustOption = None,
) -> None:
    """Train a model. The same command resumes it."""
    _shorten_openmp_spinning()
    from posekit.training.config import asks_for_sweep, composing, for_hydra
    from posekit.training.request import Request

    given = tuple(overrides or ())
    if cfg or info:
        topics = [word for word in given if info and word in INFO_TOPICS]
        others = [word for word in given if word not in topics]
        with composing(others, config_dir) as hydra:
            if cfg:
                hydra.show_cfg("config", for_hydra(others), cfg.value, package, resolve)
            else:
                hydra.show_info(topics[0] if topics else "all", "config", for_hydra(others))
        return
    request = Request(
        data=tuple(data or ()),
        out=out,
        init=init,
        teacher=teacher,
        fresh=fresh,
        category=category,
        skeleton_file=skeleton,
        bystanders=bystanders,
        trust=tuple(trust or ()),
        overrides=given,
        config_dir=config_dir,
    )
    if multirun or asks_for_sweep(given, config_dir):
        from posekit.training.sweep import run_sweep

        failed = run_sweep(given, request)
        if failed:
            raise PosekitError(f"{failed} of the sweep's jobs failed.")
        return

    from posekit.training.console import is_rank_zero
    from posekit.training.train import run_single

    run = run_single(request)
    if not is_rank_zero():
        return
    print(f"{run.score.headline} on {run.score.scored_on}")
    if run.folder.exists():  # a fast_dev_run keeps none
        print(run.folder)


def _shorten_openmp_spinning() -> None:
    """Make PyTorch's waiting threads sleep sooner. GNU OpenMP reads this when PyTorch is imported.

    By default they spin for milliseconds. If another program takes a core, they then hold up the very thread
    that they wait for.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "1000")
