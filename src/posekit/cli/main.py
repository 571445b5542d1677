"""The `posekit` command. Commands import what they need when they run, so that it starts at once."""

import sys
from typing import Annotated

import typer

from posekit.cli.bench import bench, ratios
from posekit.cli.check import check
from posekit.cli.evaluate import evaluate
from posekit.cli.export import export
from posekit.cli.figures import figures
from posekit.cli.label import label
from posekit.cli.messages import printing_warnings
from posekit.cli.predict import predict
from posekit.cli.reproduce import reproduce
from posekit.cli.score import score
from posekit.cli.table import table
from posekit.cli.train import train
from posekit.core.errors import PosekitError, needing_full_install

app = typer.Typer(
    help="Multi-person 2D pose estimation: train, score, export and predict.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(predict)
app.command()(train)
app.command()(evaluate)
app.command()(score)
app.command()(check)
app.command()(label)
app.command()(figures)
app.command()(export)
app.command()(reproduce)
app.command()(table)
app.command()(bench)
app.command()(ratios)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"posekit {version('posekit')}")
        raise typer.Exit


@app.callback()
def commands(
    version: Annotated[
        bool, typer.Option("--version", is_eager=True, callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        with needing_full_install("This command"), printing_warnings():
            app()
    except (PosekitError, OSError) as error:
        print(f"posekit: {error}", file=sys.stderr)
        sys.exit(getattr(error, "exit_status", 1))
