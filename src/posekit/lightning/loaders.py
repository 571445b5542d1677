"""The DataLoaders, of training batches and of photos to score."""

import math
import signal
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import cv2
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from posekit.core.arrays import Pixels
from posekit.datasets.dataset import Split
from posekit.sampling.sample import Sample
from posekit.sampling.samples import Samples


class TrainingBatches(Dataset[Sample[Tensor]]):
    """A dataset whose item n is this rank's share of global batch n, however many ranks there are.

    Its length is that of one epoch, but n keeps counting from epoch to epoch.
    """

    def __init__(
        self, samples: Samples, batch_size: int, rank: int = 0, ranks: int = 1, accumulated: int = 1
    ) -> None:
        self.samples = samples
        self.batch_size = batch_size
        self.rank = rank
        self.ranks = ranks
        # Round up to whole optimiser steps, or each epoch's last step would accumulate fewer batches.
        self.length = accumulated * math.ceil(len(samples.items) / (batch_size * accumulated))

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, number: int) -> Sample[Tensor]:
        share = self.batch_size // self.ranks
        first = number * self.batch_size + self.rank * share
        return Sample(*map(torch.from_numpy, self.samples.batch(range(first, first + share))))


class ResumingSampler(DistributedSampler[int]):
    """Starts each epoch at the first batch that has not been trained on, so that a resume repeats none.

    It is a DistributedSampler so that Lightning leaves it alone: the batches are shared out already.
    """

    def __init__(self, batches: TrainingBatches, first: Callable[[], int]) -> None:
        super().__init__(batches, num_replicas=1, rank=0, shuffle=False)
        self.first = first

    def __iter__(self) -> Iterator[int]:
        first = self.first()
        yield from range(first, first + len(self))


class PhotoBatch(NamedTuple):
    """A batch of decoded photos to score, which may differ in size."""

    cases: list[int]
    """Each photo's index among the cases, which are the photos or people that the metric scores."""
    images: list[Pixels]


class PhotoBatches(Dataset[PhotoBatch]):
    """A dataset of fixed batches of photos, so that a score doesn't depend on how many ranks share them."""

    def __init__(self, cases: Split, size: int) -> None:
        self.cases = cases
        self.size = size

    def __len__(self) -> int:
        return math.ceil(len(self.cases) / self.size)

    def __getitem__(self, number: int) -> PhotoBatch:
        first = number * self.size
        chosen = list(range(first, min(first + self.size, len(self.cases))))
        return PhotoBatch(chosen, [self.cases.read(case) for case in chosen])


def loader(batches: Dataset[Any], workers: int, **options: Any) -> DataLoader[Any]:
    """Make a DataLoader for a dataset whose items are whole batches already."""
    return DataLoader(
        batches,
        batch_size=None,
        collate_fn=_as_it_is,
        num_workers=workers,
        worker_init_fn=_start_worker,
        # Forked workers share the decoded photos.
        multiprocessing_context="fork" if workers and sys.platform == "linux" else None,
        **options,
    )


def _as_it_is(batch: Any) -> Any:
    return batch


def _start_worker(_: int) -> None:
    cv2.setNumThreads(0)
    # A scheduler signals the whole process group, and a worker's death would raise before the save.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.SIG_IGN)
