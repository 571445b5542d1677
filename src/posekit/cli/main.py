"""The `posekit` command. Commands import what they need when they run, so that it starts at once."""

import sys

import typer

from posekit.core.errors import PosekitError

app = typer.Typer(
    help="Multi-person 2D pose estimation: train, score, export and predict.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def main() -> None:
    try:
        app()
    except (PosekitError, OSError) as error:
        print(f"posekit: {error}", file=sys.stderr)
        sys.exit(1)
