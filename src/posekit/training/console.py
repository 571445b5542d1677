"""Training talks on standard error, and leaves standard output to results."""

from rich.console import Console

console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
