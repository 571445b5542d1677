"""Lightning's Trainer, set up for a run."""

import io
import logging
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import torch
from omegaconf import DictConfig
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.plugins.io import TorchCheckpointIO
from pytorch_lightning.strategies import DDPStrategy

from posekit.training.ranks import Ranks
from posekit.training.run_folder import replacing


class AtomicCheckpoints(TorchCheckpointIO):
    """Lightning stages a save in the temporary folder, and a move across file systems isn't atomic."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        content = io.BytesIO()  # torch's own writer hides the cause when a disk is full
        torch.save(checkpoint, content)
        with replacing(Path(path)) as stream:
            stream.write(content.getbuffer())


class _JoinedDdp(DDPStrategy):
    def __init__(self, ranks: Ranks) -> None:
        # It allows weights that no loss reaches, as in a backbone that is cut short, at no cost.
        super().__init__(static_graph=True)
        self.ranks = ranks

    def save_checkpoint(self, *args: Any, **kwargs: Any) -> None:
        """A failed save stops every rank, with its cause."""
        self.ranks.first(partial(super().save_checkpoint, *args, **kwargs))


class _OwnProcesses(LightningEnvironment):
    """Keeps Lightning from detecting Slurm, whose requeueing is submitit's job."""

    def teardown(self) -> None:
        """Lightning's would delete torchrun's WORLD_SIZE, which a sweep's next job needs."""


def build_trainer(config: DictConfig, folder: Path, callback: Callback, ranks: Ranks) -> Trainer:
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.ERROR)
        warnings.filterwarnings("ignore", module=name)
    on_cuda = ranks.device.type == "cuda"
    precision = config.trainer.precision
    if precision == "auto":
        half = (
            "bf16-mixed" if on_cuda and torch.cuda.get_device_capability(ranks.device)[0] >= 8 else "16-mixed"
        )
        precision = half if on_cuda else "32-true"
    trainer = Trainer(
        accelerator=ranks.device.type,
        devices=[device.index for device in ranks.devices] if on_cuda else len(ranks.devices),
        num_nodes=ranks.nodes,
        strategy=_JoinedDdp(ranks) if ranks.count > 1 else "auto",
        precision=precision,
        benchmark=on_cuda,
        gradient_clip_val=config.optimizer.clip,
        max_epochs=-1,
        callbacks=[callback],
        plugins=[AtomicCheckpoints(), _OwnProcesses()],
        default_root_dir=folder,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
        use_distributed_sampler=False,
    )
    # Its SIGTERM handler exits with status 0 and no save, can deadlock under DDP, and has no switch.
    trainer._signal_connector.register_signal_handlers = lambda: None  # type: ignore[method-assign]
    return trainer
