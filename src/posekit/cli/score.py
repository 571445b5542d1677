"""`posekit score`."""

from pathlib import Path
from typing import Annotated

import typer

from posekit.cli.data_options import Bystanders, Category, SkeletonFile
from posekit.cli.score_output import JsonOption, MetricOption, SplitOption, print_score


def score(
    predictions: Annotated[
        Path, typer.Argument(help="COCO results (.json), or an MPII annolist or preds (.mat).")
    ],
    truth: Annotated[
        Path,
        typer.Option(
            metavar="PATH",
            help="The ground truth: a data set, a label file, or the MPII toolkit's .mat file.",
        ),
    ],
    metric: MetricOption = None,
    split: SplitOption = None,
    category: Category = None,
    skeleton: SkeletonFile = None,
    bystanders: Bystanders = False,
    as_json: JsonOption = False,
) -> None:
    """Score a file of predictions, from posekit or any other tool."""
    from rich.console import Console

    from posekit.evaluation.score_files import score_file

    with Console(stderr=True).status("Scoring"):
        result = score_file(
            predictions,
            truth,
            metric,
            split,
            category=category,
            skeleton_file=skeleton,
            bystanders=bystanders,
        )
    print_score(result, as_json)
