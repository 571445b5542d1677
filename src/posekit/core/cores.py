"""How many CPU cores there are to use."""

import os


def usable_cores() -> int:
    """Count the cores that this process may run on, which a job scheduler may limit."""
    return os.process_cpu_count() or 1
