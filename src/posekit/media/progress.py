"""A progress bar for work on many photos."""

from collections.abc import Iterable

from rich.console import Console
from rich.progress import track


def with_progress[Item](items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    """Iterate over `items` with a progress bar on standard error, if that is a terminal."""
    console = Console(stderr=True)
    return track(items, description, total, console=console, transient=True, disable=not console.is_terminal)
