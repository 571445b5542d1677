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
    from posekit.core.errors import PosekitError as PosekitError
    from posekit.core.poses import Poses as Poses
    from posekit.core.skeleton import Skeleton as Skeleton
    from posekit.datasets.arrays import make_dataset as make_dataset
    from posekit.datasets.dataset import Dataset as Dataset
    from posekit.datasets.load import load_dataset as load_dataset
    from posekit.evaluation.evaluate import evaluate as evaluate
    from posekit.export.export import export_onnx as export_onnx
    from posekit.export.poses import export_poses as export_poses
    from posekit.inference.estimator import Estimator as Estimator
    from posekit.inference.loading import load as load
    from posekit.labelling.label import label as label
    from posekit.lightning.data import CocoDataModule as CocoDataModule
    from posekit.lightning.data import MpiiDataModule as MpiiDataModule
    from posekit.lightning.data import PoseDataModule as PoseDataModule
    from posekit.lightning.module import MpnModule as MpnModule
    from posekit.lightning.module import PoseModule as PoseModule
    from posekit.lightning.module import PpnModule as PpnModule
    from posekit.media.draw import draw_poses as draw_poses
    from posekit.prediction.streaming import Prediction as Prediction
    from posekit.prediction.streaming import predict as predict
    from posekit.prediction.tracking.tracker import Tracker as Tracker
    from posekit.training.train import train as train

# Imported on first use, so that `posekit --help` need not wait for NumPy.
_HOMES = {
    "CocoDataModule": "lightning.data",
    "Dataset": "datasets.dataset",
    "Estimator": "inference.estimator",
    "MpiiDataModule": "lightning.data",
    "MpnModule": "lightning.module",
    "PoseDataModule": "lightning.data",
    "PoseModule": "lightning.module",
    "PosekitError": "core.errors",
    "Poses": "core.poses",
    "PpnModule": "lightning.module",
    "Prediction": "prediction.streaming",
    "Skeleton": "core.skeleton",
    "Tracker": "prediction.tracking.tracker",
    "draw_poses": "media.draw",
    "evaluate": "evaluation.evaluate",
    "export_onnx": "export.export",
    "export_poses": "export.poses",
    "label": "labelling.label",
    "load": "inference.loading",
    "load_dataset": "datasets.load",
    "make_dataset": "datasets.arrays",
    "predict": "prediction.streaming",
    "train": "training.train",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'posekit' has no attribute {name!r}")
    return getattr(import_module(f"posekit.{_HOMES[name]}"), name)
