"""How the files of a user's folder are sorted, and which of them are the system's own."""

import re


def natural_order(name: str) -> list[str]:
    """A sort key under which 2 comes before 10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"
