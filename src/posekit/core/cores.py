"""How many CPU cores there are to use."""

import os


def usable_cores() -> int:
    """Count the cores that this process may run on, which a job scheduler may limit."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
