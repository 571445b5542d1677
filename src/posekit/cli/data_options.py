"""The options of every command that reads a data set."""

from pathlib import Path
from typing import Annotated

import typer

Category = Annotated[
    str | None,
    typer.Option("--category", metavar="NAME", help="The category to read, where their skeletons differ."),
]
SkeletonFile = Annotated[
    Path | None,
    typer.Option(
        "--skeleton",
        metavar="YAML",
        help="Sets names, edges, flip_pairs, sigmas, parents, subject or unlabelled_photos; "
        "or coco, mpii or lsp, for its names. Default: the data's skeleton.yaml.",
    ),
]
Bystanders = Annotated[
    bool,
    typer.Option(
        "--bystanders", help="Some subjects in the photos have no labels: don't learn them as background."
    ),
]
