"""Lightning's Trainer, set up for a run."""

import io
import logging
import warnings
from pathlib import Path
from typing import Any

import torch
from omegaconf import DictConfig
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.plugins.io import TorchCheckpointIO

from posekit.training.run_folder import replacing


class AtomicCheckpoints(TorchCheckpointIO):
    """Lightning stages a save in the temporary folder, and a move across file systems isn't atomic."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        content = io.BytesIO()  # torch's own writer hides the cause when a disk is full
        torch.save(checkpoint, content)
        with replacing(Path(path)) as stream:
            stream.write(content.getbuffer())


def build_trainer(config: DictConfig, folder: Path, callback: Callback) -> Trainer:
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module="pytorch_lightning")
    options = config.trainer
    on_cuda = options.accelerator in ("auto", "cuda", "gpu") and torch.cuda.is_available()
    precision = options.precision
    if precision == "auto":
        half = "bf16-mixed" if on_cuda and torch.cuda.get_device_capability()[0] >= 8 else "16-mixed"
        precision = half if on_cuda else "32-true"
    return Trainer(
        accelerator=options.accelerator,
        devices=options.devices,
        num_nodes=options.nodes,
        precision=precision,
        benchmark=on_cuda,
        gradient_clip_val=config.optimizer.clip,
        max_epochs=-1,
        callbacks=[callback],
        plugins=[AtomicCheckpoints()],
        default_root_dir=folder,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        use_distributed_sampler=False,
    )
