"""Timing whole commands, each in a fresh process."""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping
from functools import partial

POSEKIT = (sys.executable, "-m", "posekit")


def fair_environment() -> dict[str, str]:
    """Give this environment, but let Python cache its bytecode as it does in an ordinary install."""
    return {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


def command(*words: object, environment: Mapping[str, str] | None = None) -> Callable[[], object]:
    """Give a function that runs this command, so that it can be timed."""
    env = environment or fair_environment()
    return partial(subprocess.run, list(map(str, words)), check=True, capture_output=True, env=env)
