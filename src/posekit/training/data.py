"""The LightningDataModule: one endless, resumable stream of batches for every data set and method."""

import signal
import sys
from collections.abc import Callable, Iterator
from itertools import count

import cv2
import torch
from omegaconf import DictConfig
from pytorch_lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from posekit.core.cores import usable_cores
from posekit.sampling.sample import Sample
from posekit.sampling.samples import Samples
from posekit.training.signals import STOP_SIGNALS


class Batches(Dataset[Sample[Tensor]]):
    """Item `step` is this rank's share of that step's global batch, so more ranks don't change a run."""

    def __init__(self, samples: Samples, batch_size: int, rank: int, ranks: int) -> None:
        self.samples, self.batch_size, self.rank, self.ranks = samples, batch_size, rank, ranks

    def __getitem__(self, step: int) -> Sample[Tensor]:
        share = self.batch_size // self.ranks
        first = step * self.batch_size + self.rank * share
        return Sample(*map(torch.from_numpy, self.samples.batch(range(first, first + share))))


class Steps:
    """Counts on from the trainer's step, so that a resumed run sees no sample twice."""

    def __init__(self, current: Callable[[], int]) -> None:
        self.current = current

    def __iter__(self) -> Iterator[int]:
        return count(self.current())


class PoseData(LightningDataModule):
    def __init__(self, samples: Samples, batch_size: int, options: DictConfig) -> None:
        """`options` is a config's `trainer`."""
        super().__init__()
        self.samples, self.batch_size, self.options = samples, batch_size, options

    def setup(self, stage: str) -> None:
        if sum(photos.decoded_bytes for photos in self.samples.photos) <= self.options.memory_gb * 1e9:
            for photos in self.samples.photos:
                photos.keep_in_memory()

    def train_dataloader(self) -> DataLoader[Sample[Tensor]]:
        trainer = self.trainer
        assert trainer is not None
        device = trainer.strategy.root_device.type
        cores = usable_cores()
        cores //= trainer.num_devices * (1 if self.options.parallel == "auto" else self.options.parallel)
        # On a CPU the network needs the cores, and one worker's interruptions stall all its threads.
        suitable = cores // 8 if device == "cpu" else min(16, cores - 1)
        workers = max(0, suitable) if self.options.workers == "auto" else self.options.workers
        return DataLoader(
            Batches(self.samples, self.batch_size, trainer.global_rank, trainer.world_size),
            batch_size=None,
            sampler=Steps(lambda: trainer.global_step),
            num_workers=workers,
            pin_memory=device == "cuda",
            worker_init_fn=_start_worker,
            multiprocessing_context="fork" if workers and sys.platform == "linux" else None,
        )


def _start_worker(_: int) -> None:
    cv2.setNumThreads(0)
    # A scheduler signals the whole process group, and a worker's death would raise before the save.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
