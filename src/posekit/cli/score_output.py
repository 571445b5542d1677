"""The options and the printed output that `score` and `evaluate` share."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from posekit.metrics.score import Score

MetricOption = Annotated[
    str | None,
    typer.Option(
        "--metric", metavar="NAME", help="coco, crowding, mpii-ap, pckh or pck. [default: the data set's own]"
    ),
]
SplitOption = Annotated[
    str | None,
    typer.Option("--split", metavar="NAME", help="train, val or test. [default: val, else test, else train]"),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object, and nothing else.")]

_COLUMNS_IN_A_ROW = 10


def print_score(score: Score, as_json: bool) -> None:
    if as_json:
        print(score.to_json())
        return
    typer.secho(f"{score.headline} on {score.scored_on}", bold=True)
    columns = list(score.columns.items())
    for start in range(0, len(columns), _COLUMNS_IN_A_ROW):
        row = columns[start : start + _COLUMNS_IN_A_ROW]
        typer.secho("\n" + "  ".join(f"{name:>6}" for name, _ in row), dim=True)
        typer.echo("  ".join(f"{value:>{max(len(name), 6)}.2f}" for name, value in row))
    typer.echo("\n" + "\n".join(score.conditions))
