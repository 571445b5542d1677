"""How many CPU cores there are to use."""

import os


def usable_cores() -> int:
    """Without those that a scheduler withholds."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
