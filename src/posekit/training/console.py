"""Training talks on standard error, and leaves standard output to results."""

import os

from rich.console import Console

# Under torchrun, every rank runs the whole command.
console = Console(
    quiet=os.environ.get("RANK", "0") != "0",
    stderr=True,
    markup=False,
    emoji=False,
    highlight=False,
    soft_wrap=True,
)
