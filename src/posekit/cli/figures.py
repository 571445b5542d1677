"""`posekit figures`."""

from pathlib import Path
from typing import Annotated

import typer


def figures(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    train: Annotated[int, typer.Option(min=1, help="Training scenes.")] = 1000,
    val: Annotated[int, typer.Option(min=0, help="Validation scenes.")] = 100,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    crowded: Annotated[
        bool, typer.Option("--crowded", help="Figures that often overlap, with MPII's joints.")
    ] = False,
) -> None:
    """Write generated scenes of cartoon figures as a COCO data set."""
    from posekit.datasets.figures import write_figures

    write_figures(folder, train, val, seed, crowded=crowded)
    print(f"Wrote {train} training and {val} validation scenes to {folder}")
