"""Fast multi-person 2D pose estimation.

>>> estimator = posekit.load()
>>> poses = estimator("team.jpg")
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# These packages go online unasked, and read their switches when they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
os.environ.setdefault("NNCF_CI", "1")
os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")
os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
# PyTorch reads this at its first tensor. Huge pages make a step on a CPU about a sixth faster.
if os.access("/sys/kernel/mm/transparent_hugepage", os.F_OK):
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

if TYPE_CHECKING:
    from posekit.core.errors import PosekitError
    from posekit.core.poses import Poses
    from posekit.core.skeleton import Skeleton
    from posekit.evaluation.evaluate import evaluate
    from posekit.inference.estimator import Estimator
    from posekit.inference.loading import load
    from posekit.inference.streaming import Prediction, predict
    from posekit.media.draw import draw_poses
    from posekit.training.run import train

__all__ = [
    "Estimator",
    "PosekitError",
    "Poses",
    "Prediction",
    "Skeleton",
    "draw_poses",
    "evaluate",
    "load",
    "predict",
    "train",
]

# Imported on first use, so that `posekit --help` need not wait for NumPy.
_HOMES = {
    "Estimator": "inference.estimator",
    "PosekitError": "core.errors",
    "Poses": "core.poses",
    "Skeleton": "core.skeleton",
    "evaluate": "evaluation.evaluate",
    "load": "inference.loading",
    "predict": "inference.streaming",
    "Prediction": "inference.streaming",
    "draw_poses": "media.draw",
    "train": "training.run",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'posekit' has no attribute {name!r}")
    return getattr(import_module(f"posekit.{_HOMES[name]}"), name)
