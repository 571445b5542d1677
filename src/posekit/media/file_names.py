"""How to sort the files of a user's folder, and which of them to ignore."""

import re


def natural_order(name: str) -> list[str]:
    """Give a sort key that compares numbers by value, so that 2 comes before 10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def is_clutter(name: str) -> bool:
    """Say whether a file is hidden, or is the extra folder that macOS puts in archives."""
    return name.startswith(".") or name == "__MACOSX"
