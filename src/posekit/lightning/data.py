"""The LightningDataModules. `PoseDataModule` reads any format, and its subclasses accept only their own."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from pytorch_lightning import LightningDataModule, Trainer
from torch import Tensor
from torch.utils.data import DataLoader

from posekit.core.cores import usable_cores
from posekit.core.errors import PosekitError
from posekit.core.options import checked_options
from posekit.core.skeleton import Skeleton
from posekit.datasets.dataset import Dataset
from posekit.datasets.holdout import set_aside as divide_photos
from posekit.datasets.load import load_dataset
from posekit.evaluation.cases import MPII_METRICS, cases_of
from posekit.inference.runtimes.torch_runtime import BATCH_SIZES
from posekit.lightning.loaders import PhotoBatch, PhotoBatches, ResumingSampler, TrainingBatches, loader
from posekit.lightning.training_data import TrainingData, checked_dataset, combine
from posekit.metrics.measure import checked_metric
from posekit.sampling.augmentation import Augmentation
from posekit.sampling.auto import resolve_auto
from posekit.sampling.sample import Sample
from posekit.sampling.samples import Samples

Source = str | os.PathLike[str] | Dataset
MEMORY_GB = 2.0
"""The default limit on the memory that decoded training photos may take."""
MAX_TRAINING_WORKERS = 16
MAX_SCORING_WORKERS = 2
CORES_PER_CPU_WORKER = 8


class PoseDataModule(LightningDataModule):
    """Loads labelled photos in any format that posekit reads. Several data sets mix by joint name.

    The samples suit the module that is trained: whole scenes for a finder, crops for a refiner.

    Args:
        data: A folder, a label file or a `Dataset`, or a list of them. The first is the one scored.
        batch_size: The batch size over all devices together. By default that of the module's preset.
        augment: Changes to the preset's augmentation, such as `{"degrees": 180}`.
        repeats: How often an epoch shows each data set.
        set_aside: The share of the training photos to validate on. "auto" is a tenth, if there is no "val"
            split. With 0, the "val" split is validated on, or without one the training photos.
        val_split: The split to validate on instead, such as "test".
        metric: The metric to score with. By default the data set's own.
        limit: Use at most this many photos of each split, for a quick try.
        seed: The seed of the samples' order and augmentation. By default that of `seed_everything`, or 0.
        workers: The number of DataLoader workers of each rank. By default as many as the device can use.
        memory_gb: The decoded training photos are cached in memory if they fit in this many gigabytes.
        category, skeleton, bystanders: As the options of `posekit train`.
    """

    expected_data: ClassVar[str] = ""
    """What a subclass accepts, worded to follow "is not" in an error message."""

    def __init__(
        self,
        data: Source | Sequence[Source] | TrainingData,
        batch_size: int | None = None,
        *,
        augment: Mapping[str, Any] | None = None,
        repeats: Sequence[int] | None = None,
        set_aside: float | str = "auto",
        val_split: str | None = None,
        metric: str | None = None,
        limit: int | None = None,
        seed: int | None = None,
        workers: int | None = None,
        memory_gb: float = MEMORY_GB,
        category: str | None = None,
        skeleton: str | Path | None = None,
        bystanders: bool = False,
    ) -> None:
        super().__init__()
        if not isinstance(data, TrainingData):
            loaded = _load_datasets(data, category, skeleton, bystanders)
            datasets = [checked_dataset(dataset, limit) for dataset in loaded]
            data = combine(datasets, repeats, set_aside, val_split, divide_photos)
            for note in data.notes:
                warnings.warn(note, stacklevel=2)
        if not self.accepts(data.scored):
            raise PosekitError(
                f"{data.names[0]} is not {self.expected_data}. PoseDataModule reads any format."
            )
        self.data = data
        self.batch_size = batch_size
        self.augment = dict(augment or {})
        self.metric = checked_metric(metric or data.scored.metric)
        self.seed = int(os.environ.get("PL_GLOBAL_SEED", 0)) if seed is None else seed
        self.workers = workers
        self.memory_gb = memory_gb
        self._samples: Samples | None = None

    def accepts(self, dataset: Dataset) -> bool:
        """Say whether the data set is of the kind that this class is for."""
        return True

    @property
    def skeleton(self) -> Skeleton:
        return self.data.scored.skeleton

    def split_for(self, stage: str) -> str:
        """Name the split that a Trainer's "fit", "validate", "test" or "predict" scores."""
        splits = self.data.scored.splits
        if stage == "test" and "test" not in splits:
            raise PosekitError(f"{self.data.names[0]} has no labelled test split. Use `trainer.validate`.")
        return "test" if stage in ("test", "predict") and "test" in splits else self.data.val_split

    def setup(self, stage: str) -> None:
        if stage != "fit":
            return
        module: Any = self._trainer.lightning_module
        augment = resolve_auto(module.preset["augment"] | self.augment, self.data.train[0], module.spec.size)
        augmentation = checked_options(Augmentation, augment, "augment.")
        self._samples = module.method.build_samples(
            module.spec, self.data.train, self.data.repeats, augmentation, self.seed
        )
        if sum(photos.decoded_bytes for photos in self._samples.photos) <= self.memory_gb * 1e9:
            for photos in self._samples.photos:
                photos.keep_in_memory()

    def teardown(self, stage: str) -> None:
        self._samples = None

    def train_dataloader(self) -> DataLoader[Sample[Tensor]]:
        trainer = self._trainer
        assert self._samples is not None
        module: Any = trainer.lightning_module
        batch_size = self.batch_size or module.preset["batch_size"]
        accumulated = trainer.accumulate_grad_batches
        if batch_size % trainer.world_size:
            raise PosekitError(
                f"batch_size={batch_size} can't be shared evenly among {trainer.world_size} devices."
            )
        batches = TrainingBatches(
            self._samples, batch_size, trainer.global_rank, trainer.world_size, accumulated
        )
        sampler = ResumingSampler(batches, lambda: trainer.global_step * accumulated)
        return loader(
            batches,
            self._worker_count(),
            sampler=None if getattr(trainer, "overfit_batches", 0) else sampler,
            pin_memory=trainer.strategy.root_device.type == "cuda",
        )

    def val_dataloader(self) -> DataLoader[PhotoBatch]:
        return self._photo_loader("validate")

    def test_dataloader(self) -> DataLoader[PhotoBatch]:
        return self._photo_loader("test")

    def predict_dataloader(self) -> DataLoader[PhotoBatch]:
        return self._photo_loader("predict")

    def _photo_loader(self, stage: str) -> DataLoader[PhotoBatch]:
        cases = cases_of(self.data.scored.splits[self.split_for(stage)], self.metric)
        # These are the batches of `posekit evaluate`, so that both give exactly the same score.
        batches = PhotoBatches(cases, BATCH_SIZES[self._trainer.strategy.root_device.type])
        return loader(batches, min(MAX_SCORING_WORKERS, self._worker_count()))

    def _worker_count(self) -> int:
        if self.workers is not None:
            return self.workers
        trainer = self._trainer
        return suitable_workers(trainer.strategy.root_device.type, usable_cores() // trainer.num_devices)

    @property
    def _trainer(self) -> Trainer:
        if self.trainer is None:
            raise PosekitError(
                "The batches depend on the model, so give both to a Trainer: trainer.fit(model, data)."
            )
        return self.trainer


class CocoDataModule(PoseDataModule):
    """Loads COCO, or any data set in its format. On COCO it trains on train2017 and validates on val2017."""

    expected_data = "in COCO's format"

    def accepts(self, dataset: Dataset) -> bool:
        return dataset.format == "coco"


class MpiiDataModule(PoseDataModule):
    """Loads MPII Human Pose. `metric="pckh"` scores its single people, and "mpii-ap" its groups."""

    expected_data = "MPII"

    def accepts(self, dataset: Dataset) -> bool:
        return dataset.metric in MPII_METRICS


def suitable_workers(device: str, cores: int) -> int:
    """Choose the number of DataLoader workers for a rank that has this many cores."""
    if device == "cpu":
        # The network needs the cores, and a worker that interrupts one of its threads stalls them all.
        return cores // CORES_PER_CPU_WORKER
    return max(0, min(MAX_TRAINING_WORKERS, cores - 1))


def _load_datasets(
    data: Source | Sequence[Source], category: str | None, skeleton: str | Path | None, bystanders: bool
) -> list[Dataset]:
    sources = [data] if isinstance(data, str | os.PathLike | Dataset) else data
    skeleton_file = None if skeleton is None else Path(skeleton)
    return [
        source if isinstance(source, Dataset) else load_dataset(source, category, skeleton_file, bystanders)
        for source in sources
    ]
