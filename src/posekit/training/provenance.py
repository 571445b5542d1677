"""Recording where a run came from: its data, starting weights, git commits and package versions."""

import platform
import secrets
import subprocess
from importlib.metadata import version
from pathlib import Path
from typing import Any

from posekit.core.spec import FORMAT_VERSION
from posekit.lightning.start import file_fingerprint
from posekit.training.plan import Plan

PACKAGES = ("posekit", "torch", "pytorch-lightning", "hydra-core", "timm", "albumentations", "numpy", "wandb")


def provenance(plan: Plan) -> dict[str, Any]:
    """Return the contents of a new run's run.json."""
    start = plan.start
    datasets = zip(plan.data.names, plan.settings["data"], strict=True)
    return {
        "format": 1 if plan.earlier else FORMAT_VERSION,
        "id": secrets.token_hex(4),
        "variant": plan.variant,
        "seed": plan.config.seed,
        "sweep": plan.request.sweep,
        "requests": [],
        "data": [{"name": name, "fingerprint": fingerprint} for name, fingerprint in datasets],
        "start": {"kind": start.kind, "fingerprint": file_fingerprint(start.file) if start.file else None},
        "git": {"posekit": _commit(Path(__file__).parent), "working_folder": _commit(Path.cwd())},
        "versions": {"python": platform.python_version(), **{name: version(name) for name in PACKAGES}},
        "settings": plan.settings,
    }


def _commit(folder: Path) -> str | None:
    """Return the git commit of the folder, followed by "-dirty" if tracked files have changed."""

    def git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
        return subprocess.check_output(
            command, stderr=subprocess.DEVNULL, text=True, errors="replace"
        ).strip()

    try:
        commit = git("rev-parse", "HEAD")
        changes = git("status", "--porcelain", "--untracked-files=no")
    except OSError, subprocess.CalledProcessError:
        return None  # no git, or no repository
    return f"{commit}-dirty" if changes else commit
