"""The console for training's messages. It writes to standard error, leaving standard output to results."""

import os

from rich.console import Console


def is_rank_zero() -> bool:
    """Say whether this process is the one that reports to the user.

    Under torchrun and srun, every rank runs the whole command.
    """
    if os.environ.get("RANK", "0") != "0":
        return False
    # Where srun starts torchrun, Slurm's number is that of the node, and only RANK counts.
    return "TORCHELASTIC_RUN_ID" in os.environ or os.environ.get("SLURM_PROCID", "0") == "0"


console = Console(
    quiet=not is_rank_zero(),
    stderr=True,
    markup=False,
    emoji=False,
    highlight=False,
    soft_wrap=True,
)
