"""The options of every command that reads a data set."""

from pathlib import Path
from typing import Annotated

import typer

Category = Annotated[
    str | None,
    typer.Option(
        "--category",
        metavar="NAME",
        help="The category to read, if the labels have several with different skeletons.",
    ),
]
SkeletonFile = Annotated[
    Path | None,
    typer.Option(
        "--skeleton",
        metavar="YAML",
        help="A YAML file that sets any of names, edges, flip_pairs, sigmas, parents, subject and "
        "unlabelled_photos. Or coco, mpii or lsp, to use that data set's joint names. "
        "[default: the data's skeleton.yaml]",
    ),
]
Bystanders = Annotated[
    bool,
    typer.Option(
        "--bystanders", help="Some subjects in the photos have no labels: don't learn them as background."
    ),
]
