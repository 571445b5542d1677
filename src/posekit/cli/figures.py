"""`posekit figures`."""

from pathlib import Path
from typing import Annotated

import typer

from posekit.core.words import counted


def figures(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    train: Annotated[int, typer.Option(min=1, help="The number of training scenes.")] = 1000,
    val: Annotated[int, typer.Option(min=0, help="The number of validation scenes.")] = 100,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same scenes.")] = 0,
    crowded: Annotated[
        bool, typer.Option("--crowded", help="Draw figures that often overlap, with MPII's joints.")
    ] = False,
) -> None:
    """Write generated scenes of cartoon figures as a COCO data set."""
    from posekit.datasets.figures import write_figures

    write_figures(folder, train, val, seed, crowded=crowded)
    print(f"Wrote {train:,} training and {counted(val, 'validation scene')} to {folder}")
